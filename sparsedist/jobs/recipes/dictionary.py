"""Dictionaries in jobs: denoising, codes as CSR Zarr, a held-out error and a picture of atoms."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.dictionary.signals import as_rows
from sparsedist.errors import InputError
from sparsedist.jobs.actions import Action, Transform
from sparsedist.jobs.holdout import hold_out_rows
from sparsedist.jobs.recipes.dictionary_denoise import Denoise
from sparsedist.jobs.recipes.recipe import Recipe, Training
from sparsedist.jobs.trained import Trained
from sparsedist.storage.datasets import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWN_PATCHES = 512
_DRAWN_CURVES = 32
# Errors below this are rounding, and the gate must not tell them apart.
_EXACT = 1e-5


class Codes(Transform):
    def check_output(self, url: str) -> None:
        if url.lower().endswith(".parquet"):
            raise InputError("codes are sparse, and are written as CSR Zarr: choose a .zarr output")
        super().check_output(url)


class DictionaryRecipe(Recipe):
    loss_name = "held-out relative error"

    def actions(self, model_class: type) -> Mapping[str, type[Action]]:
        return {"transform": Codes, "denoise": Denoise}

    def fit(self, run: Training) -> Trained:
        trained = super().fit(run)
        trained.metrics["atoms"] = len(trained.model.components_)
        if trained.model.history_:
            trained.metrics["unused atoms"] = int((trained.model.atom_energy_ == 0).sum())
        return trained

    def loss(self, trained: Trained, X: Array) -> float:
        return max(math.sqrt(trained.model.relative_loss(X)), _EXACT)

    def draw(self, trained: Trained, data: Dataset, figure: "Figure") -> None:
        model = trained.model
        atoms = model.components_[np.argsort(-model.atom_energy_, kind="stable")]
        side = data.attributes.get("patch_size", math.isqrt(atoms.shape[1]))
        channels = data.attributes.get("channels", 1)
        is_patch = data.X.ndim == 2 and side * side * channels == atoms.shape[1] and side > 4
        if is_patch:
            _draw_patches(atoms[:_DRAWN_PATCHES].reshape(-1, side, side, channels), figure)
        else:
            _draw_curves(atoms[:_DRAWN_CURVES], figure)
        shown = min(len(atoms), _DRAWN_PATCHES if is_patch else _DRAWN_CURVES)
        figure.suptitle(f"{shown} of {len(atoms)} atoms, the most used first")


class OverlappingRecipe(DictionaryRecipe):
    def actions(self, model_class: type) -> Mapping[str, type[Action]]:
        return {"transform": Codes}

    def train(self, run: Training) -> Trained:
        """Holds out short stretches of the signal, as the plain recipe holds out rows."""
        if len(run.models) > 1:
            return self.fit(run)
        stretch = _stretch(run.models[0])
        stretches = replace(run.data, X=as_rows(run.data.X, stretch), arrays={})
        rest, held_out = hold_out_rows(stretches, run.holdout)
        if held_out is None:
            return self.fit(run)
        trained = self.fit(run._replace(data=replace(rest, X=rest.X.reshape(-1))))
        # A version that cut the signal elsewhere has learnt these stretches.
        is_comparable = run.previous is not None and _stretch(run.previous.model) == stretch
        self._judge(trained, run.previous if is_comparable else None, held_out)
        return trained

    def loss(self, trained: Trained, X: Array) -> float:
        return super().loss(trained, X.reshape(-1))


def _stretch(model: Any) -> int:
    return int(2 * getattr(model, "overlap", 0) * getattr(model, "block_size", 0))


def _draw_patches(patches: Array, figure: "Figure") -> None:
    n_columns = math.ceil(math.sqrt(2.4 * len(patches)))
    varied = patches - patches.mean(axis=(1, 2, 3), keepdims=True)
    shades = 0.5 + varied / (2 * np.abs(varied).max(axis=(1, 2, 3), keepdims=True) + 1e-9)
    borders = [(0, -len(patches) % n_columns), (0, 1), (0, 1), (0, 0)]
    framed = np.pad(shades, borders, constant_values=1)
    mosaic = np.vstack([np.hstack(row) for row in framed.reshape(-1, n_columns, *framed.shape[1:])])
    axes = figure.subplots()
    axes.imshow(mosaic, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_axis_off()


def _draw_curves(atoms: Array, figure: "Figure") -> None:
    """All in one pair of axes, as each pair takes long to make."""
    rows, columns = np.divmod(np.arange(len(atoms)), 8)
    x = columns[:, None] + np.linspace(0, 0.85, atoms.shape[1])
    y = atoms / (2.2 * np.abs(atoms).max()) - rows[:, None]
    axes = figure.subplots()
    axes.hlines(-rows, x[:, 0], x[:, -1], color="0.85", linewidth=0.8)
    axes.plot(x.T, y.T, color="C0", linewidth=1.2)
    axes.set_axis_off()
