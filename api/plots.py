"""Pictures of witnesses and of bounds. They need no display; call `savefig` on the figure."""

from __future__ import annotations

from collections.abc import Sequence
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

if TYPE_CHECKING:
    from reluproof.bounds import Bounds
    from reluproof.results import Result


class Picture(Figure):
    """Shows itself in a notebook, although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png")
        return buffer.getvalue()


def plot_witness(result: Result) -> Figure:
    if result.witness is None:
        raise InputError(f"the result is {result.status}, so it has no witness to plot")
    before, after, change = compared_images(result.input, result.witness.perturbed_input)
    figure = Picture(figsize=(9, 3.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    for axes, image in ((left, before), (right, after)):
        axes.imshow(image, cmap="gray_r", vmin=0, vmax=1)
    extent = abs(change).max() or 1
    colours = LinearSegmentedColormap.from_list("change", ["#5b9bd5", "white", "#e8825f"])
    figure.colorbar(middle.imshow(change, cmap=colours, vmin=-extent, vmax=extent), shrink=0.8)
    closest = result.objective == "closest" and result.optimal
    norm = result.question["norm"].replace("inf", "\N{INFINITY}")
    titles = (
        f"input: predicted {result.predicted_label}",
        f"{'smallest change' if closest else 'change'}: {result.witness.distance:.3g} in L{norm}",
        f"changed: predicted {result.witness_label}",
    )
    for axes, title in zip((left, middle, right), titles, strict=True):
        axes.set_title(title, parse_math=False)
        axes.set(xticks=[], yticks=[])
    return figure


def plot_bounds(*results: Bounds) -> Figure:
    """Compare the mean width and the unstable ReLUs of each layer across `compute_bounds` calls."""
    if len({len(bounds.layers) for bounds in results}) != 1:
        raise InputError("pass one or more results of compute_bounds, all for the same network")
    figure = Picture(figsize=(10, 3.8), layout="constrained")
    widths, unstable = figure.subplots(1, 2)
    step = 0.8 / len(results)
    for number, bounds in enumerate(results):
        layers = (*bounds.layers, bounds.output)
        places = np.arange(len(layers)) + (number + 0.5) * step - 0.4
        label = f"{bounds.tightening_algorithm} ({bounds.seconds:.2g} s)"
        widths.bar(places, [(b.upper - b.lower).mean() for b in layers], step, label=label)
        unstable.bar(places[:-1], [layer.unstable for layer in bounds.layers], step)
    names = [layer.name for layer in layers]
    for axes, ticks in ((widths, names), (unstable, names[:-1])):
        axes.set_xticks(range(len(ticks)), _short(ticks), parse_math=False, rotation=20)
    widths.set(title="mean width of the bounds")
    unstable.set(title="unstable ReLUs")
    unstable.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=len(results), frameon=False)
    return figure


def _short(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= 18 else f"...{name[-15:]}" for name in names]


def compared_images(original: Array, perturbed: Array) -> tuple[Array, Array, Array]:
    """Both as images on one scale from 0 to 1, and the change of each pixel in their own units."""
    before, after = _as_image(original), _as_image(perturbed)
    darkest, brightest = min(before.min(), after.min()), max(before.max(), after.max())
    change, contrast = after - before, brightest - darkest or 1
    if change.ndim == 3:  # each pixel shows the channel that moved most
        change = np.take_along_axis(change, abs(change).argmax(2, keepdims=True), 2)[..., 0]
    return (before - darkest) / contrast, (after - darkest) / contrast, change


def _as_image(values: Array) -> Array:
    """(rows, columns), or (rows, columns, 3) for colour."""
    image = np.atleast_2d(values.squeeze()).astype(float)
    if image.ndim == 3 and 3 in (image.shape[0], image.shape[2]):
        return image if image.shape[2] == 3 else np.moveaxis(image, 0, 2)
    return image.reshape(-1, image.shape[-1])
