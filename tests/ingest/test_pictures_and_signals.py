import io
import wave

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageOps

from sparsedist.errors import InputError
from sparsedist.ingest.pictures import read_image, write_image
from sparsedist.storage.files import find_files


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def read(path):
    return read_image(find_files(str(path))[0])


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_no_bit_is_lost(tmp_path, suffix, dtype, channels):
    write_image(pixels := noise(5, 7, *channels, dtype=dtype), path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read(path), pixels, strict=True)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_upright(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[274] = orientation
    Image.fromarray(noise(5, 7, 3)).save(path, exif=exif)
    with path.open("rb") as file:
        np.testing.assert_array_equal(read(path), ImageOps.exif_transpose(Image.open(file)))


@pytest.mark.parametrize("mode", ["P", "LA"])
def test_a_palette_or_opaque_alpha_changes_nothing(tmp_path, mode):
    Image.fromarray(noise(5, 7)).convert(mode).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.png"), noise(5, 7), strict=True)


def test_patches_are_distinct_windows_of_the_pictures(ingest, anywhere):
    colour, grey = noise(9, 12, 3), noise(20, 6, dtype=np.uint16)
    write_image(colour, f"{anywhere}/in/a.PNG")
    write_image(grey, f"{anywhere}/in/more/b.tif")
    windows = {
        window.tobytes()
        for scaled in (colour / np.float32(255), np.dstack([grey / np.float32(65535)] * 3))
        for window in sliding_window_view(scaled, (4, 4, 3)).reshape(-1, 48)
    }
    for count in (30, 1000):
        data = ingest("images", f"{anywhere}/in", patch_size=4, n_patches=count)
        assert len({row.tobytes() for row in data.X} & windows) == len(data.X) == min(count, 105)


@pytest.mark.parametrize("length", [10, 300])
def test_a_corrupt_picture_is_named_or_counted(ingest, tmp_path, length):
    write_image(noise(30, 30), good := tmp_path / "in" / "good.png")
    good.with_name("bad.png").write_bytes(good.read_bytes()[:length])
    with pytest.raises(InputError, match=r"bad\.png"):
        ingest("images", good.parent)
    assert ingest("images", good.parent, on_bad_rows="skip").summary["skipped_files"] == 1


def test_sound_is_scaled_and_needs_a_channel_and_one_rate(ingest, save):
    def wav(rate):
        with wave.open(content := io.BytesIO(), "wb") as sound:
            sound.setparams((2, 2, rate, 0, "NONE", ""))
            sound.writeframes(frames.tobytes())
        return content.getvalue()

    frames = noise(50, 2, dtype=np.int16)
    path = save(wav(8000), "a.wav")
    np.testing.assert_array_equal(ingest("signal", path, channel=1).X, frames[:, 1] / 32768)
    with pytest.raises(InputError, match="2 channels"):
        ingest("signal", path)
    with pytest.raises(InputError, match=r"8000 Hz and .*9000 Hz"):
        ingest("signal", [path, save(wav(9000), "b.wav")], channel=0)
    with pytest.raises(InputError, match=r"c\.wav is cut short"):
        ingest("signal", save(wav(8000)[:-40], "c.wav"), channel=0)
    piped = wav(8000)[:40] + b"\xff" * 4 + wav(8000)[44:]
    assert len(ingest("signal", save(piped, "d.wav"), channel=0).X) == 50


def test_a_signal_from_a_column_has_no_silent_gaps(ingest, save):
    assert ingest("signal", save("mV\n1.5\n\n2\n")).X.tolist() == [1.5, 2]
    for text in ("t,mV\n0,1.5\n1,\n2,2\n", 'mV\n1.5\n""\n2\n'):
        with pytest.raises(InputError, match=r"line 3.*gap"):
            ingest("signal", save(text), columns={"value": "mV"})
