import dask.array as da
import numpy as np
import pytest
import zarr
from PIL import Image
from sklearn.datasets import load_sample_image

from sparsedist import denoise, sparse_encode
from sparsedist.dictionary import denoising, tiles
from sparsedist.dictionary.atoms import cosine_atoms
from sparsedist.errors import InputError
from tests.support import no_compute, on

PHOTO = load_sample_image("flower.jpg")[120:270, 220:390].astype(float)
GREY = PHOTO.mean(axis=2)


def noisy(image, sigma=20):
    return image + np.random.default_rng(0).normal(0, sigma, image.shape)


def psnr(image, original):
    return 10 * np.log10(255**2 / np.mean((image - original) ** 2))


@pytest.mark.parametrize(("name", "k_svd"), [("barbara", 29.61), ("boat", 29.31), ("house", 32.30)])
def test_the_published_k_svd_figures_are_met(shared_data, name, k_svd):
    original = np.asarray(Image.open(shared_data / "images" / f"{name}.png"), float)
    assert psnr(denoise(noisy(original, 25), sigma=25, random_state=0), original) > k_svd - 0.05


@pytest.mark.parametrize("image", [GREY, PHOTO])
@pytest.mark.parametrize("sigma", [10, 40])
def test_the_noise_level_is_estimated_and_removed(image, sigma):
    spoilt = noisy(image, sigma)
    clean, estimate = denoising.remove_noise(spoilt, None, None, 0)
    assert estimate == pytest.approx(sigma, rel=0.08)
    assert psnr(clean, image) > psnr(spoilt, image) + 4


@pytest.mark.parametrize("layout", ["nnn", "0n0", "nnn1"])
@pytest.mark.parametrize("options", [{}, {"sigma": 20}, {"dictionary": cosine_atoms(7)}])
def test_repeated_and_constant_channels_change_nothing(layout, options):
    grey = noisy(GREY[:64, :64])
    clean = denoise(grey, random_state=0, **options)

    def stacked(plane):
        return np.dstack([plane if c == "n" else np.full_like(plane, 99 * int(c)) for c in layout])

    found = denoise(stacked(grey), random_state=0, **options)
    np.testing.assert_allclose(found, stacked(clean), atol=1e-3)


@pytest.mark.parametrize("layout", ["nnn", "0n0"])
def test_given_sigma_and_colour_atoms_channels_are_still_recognised(layout, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_SIDE", 32)
    grey, atoms = noisy(GREY[:64, :64]), cosine_atoms(8)
    image = np.dstack([grey * (c == "n") for c in layout])
    clean = denoise(grey, sigma=20, dictionary=atoms)
    for form in image, da.from_array(image, chunks=20):
        found = denoise(form, sigma=20, dictionary=atoms.repeat(3, axis=1))
        expected = np.dstack([clean * (c == "n") for c in layout])
        np.testing.assert_allclose(found, expected, atol=0.1)


@pytest.mark.parametrize(
    "marker", [np.finfo("f4").min, np.finfo("f8").min, np.float32(1e20), np.int16(-9999)]
)
@pytest.mark.parametrize("options", [{}, {"sigma": 20, "dictionary": cosine_atoms(8)}])
@pytest.mark.parametrize(("top", "left"), [(40, 35), (32, 32)])  # in a tile, and a whole tile
def test_a_no_data_marker_is_refused_by_place(marker, options, top, left, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_SIDE", 32)
    image = noisy(GREY[:64, :64]).astype(marker.dtype)
    image[top:, left:] = marker
    with pytest.raises(InputError, match=f"row {top}, column {left}, .* no-data marker"):
        denoise(image, random_state=0, **options)


@pytest.mark.parametrize(
    ("dtype", "marker"), [("f4", np.nan), ("f4", -3.4e38), ("f8", -9999), ("i2", -9999), ("u1", 0)]
)
@pytest.mark.parametrize("image", [GREY, PHOTO])
def test_gaps_are_kept_and_do_not_count_as_data(image, dtype, marker, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_SIDE", 48)
    image = image[:96, :96]
    whole = noisy(image).clip(1, 255).astype(dtype)
    gaps = np.random.default_rng(1).random((96, 96)) < 0.03
    gaps[40:, 35:] = True
    holed = whole.copy()
    holed[gaps] = marker
    clean, sigma = denoising.remove_noise(
        holed, None, None, 0, None if np.isnan(marker) else marker
    )
    np.testing.assert_array_equal(clean[gaps], holed[gaps])
    assert not (clean[~gaps] == marker).reshape((~gaps).sum(), -1).all(axis=1).any()
    expected, level = denoising.remove_noise(whole, None, None, 0)
    assert sigma == pytest.approx(level, rel=0.1)
    # Half of the picture is missing, so there is less to learn atoms from.
    assert psnr(clean[~gaps], image[~gaps]) > psnr(expected[~gaps], image[~gaps]) - 1


def test_an_image_of_nothing_but_gaps_stays_so():
    image = np.full((20, 20), np.nan)
    for survivors in np.nan, (1, 2):
        image[3, :2] = survivors
        np.testing.assert_array_equal(denoise(image), image)
        np.testing.assert_array_equal(denoise(image, sigma=1), image)


def test_clean_pictures_of_great_contrast_hold_no_marker():
    spot = np.exp(-np.square(np.indices((30, 30)) - 15).sum(axis=0))
    for image in spot, 255.0 * (spot > 0.1):
        np.testing.assert_array_equal(denoise(image, sigma=1e-30), image)


@pytest.mark.parametrize("dictionary", [None, cosine_atoms(8).repeat(3, axis=1)])
def test_colour_in_one_tile_of_a_grey_picture_is_kept(dictionary, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_SIDE", 32)
    image = np.dstack([noisy(GREY[:64, :64])] * 3)
    image[10:20, 10:20] = 255, 0, 0
    clean = denoise(image, sigma=20, dictionary=dictionary)
    np.testing.assert_allclose(clean[15, 15], [255, 0, 0], atol=20)


@pytest.mark.parametrize("n_channels", [1, 3])
def test_colour_atoms_serve_a_grey_picture(n_channels):
    image, grey = np.dstack([noisy(GREY[:64, :64])] * n_channels), cosine_atoms(8)
    found = denoise(image, dictionary=grey.repeat(3, axis=1), random_state=0)
    np.testing.assert_allclose(found, denoise(image, dictionary=grey, random_state=0), atol=0.1)


def test_a_pixel_is_the_weighted_mean_of_its_patches():
    image, atoms = noisy(GREY[:20, :23]), cosine_atoms(4)[1:]
    atoms = atoms - atoms.mean(axis=1, keepdims=True)
    max_error = 400 * denoising._coding(atoms.shape, 4).max_error
    sums, weights = 0.5 * image, np.full(image.shape, 0.5)
    for row, column in np.ndindex(17, 20):
        place = np.s_[row : row + 4, column : column + 4]
        patch = image[place].reshape(1, 16)
        code = sparse_encode(patch - patch.mean(), atoms, max_error=max_error)
        sums[place] += (code @ atoms + patch.mean()).reshape(4, 4) / (1 + code.nnz)
        weights[place] += 1 / (1 + code.nnz)
    np.testing.assert_allclose(
        denoise(image, sigma=20, dictionary=atoms), sums / weights, atol=1e-3
    )


@pytest.mark.parametrize("image", [GREY, PHOTO])
def test_tiles_leave_no_seams(image, monkeypatch, cluster):
    spoilt, options = noisy(image), {"sigma": 20, "dictionary": cosine_atoms(8)}
    whole = denoise(spoilt, **options)
    monkeypatch.setattr(tiles, "_TILE_SIDE", 60)
    with no_compute():
        tiled = denoise(da.from_array(spoilt, chunks=37), **options)
    with on(cluster):
        np.testing.assert_array_equal(tiled.compute(), whole)


def test_a_dictionary_that_lacks_detail_does_not_erase_it():
    spoilt = noisy(GREY, 4)
    assert psnr(denoise(spoilt, sigma=4, dictionary=cosine_atoms(8)[:20]), GREY) > psnr(
        spoilt, GREY
    )


def test_a_zarr_image_gives_the_result_of_one_in_memory(tmp_path):
    spoilt = noisy(np.tile(GREY[:40], 2)).astype(np.float32)
    stored = zarr.create_array(tmp_path / "image.zarr", data=spoilt, chunks=(16, 50))
    lazy = denoise(stored, random_state=0)
    np.testing.assert_array_equal(lazy.compute(), denoise(spoilt, random_state=0))


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("u1", 1, 0), (">u2", 100, 30_000), ("i2", 1, -128), ("f4", 1e-20, 0), ("f8", 1e5, 1e12)],
)
def test_dtype_and_units_are_kept(dtype, scale, offset):
    spoilt = np.clip(np.rint(noisy(GREY[:64, :64])), 0, 255)
    clean = denoise((scale * spoilt + offset).astype(dtype), random_state=0)
    assert clean.dtype == dtype
    plain = denoise(spoilt, random_state=0)
    assert (
        abs(
            psnr((clean.astype(float) - offset) / scale, GREY[:64, :64])
            - psnr(plain, GREY[:64, :64])
        )
        < 0.15
    )


@pytest.mark.parametrize("shape", [(2, 2), (3, 40), (9, 9, 1), (30, 30, 4)])
def test_flat_and_tiny_images(shape):
    flat = np.full(shape, 200, np.uint8)
    np.testing.assert_array_equal(denoise(flat), flat)
    np.testing.assert_array_equal(denoise(flat, sigma=5), flat)
    spoilt = noisy(flat, 5)
    assert psnr(denoise(spoilt, sigma=5), flat) > psnr(spoilt, flat)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.ones(9)}, r"not \(9,\)"),
        ({"image": np.ones((3, 40, 40))}, "up to 16 channels"),
        ({"image": np.ones((0, 9))}, "smaller than a patch"),
        ({"image": np.ones((9, 9), bool)}, "real numbers"),
        ({"image": np.pad([[np.inf]], [(300, 9), (4, 9)])}, "row 300, column 4"),
        ({"sigma": -1}, "sigma=-1"),
        ({"dictionary": np.eye(13)}, "not square patches"),
        ({"dictionary": np.ones((2, 16))}, "constant"),
        ({"image": np.ones((9, 9, 4)), "dictionary": np.eye(64)}, "reshape them"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        denoise(**{"image": GREY} | arguments)
