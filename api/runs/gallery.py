"""Adversarial examples beside their originals: as images, or as the features that changed."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.plots import Picture, compared_images
from reluproof.runs.rows import Example
from reluproof.runs.store import LATEST

if TYPE_CHECKING:
    from reluproof.runs.run import Run

PANELS = ("original", "adversarial", "difference")
_SMALLEST_SIDE = 6  # of something worth showing as a picture
_SMALLEST_FLAT_SIDE = 16  # of a square picture that the network takes as a vector
_MOST_FEATURES = 8


class Change(NamedTuple):
    feature: str
    before: float
    after: float


@dataclass(frozen=True)
class Exhibit:
    index: int
    name: str | None
    label: Any
    became: Any
    distance: float
    images: list[Array]  # one for each of PANELS, as RGB bytes; none for tabular data
    changes: list[Change]  # the largest few, largest first
    changed: int  # features in all


def exhibits(run: Run, count: int) -> list[Exhibit]:
    """The samples with the closest witnesses."""
    names = dict(run.store.sql.execute("SELECT id, name FROM classes"))
    cursor = run.store.sql.execute(
        f"""SELECT a.id, a.sample, samples.name, label, min(a.distance)
        FROM {LATEST} JOIN samples ON samples.id = a.sample WHERE a.status = 'adversarial'
        GROUP BY a.sample ORDER BY 5, 2 LIMIT ?""",
        (count,),
    )
    found = []
    for attempt, index, name, label, distance in cursor:
        example = run.store.example(attempt)
        assert example is not None
        scores = example.output.astype(float)
        rival = 1 - label
        if len(scores) > 1:
            rival = int(np.where(np.arange(len(scores)) == label, -math.inf, scores).argmax())
        images, changes = _images(example, run.question), _changes(example, run.question)
        shown = images, changes[:_MOST_FEATURES], len(changes)
        found.append(Exhibit(index, name, names[label], names[rival], distance, *shown))
    return found


def _images(example: Example, question: dict[str, Any]) -> list[Array]:
    shape = example.original.squeeze().shape
    if len(shape) <= 1:
        shape, side = tuple(question["input_shape"]), math.isqrt(example.original.size)
        square = side**2 == example.original.size and side >= _SMALLEST_FLAT_SIDE
        if square and max(shape) == side**2 and question["domain"] == [0, 1]:
            shape = side, side
    *levels, change = compared_images(
        example.original.reshape(shape), example.perturbed_input.reshape(shape)
    )
    if min(change.shape) < _SMALLEST_SIDE:
        return []
    colours = [image if image.ndim == 3 else colormaps["gray"](image) for image in levels]
    colours.append(colormaps["RdBu_r"](0.5 + change / (2 * abs(change).max() or 1)))
    return [np.round(image[..., :3] * 255).astype(np.uint8) for image in colours]


def _changes(example: Example, question: dict[str, Any]) -> list[Change]:
    before, after = example.original.ravel(), example.perturbed_input.ravel()
    scale = np.ravel(question["scale"] or 1)
    sizes = abs(after - before) / (scale if scale.size == before.size else 1)
    # A witness holds values of the model's type, so even an untouched feature moves by a rounding.
    moved = abs(after - before) > np.finfo(np.float32).eps * abs(before)
    sizes = np.where(moved, sizes, 0) if moved.any() else sizes
    names = question["feature_names"]
    return [
        Change(names[i] if names else f"feature {i}", float(before[i]), float(after[i]))
        for i in np.argsort(-sizes, kind="stable")
        if sizes[i]
    ]


def plot_examples(run: Run, count: int) -> Figure:
    if not (shown := exhibits(run, count)):
        raise InputError("the run has no adversarial example to plot")
    if shown[0].images:
        figure = Picture(figsize=(1.6 * len(shown) + 0.4, 5.3), layout="constrained")
        grid = figure.subplots(len(PANELS), len(shown), squeeze=False)
        for column, exhibit in zip(grid.T, shown, strict=True):
            for axes, image in zip(column, exhibit.images, strict=True):
                axes.imshow(image)
                axes.set(xticks=[], yticks=[])
        for axes, panel in zip(grid[:, 0], PANELS, strict=True):
            axes.set_ylabel(panel)
        titled = grid[0]
    else:
        figure = Picture(figsize=(6, 2 * len(shown)), layout="constrained")
        titled = figure.subplots(len(shown), squeeze=False)[:, 0]
        for axes, exhibit in zip(titled, shown, strict=True):
            places = range(len(exhibit.changes), 0, -1)
            axes.barh(places, [after - before for _, before, after in exhibit.changes])
            axes.set_yticks(places, [each.feature for each in exhibit.changes], parse_math=False)
        titled[-1].set_xlabel("change")
    for axes, exhibit in zip(titled, shown, strict=True):
        title = f"#{exhibit.index}: {exhibit.label} \N{RIGHTWARDS ARROW} {exhibit.became}"
        axes.set_title(title, fontsize=10, parse_math=False)
    return figure
