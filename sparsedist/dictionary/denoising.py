"""`denoise`: code every patch down to the noise level, and average (Elad and Aharon, 2006)."""

import math
import warnings
from typing import Any, NamedTuple

import dask
import numpy as np
from scipy.fft import dct
from scipy.special import chdtri
from sklearn.exceptions import ConvergenceWarning

from sparsedist.arrays import Array, Matrix, read_only
from sparsedist.dictionary.atoms import as_atoms, check_sizes, cosine_atoms, unit_rows
from sparsedist.dictionary.coding import Coding
from sparsedist.dictionary.estimator import DictionaryLearning
from sparsedist.dictionary.gaps import corners_of, filled, find_gaps, refuse_markers
from sparsedist.dictionary.local import compute_here
from sparsedist.dictionary.noise import noise_level
from sparsedist.dictionary.patches import add_patches, cut_patches
from sparsedist.dictionary.tiles import (
    Channels,
    find_channels,
    sample_patches,
    tiled,
)
from sparsedist.engine import is_lazy
from sparsedist.engine.inputs import as_array
from sparsedist.errors import InputError
from sparsedist.parameters import NonNegative, Seed, check_parameters, draw_seed

_SIDE = 8
_MAX_CHANNELS = 16
_STRIP_PATCHES = 16384
# A residual counts as noise unless pure noise exceeds it only this rarely.
_FALSE_ALARMS = 0.12
_ITERATIONS = 6
# Noise this many times fainter than the image is left alone: the patches would overflow.
_FAINTEST = 1e12
# The noisy image is averaged in too, as if it were this many patches.
_NOISY_WEIGHT = 0.5


class Denoised(NamedTuple):
    image: Matrix
    sigma: float


class _Plan(NamedTuple):
    """How to denoise a tile, whose values are first divided by `sigma`."""

    atoms: Array
    side: int
    coding: Coding
    sigma: float
    no_data: float | None
    channels: Channels
    chunks: tuple[tuple[int, ...], ...]  # of the tiles, without their margins


def denoise(
    image: Any,
    *,
    sigma: NonNegative | None = None,
    dictionary: Any = None,
    no_data: float | None = None,
    random_state: Seed = None,
) -> Matrix:
    """The image without its white noise, in the same shape and dtype; lazy if it is Dask or Zarr.

    Parameters
    ----------
    image : (H, W) or (H, W, channels), of any size. A lazy one is read once now, for a sample of
        its patches, unless `sigma` and `dictionary` are both given. Colour atoms then need
        one tile now, or all if a channel of that one is constant or repeated.
    sigma : The noise's standard deviation, in the image's units. By default it is estimated.
    dictionary : A fitted `DictionaryLearning` or its atoms: square patches, flattened or not, grey
        or with the image's channels. Colour atoms also serve a grey image. By default the atoms
        are learnt from the noisy image.
    no_data : The value of pixels without a measurement. They are kept as they are, as is NaN.
    """
    check_parameters(denoise, locals())
    return remove_noise(image, sigma, dictionary, draw_seed(random_state), no_data).image


def remove_noise(
    image: Any, sigma: float | None, dictionary: Any, seed: int, no_data: float | None = None
) -> Denoised:
    """As `denoise`, with the noise level that was used."""
    image = _as_image(image)
    planes, lazy = image if image.ndim == 3 else image[:, :, None], is_lazy(image)
    atoms = None if dictionary is None else _patch_atoms(dictionary, planes.shape[2])
    side = min(_SIDE, *planes.shape[:2]) if atoms is None else atoms.shape[1]
    if min(planes.shape[:2]) < max(2, side):
        raise InputError(f"an image of shape {image.shape} is smaller than a patch")
    # As a Python number it is compared in the image's own precision.
    no_data = None if no_data is None else float(no_data)
    tiles, channels = tiled(planes, side, no_data), Channels.independent(planes.shape[2])
    compute = dask.compute if lazy else compute_here
    if sigma is None or atoms is None:
        patches, unit, is_clipped, channels = sample_patches(tiles, no_data, side, seed, compute)
        if sigma is None and channels.varies.any():
            sigma = noise_level(patches, is_clipped, len(channels.own)) * unit
    elif atoms.shape[3] > 1:
        # Grey atoms code each channel alone, so a constant or a copy cannot mislead them.
        channels = find_channels(tiles, no_data, compute)
    if not sigma or not channels.varies.any():
        return Denoised(image.copy(), 0.0)
    if atoms is None:
        atoms = _learn(patches * np.float32(min(unit / sigma, _FAINTEST)), side, seed)
    else:
        atoms = _completed(
            _without_means(atoms[..., channels.own]) if atoms.shape[3] > 1 else atoms
        )
    flat = atoms.reshape(len(atoms), -1).astype(np.float32)
    plan = _Plan(
        flat, side, _coding(flat.shape, side), float(sigma), no_data, channels, tiles.chunks
    )
    depth = {0: side - 1, 1: side - 1, 2: 0}
    options = {"depth": depth, "boundary": "none", "meta": tiles._meta}
    clean = tiles.map_overlap(_denoise_tile, plan=dask.delayed(plan, traverse=False), **options)
    clean = clean if image.ndim == 3 else clean[:, :, 0]
    return Denoised(clean if lazy else compute_here(clean)[0], float(sigma))


def _as_image(image: Any) -> Matrix:
    image = as_array(image)
    image = image if is_lazy(image) else np.asanyarray(image)
    if image.ndim not in (2, 3) or not 1 <= math.prod(image.shape[2:]) <= _MAX_CHANNELS:
        raise InputError(
            f"an image has shape (height, width) or (height, width, up to {_MAX_CHANNELS} "
            f"channels), not {image.shape}"
        )
    if image.dtype.kind not in "iuf":
        raise InputError(f"an image must hold real numbers, not {image.dtype}")
    return image


def _patch_atoms(dictionary: Any, n_channels: int) -> Array:
    """(K, side, side, 1 or channels), without the means that the patches lose too."""
    given = np.asarray(getattr(dictionary, "components_", dictionary))
    atoms = unit_rows(
        as_atoms(given.reshape(len(given), -1) if given.ndim > 2 else given, "dictionary")
    )
    check_sizes(len(atoms), None)
    # A folder of grey and colour pictures gives colour atoms, which must serve for both.
    depths = 1, n_channels if n_channels > 1 else 3
    sides = {depth: math.isqrt(atoms.shape[1] // depth) for depth in depths}
    shapes = [(side, side, depth) for depth, side in sides.items()]
    shapes = [shape for shape in shapes if math.prod(shape) == atoms.shape[1]]
    if given.ndim > 2:
        shapes = [shape for shape in shapes if shape == (*given.shape[1:], 1)[:3]]
    if len(shapes) > 1:
        raise InputError(f"the atoms could have shape {shapes[0]} or {shapes[1]}: reshape them")
    if shapes:
        atoms = atoms.reshape(-1, *shapes[0])
        return _without_means(atoms.mean(axis=3, keepdims=True) if n_channels == 1 else atoms)
    raise InputError(
        f"atoms of shape {given.shape[1:]} are not square patches, "
        f"either grey or with the image's {n_channels} channel(s)"
    )


def _without_means(atoms: Array) -> Array:
    atoms = atoms - atoms.mean(axis=(1, 2), keepdims=True)
    varied: Array = atoms[np.square(atoms).sum(axis=(1, 2, 3)) > 1e-8]
    if not len(varied):
        raise InputError("every atom of the dictionary is constant")
    return varied


def _completed(atoms: Array) -> Array:
    """The atoms, and the directions that they cannot reach: detail along those would be erased."""
    flat, (side, _, depth) = unit_rows(atoms.reshape(len(atoms), -1)), atoms.shape[1:]
    means = np.tile(np.eye(depth), side * side)
    reach, directions = np.linalg.eigh(flat.T @ flat + means.T @ means)
    return np.concatenate([atoms, directions.T[reach < 1e-3].reshape(-1, *atoms.shape[1:])])


def _coding(shape: tuple[int, ...], side: int) -> Coding:
    freedom = shape[1] - shape[1] // side**2
    return Coding.of("ormp", None, float(chdtri(freedom, _FALSE_ALARMS)), shape)


def _needs_atoms(patches: Array, coding: Coding) -> Array:
    return np.asarray(np.einsum("ij,ij->i", patches, patches) > coding.max_error)


def _learn(patches: Array, side: int, seed: int) -> Array:
    """Atoms for patches whose noise has variance one, starting from cosines in grey."""
    n_channels = patches.shape[1] // side**2
    grey = _without_means(cosine_atoms(side).reshape(-1, side, side, 1))
    # Hue has less detail than brightness, so one basis is enough for each.
    waves = dct(np.eye(side), norm="ortho", axis=0)
    basis = np.kron(waves, waves)[1:].reshape(-1, side, side, 1)
    hues = np.linalg.qr(np.vander(np.linspace(-1, 1, n_channels), increasing=True))[0].T
    atoms = np.concatenate([grey * hues[0], *(basis * hue for hue in hues[1:])])
    atoms = atoms.reshape(len(atoms), -1)
    coding = _coding(atoms.shape, side)
    patches = patches[_needs_atoms(patches, coding)]
    if len(patches) < 4 * len(atoms):
        return atoms
    model = DictionaryLearning(
        max_error=coding.max_error, dict_init=atoms, max_iter=_ITERATIONS, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(patches).components_


def _denoise_tile(tile: Array, plan: _Plan, block_id: Any = None) -> Array:
    gaps = find_gaps(tile, plan.no_data)
    whole = filled(tile, gaps)
    # An undeclared gap that ends just where its tile does shows only in the margins.
    starts = (sum(plan.chunks[axis][: block_id[axis]]) for axis in (0, 1))
    refuse_markers(whole, gaps, *(max(0, start - plan.side + 1) for start in starts))
    values = whole.take(plan.channels.own, axis=2).astype(np.float64, order="C")
    corners = corners_of(gaps, plan.side)
    if not len(corners) or not np.ptp(values) < _FAINTEST * plan.sigma:
        return tile
    values /= plan.sigma
    if plan.atoms.shape[1] == plan.side**2:
        planes = np.split(values, values.shape[2], axis=2)
        clean = np.concatenate([_average(plane.copy(), corners, plan) for plane in planes], axis=2)
    else:
        clean = _average(values, corners, plan)
    clean *= plan.sigma
    if tile.dtype.kind != "f":
        limits = np.iinfo(tile.dtype)
        clean = np.clip(np.rint(clean), limits.min, limits.max)
    restored = plan.channels.restore(tile, clean)
    # A pixel must not be rounded into a gap either.
    kept = gaps | find_gaps(restored, plan.no_data)
    restored[kept] = tile[kept]
    return restored


def _average(image: Array, corners: Array, plan: _Plan) -> Array:
    """Each pixel sums its patches in one order in any tile, so tiles meet without a seam."""
    sums, weights = _NOISY_WEIGHT * image, np.full(image.shape[:2], _NOISY_WEIGHT)
    for strip in np.array_split(corners, -(-len(corners) // _STRIP_PATCHES)):
        patches, means = cut_patches(image, plan.side, strip)
        # Smooth patches need no atom, and in most photographs they are the majority.
        is_busy = _needs_atoms(patches, plan.coding)
        codes = plan.coding.encode(patches[is_busy], plan.atoms)
        codes = codes._replace(indptr=codes.indptr[np.append(0, is_busy.cumsum())])
        add_patches(*read_only((codes, plan.atoms)), means, strip, sums, weights)
    return np.asarray(sums / weights[:, :, None])
