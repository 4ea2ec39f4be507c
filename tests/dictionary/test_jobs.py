from pathlib import Path

import numpy as np
import pytest
import scipy.io.wavfile
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps
from sklearn.datasets import load_sample_image

import sparsedist as sd
from sparsedist.errors import GateError, InputError
from sparsedist.ingest.pictures import read_image, write_image
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.storage.files import find_files
from tests.dictionary.oracles import planted, snr, wave

CONFIGS = Path(__file__).parents[2] / "configs"
PHOTO = load_sample_image("flower.jpg")[120:220, 220:340]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spoilt(pixels):
    top = np.iinfo(pixels.dtype).max
    noise = np.random.default_rng(0).normal(0, top / 16, pixels.shape)
    return np.clip(pixels + noise, 0, top).astype(pixels.dtype)


def run(job, **overrides):
    return run_job(load_job(job, {name.replace("__", "."): x for name, x in overrides.items()}))


@pytest.mark.parametrize(
    ("config", "output"), [("dictionary", "denoised"), ("denoise", "self-denoised")]
)
def test_denoised_pictures_keep_their_names_depth_and_alpha(config, output):
    alpha = np.random.default_rng(0).integers(256, size=PHOTO.shape[:2], dtype=np.uint8)
    originals = {"grey.png": PHOTO[..., 1], "deep/er.tif": PHOTO * np.uint16(257), "cut.png": PHOTO}
    for name, pixels in originals.items():
        noisy = np.dstack([spoilt(pixels), alpha]) if name == "cut.png" else spoilt(pixels)
        write_image(noisy, f"data/noisy/{name}")
    write_image(load_sample_image("china.jpg")[100:220, 100:220, 1], "data/pictures/example.png")
    results = run(CONFIGS / f"{config}.yaml")
    cleaned = {file.name: read_image(file) for file in find_files(f"out/{output}")}
    np.testing.assert_array_equal(cleaned["cut.png"][..., 3], alpha)
    cleaned["cut.png"] = cleaned["cut.png"][..., :3]
    assert cleaned.keys() == originals.keys()
    for name, pixels in originals.items():
        assert cleaned[name].dtype == pixels.dtype
        assert snr(1.0 * pixels, cleaned[name]) > snr(1.0 * pixels, spoilt(pixels)) + 4
    assert results[-1].figures["images"] == 3


def test_a_picture_keeps_its_looks_and_its_declared_gaps():
    Path("data/noisy").mkdir(parents=True)
    pixels, exif = spoilt(PHOTO[:40, :60]), Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Make: "camera"})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(pixels).save("data/noisy/turned.jpg", exif=exif, icc_profile=profile)
    heights = 100 + pixels[..., 1].astype(np.uint16)
    heights[10:20, 10:30] = 99
    tifffile.imwrite("data/noisy/map.tif", heights, extratags=[(42113, "s", 0, "99")])
    run(CONFIGS / "denoise.yaml", apply__output="out/clean", apply__options={"sigma": 16})
    with Image.open("out/clean/turned.jpg") as clean:
        assert ImageOps.exif_transpose(clean).size == (40, 60)
        assert clean.info["icc_profile"] == profile
        assert clean.getexif()[ExifTags.Base.Make] == "camera"
    clean = tifffile.imread("out/clean/map.tif")
    np.testing.assert_array_equal(clean == 99, heights == 99)
    assert (clean != heights).mean() > 0.5


def test_a_zarr_image_is_denoised_to_zarr():
    sd.write_zarr(spoilt(PHOTO[..., 1]), "image.zarr")
    options = {"options": {"sigma": 16}, "input": "image.zarr", "output": "clean.zarr"}
    run({"apply": {"action": "denoise"} | options})
    expected = sd.denoise(spoilt(PHOTO[..., 1]), sigma=16, random_state=0)
    np.testing.assert_array_equal(sd.read_zarr("clean.zarr").compute(), expected)


def test_what_is_no_picture_is_named_and_nothing_is_written():
    write_image(PHOTO[:30, :30], "data/pictures/good.png")
    small = {"train__model__n_components": 16, "apply__input": "work/patches"}
    with pytest.raises(InputError, match="an ingested data set, not an image"):
        run(CONFIGS / "dictionary.yaml", **small)
    with pytest.raises(InputError, match="denoised to pictures"):
        run(CONFIGS / "denoise.yaml", apply__input="data/pictures", apply__output="out/a.zarr")
    Path("data/pictures/bad.png").write_bytes(Path("data/pictures/good.png").read_bytes()[:200])
    with pytest.raises(InputError, match=r"bad\.png"):
        run(CONFIGS / "denoise.yaml", apply__input="data/pictures")
    assert not list(Path("out").iterdir())


def test_a_signal_goes_from_wav_to_csr_codes():
    samples = (500 * wave(20_003)).astype(np.int16)
    Path("data/signal").mkdir(parents=True)
    scipy.io.wavfile.write("data/signal/a.wav", 8000, samples)
    run(CONFIGS / "signal.yaml", train__model__max_iter=3)
    model, codes = sd.load("models/signal"), sd.read_zarr("out/codes.zarr").compute()
    np.testing.assert_array_equal(model.components_[0], model.components_[0, ::-1])
    assert snr(samples / 2**15, model.inverse_transform(codes)[: len(samples)]) > 12


@pytest.mark.parametrize(
    ("model", "X"),
    [
        ({"type": "dictionary", "n_components": 50, "n_nonzero_coefs": 3}, planted(n=12_000)[0]),
        ({"type": "overlapping_dictionary", "block_size": 4, "max_iter": 3}, wave(50_000)),
    ],
)
def test_the_gate_rejects_atoms_that_code_held_out_data_worse(model, X):
    sd.write_zarr(X, "x.zarr")
    job = {
        "train": {"input": "x.zarr", "model": model, "output": "model", "gate": {"holdout": 0.1}}
    }
    [first] = run(job)
    assert 0 < first.figures["held-out relative error"] < 0.5
    with pytest.raises(GateError, match="held-out relative error"):
        run(job, train__model__n_components=3, train__model__max_iter=0)
