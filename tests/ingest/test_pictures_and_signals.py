import io
import wave

import numpy as np
import pytest
import tifffile
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageCms, ImageOps

from sparsedist.errors import InputError
from sparsedist.ingest.pictures import read_image, read_no_data, write_image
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


def test_a_narrow_first_signal_does_not_round_the_others(ingest, tmp_path):
    np.save(tmp_path / "1.npy", np.float32([0.5]))
    np.save(tmp_path / "2.npy", [2.0**24 + 1])
    data = ingest("signal", tmp_path / "*.npy")
    assert data.X.tolist() == [0.5, 2**24 + 1]
    assert [(each["start"], each["stop"]) for each in data.files] == [(0, 1), (1, 2)]


@pytest.mark.parametrize("size", [2, 3])
def test_no_patch_touches_a_declared_no_data_pixel(ingest, tmp_path, size):
    pixels = noise(9, 7, dtype=np.uint16) | 1
    pixels[4, 2] = pixels[0, 6] = 0
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, "0", True)])
    windows = sliding_window_view(pixels, (size, size)).reshape(-1, size**2)
    found = np.rint(ingest("images", tmp_path / "a.tif", patch_size=size).X * 65535)
    assert sorted(found.tolist()) == sorted(windows[windows.all(axis=1)].tolist())


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_a_copy_keeps_the_profile_and_tags_and_is_not_turned_twice(tmp_path, suffix):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif.update({274: 6, 272: "camera", 34665: {34855: 400}})
    source, copy = tmp_path / "a.jpg", tmp_path / f"b.{suffix}"
    Image.fromarray(noise(5, 7, 3)).save(source, exif=exif, icc_profile=profile, dpi=(300, 300))
    write_image(read(source), copy, like=find_files(str(source))[0])
    assert read(copy).shape == (7, 5, 3)
    with Image.open(copy) as image:
        assert (image.info["icc_profile"], image.getexif()[272]) == (profile, "camera")
        assert suffix == "tif" or image.getexif().get_ifd(34665) == {34855: 400}
        assert suffix == "webp" or round(image.info["dpi"][0]) == 300


def test_a_copy_of_a_map_keeps_its_place_and_no_data_value(tmp_path):
    tags = [(42113, "s", 0, "7", True), (33550, "d", 3, (30.0, 30.0, 0.0), True)]
    tifffile.imwrite(source := tmp_path / "a.tif", noise(5, 7, dtype=np.uint16), extratags=tags)
    write_image(read(source), copy := tmp_path / "b.tif", like=find_files(str(source))[0])
    assert read_no_data(find_files(str(copy))[0]) == 7
    with Image.open(copy) as image:
        assert image.tag_v2[33550] == (30, 30, 0)
