"""Samples in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

# The layouts of data whose source says something about its axes, though the user has not.
TABLE = "table"  # flat rows, in an order that is not known
PICTURES = "pictures"  # channels last, as image files are


class Dataset:
    """`inputs` has one sample on each index of its first axis, in the type it was stored in.

    `layout` is "NCHW" or "NHWC" if that is known. Any other order of those letters, such as
    Flux's "WHCN", is converted to "NHWC". `names` are the samples' file names, `feature_names`
    a table's headings, and `source` the path or name that it was loaded from.
    """

    def __init__(
        self,
        inputs: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        layout: str | None = None,
        names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
        source: str | None = None,
    ) -> None:
        self.inputs, self.layout = _arranged(_as_inputs(inputs), layout)
        self.labels = None if labels is None else _as_labels(labels, len(self.inputs))
        self.names = None if names is None else tuple(names)
        self.feature_names = None if feature_names is None else tuple(feature_names)
        self.source = source
        if self.labels is not None and len(self.labels) != len(self.inputs):
            raise InputError(
                f"there are {len(self.inputs)} inputs but {len(self.labels)} labels; "
                "the first axis must count the samples"
            )

    @property
    def images(self) -> Array:
        """The inputs, with uint8 pixels divided by 255."""
        return self.inputs / 255 if self.inputs.dtype == np.uint8 else self.inputs

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: Any) -> Any:
        """(input, label) for one index; a smaller dataset for a slice or a list of indexes."""
        labels = None if self.labels is None else self.labels[index]
        if isinstance(index, int | np.integer):
            return self.inputs[index], None if labels is None else labels.item()
        names = self.names and np.array(self.names)[index].tolist()
        return self.with_samples(self.inputs[index], labels, names)

    def with_samples(
        self, inputs: Array, labels: Array | None = None, names: Sequence[str] | None = None
    ) -> Dataset:
        """Other samples from the same source."""
        return Dataset(
            inputs,
            labels,
            layout=self.layout,
            names=names,
            feature_names=self.feature_names,
            source=self.source,
        )

    def __repr__(self) -> str:
        inputs, labels = self.inputs, "no labels"
        if self.labels is not None:
            distinct = np.unique(self.labels)
            labels = f"{len(distinct)} labels from {distinct[0]} to {distinct[-1]}"
        return (
            f"Dataset: {len(self)} samples of shape {inputs.shape[1:]}, {inputs.dtype} in "
            f"[{inputs.min():g}, {inputs.max():g}], {labels}"
        )


def _as_inputs(values: ArrayLike) -> Array:
    try:
        inputs = np.atleast_1d(np.asarray(values))
        inputs = inputs.astype(np.float64) if inputs.dtype == object else inputs
    except (TypeError, ValueError):
        raise InputError("the inputs must be numbers, with one shape for all samples") from None
    if inputs.dtype.kind not in "biuf":
        raise InputError(f"the inputs must be real numbers, but have the type {inputs.dtype}")
    if not inputs.size:
        raise InputError(f"there are no inputs: their shape is {inputs.shape}")
    return inputs


def _arranged(inputs: Array, layout: str | None) -> tuple[Array, str | None]:
    if layout in (None, TABLE, PICTURES):
        return inputs, layout
    axes = str(layout).upper()
    axes = "N" + axes if axes in ("CHW", "HWC") else axes
    if axes in ("NCHW", "NHWC"):
        return inputs, axes
    if sorted(axes) != sorted("NHWC") or inputs.ndim != 4:
        raise InputError(f"layout is {layout!r}; pass NCHW or NHWC, or WHCN for data with 4 axes")
    return inputs.transpose([axes.index(axis) for axis in "NHWC"]), "NHWC"


def _as_labels(values: ArrayLike, count: int) -> Array:
    labels = np.asarray(values)
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    if labels.ndim == 2 and len(labels) == count and labels.shape[1] > 1 and _is_one_hot(labels):
        return labels.argmax(1)
    if sum(size > 1 for size in labels.shape) > 1:
        raise InputError(f"the labels have shape {labels.shape}; give one for each sample")
    labels = labels.ravel()
    if labels.dtype.kind == "S":
        return np.char.decode(labels, "utf-8", "backslashreplace")
    if labels.dtype.kind == "f" and not (is_whole(labels) and abs(labels).max(initial=0) < 2**53):
        return labels  # not classes, which matters only to those who use them
    return labels.astype(np.int64) if labels.dtype.kind in "biuf" else labels.astype(str)


def _is_one_hot(labels: Array) -> bool:
    return labels.dtype.kind in "biuf" and bool(
        np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()
    )


def is_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())
