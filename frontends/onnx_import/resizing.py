"""Resize and Upsample, one axis at a time."""

import math
from typing import Any

import numpy as np

from reluproof.frontends.builder.signal import Signal, rearrange, take, weighted_sum
from reluproof.frontends.limits import check_tensor_size
from reluproof.frontends.onnx_import.rules import Node, integers, require, rule
from reluproof.ir.arrays import Array


@rule("Upsample")
def upsample(node: Node, x: Signal, scales: Any, *, mode: str = "nearest") -> Signal:
    require("mode", mode, "nearest", "linear")
    for axis, scale in zip(range(x.ndim), np.asarray(scales, np.float32), strict=True):
        count = int(x.shape[axis] * scale)
        places = _places("asymmetric", x.shape[axis], count, scale)
        if mode == "nearest":
            x = _nearest(x, axis, places, "floor" if scale >= 1 else "ceil")
        elif scale != 1:
            x = _interpolated(x, axis, places)
    return x


@rule("Resize")
def resize(
    node: Node,
    x: Signal,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Signal:
    """The region and the extrapolation value act only in the refused `tf_crop_and_resize`."""
    if node.opset < 11:
        return upsample(node, x, roi, mode=mode)
    require("mode", mode, "nearest", "linear", "cubic")
    chosen = axes or list(range(x.ndim))
    lengths = np.array([x.shape[axis] for axis in chosen], np.float32)
    if sizes is None or not sizes.size:
        counts = lengths * scales
    else:
        counts, scales = sizes, sizes.astype(np.float32) / lengths
        policy = keep_aspect_ratio_policy
        require("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            scales = np.full_like(scales, scales.min() if policy == "not_larger" else scales.max())
            counts = lengths * scales + 0.5
    for axis, count, scale in zip(chosen, integers(counts), scales, strict=True):
        if scale == 1:
            continue
        places = _places(coordinate_transformation_mode, x.shape[axis], count, scale)
        if mode == "nearest":
            x = _nearest(x, axis, places, nearest_mode)
        else:
            cubic = cubic_coeff_a if mode == "cubic" else None
            stretch = max(1 / float(scale), 1) if antialias else 1
            x = _interpolated(x, axis, places, cubic, stretch, bool(exclude_outside))
    return x


def _places(transformation: str, size: int, count: int, scale: np.float32) -> Array:
    """Where each output reads the input. Runtimes work this out in float32, whatever the model."""
    check_tensor_size((count,), "the result")
    steps = np.arange(count, dtype=np.float32)
    centred = (steps + 0.5) / scale - 0.5
    places = {
        "asymmetric": steps / scale,
        "half_pixel": centred,
        "pytorch_half_pixel": centred * (count > 1),
        "half_pixel_symmetric": centred + size / 2 * (1 - count / (scale * size)),
        "tf_half_pixel_for_nn": (steps + 0.5) / scale,
        "align_corners": steps * (size - 1) / max(count - 1, 1),
    }
    require("coordinate_transformation_mode", transformation, *places)
    return places[transformation].astype(np.float64)


def _nearest(x: Signal, axis: int, places: Array, rounding: str) -> Signal:
    whole = {
        "floor": np.floor(places),
        "ceil": np.ceil(places),
        "round_prefer_floor": np.ceil(places - 0.5),
        "round_prefer_ceil": np.floor(places + 0.5),
    }
    require("nearest_mode", rounding, *whole)
    return take(x, whole[rounding].clip(0, x.shape[axis] - 1).astype(int), axis)


def _interpolated(
    x: Signal,
    axis: int,
    places: Array,
    cubic: float | None = None,
    stretch: float = 1,
    exclude_outside: bool = False,
) -> Signal:
    """Weigh the neighbours of each place by a triangle, or by Keys' cubic with that coefficient.

    The weights are rounded as they are computed, and then count as stored.
    """
    size, reach = x.shape[axis], math.ceil(stretch * (1 if cubic is None else 2))
    check_tensor_size((len(places), 2 * reach), "the weights")
    taps = np.floor(places).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    t = abs(taps - places[:, None]) / stretch
    if cubic is None:
        weights = np.maximum(1 - t, 0)
    else:
        near, far = ((cubic + 2) * t - cubic - 3) * t * t + 1, cubic * (t - 1) * (t - 2) ** 2
        weights = np.where(t <= 1, near, far * (t < 2))
    if exclude_outside:
        weights *= (taps >= 0) & (taps < size)
    weights /= weights.sum(axis=1, keepdims=True)

    # A tap outside reads the edge, so its weight moves there and no neuron is read twice.
    width = min(2 * reach, size)
    window = taps[:, :1].clip(0, size - width) + np.arange(width)
    merged, rows = np.zeros(window.shape), np.arange(len(taps))[:, None]
    np.add.at(merged, (rows, taps.clip(0, size - 1) - window[:, :1]), weights)
    axis %= x.ndim
    neighbours = rearrange(lambda cells: np.moveaxis(cells, axis + 1, -1), take(x, window, axis))
    return weighted_sum(neighbours, merged.reshape(-1, *[1] * (x.ndim - axis - 1), width))
