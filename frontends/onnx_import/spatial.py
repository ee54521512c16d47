"""Convolution, pooling and resizing."""

from typing import Any

import numpy as np

from reluproof.frontends.builder.activations import amax
from reluproof.frontends.builder.signal import Signal, combine, take
from reluproof.frontends.builder.windows import (
    Window,
    average_pool,
    convolve,
    convolve_transposed,
    max_pool,
    per_channel,
)
from reluproof.frontends.limits import check_tensor_size
from reluproof.frontends.onnx_import.rules import Node, integers, require, rule
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError, UnsupportedError

Sizes = list[int] | None

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@rule("Conv")
def conv(
    node: Node,
    x: Signal,
    weights: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Signal:
    windows = _windows(node, x, _kernel(weights, kernel_shape), strides, dilations, pads, auto_pad)
    result = convolve(x, weights, windows, group)
    return result if bias is None else result + per_channel(bias, x)


@rule("ConvTranspose")
def conv_transpose(
    node: Node,
    x: Signal,
    weights: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Signal:
    require("auto_pad", auto_pad, *_AUTO_PADS)
    space, kernel = np.array(x.shape[2:]), np.array(_kernel(weights, kernel_shape))
    strides, dilations = strides or [1] * len(space), dilations or [1] * len(space)
    if min(strides) < 1:
        raise InputError("strides must be positive")
    extra = np.array(output_padding or 0)
    before, after = np.reshape(pads or [0] * 2 * len(space), (2, -1))
    if output_shape or auto_pad.startswith("SAME"):
        full = (space - 1) * strides + extra + (kernel - 1) * dilations + 1
        total = full - (output_shape[-len(space) :] if output_shape else space * strides)
        before = np.maximum(total + (auto_pad != "SAME_UPPER"), 0) // 2
        after = total - before
    crops = list(zip(integers(before), integers(after - extra), strict=True))
    result = convolve_transposed(x, weights, strides, dilations, crops, group)
    return result if bias is None else result + per_channel(bias, x)


@rule("MaxPool")
def max_pool_(
    node: Node,
    x: Signal,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,
    strides: Sizes = None,
) -> Signal:
    """`storage_order` concerns only the second output, which is refused if anything reads it."""
    windows = _windows(node, x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return max_pool(x, windows)


@rule("AveragePool")
def average_pool_(
    node: Node,
    x: Signal,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Signal:
    windows = _windows(node, x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return average_pool(x, windows, bool(count_include_pad))


@rule("GlobalAveragePool")
def global_average_pool(node: Node, x: Signal) -> Signal:
    return x.mean(range(2, x.ndim), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(node: Node, x: Signal) -> Signal:
    return amax(x, range(2, x.ndim), keepdims=True)


@rule("Upsample")
def upsample(node: Node, x: Signal, scales: Any, *, mode: str = "nearest") -> Signal:
    require("mode", mode, "nearest", "linear")
    for axis, scale in zip(range(x.ndim), np.asarray(scales, np.float32), strict=True):
        count = int(x.shape[axis] * scale)
        places = _places("asymmetric", x.shape[axis], count, scale)
        x = _resample(x, axis, places, mode, "floor" if scale >= 1 else "ceil")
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
    axes: Sizes = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Signal:
    """The region and the cubic, outside and extrapolation settings act only in refused modes."""
    if node.opset < 11:
        return upsample(node, x, roi, mode=mode)
    require("mode", mode, "nearest", "linear")
    require("antialias", antialias, 0)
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
        if scale != 1:
            places = _places(coordinate_transformation_mode, x.shape[axis], count, scale)
            x = _resample(x, axis, places, mode, nearest_mode)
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
    return places[transformation].clip(0, size - 1).astype(np.float64)


def _resample(x: Signal, axis: int, places: Array, mode: str, rounding: str) -> Signal:
    whole = {
        "floor": np.floor(places).astype(int),
        "ceil": np.ceil(places).astype(int),
        "round_prefer_floor": np.ceil(places - 0.5).astype(int),
        "round_prefer_ceil": np.floor(places + 0.5).astype(int),
    }
    require("nearest_mode", rounding, *whole)
    share = (places - whole["floor"]).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    if mode == "nearest" or not share.any():
        return take(x, whole[rounding], axis)
    below, above = take(x, whole["floor"], axis), take(x, whole["ceil"], axis)
    return combine([(1 - share, below), (share, above)])


def _kernel(weights: Array, kernel_shape: Sizes) -> list[int]:
    if kernel_shape not in (None, list(weights.shape[2:])):
        raise InputError(
            f"kernel_shape {kernel_shape} contradicts weights of shape {weights.shape}"
        )
    return list(weights.shape[2:])


def _windows(
    node: Node,
    x: Signal,
    kernel: list[int],
    strides: Sizes,
    dilations: Sizes,
    pads: Sizes,
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[Window]:
    require("auto_pad", auto_pad, *_AUTO_PADS)
    if x.ndim != len(kernel) + 2:
        raise InputError(f"a kernel of {kernel} does not fit a tensor of shape {x.shape}")
    if auto_pad != "NOTSET" and any(pads or ()):
        raise UnsupportedError("it has both auto_pad and pads; export it with one of them")
    node.findings.channels = node.findings.channels or x.shape[1]
    ones = [1] * len(kernel)
    axes = list(zip(x.shape[2:], kernel, strides or ones, dilations or ones, strict=True))
    if auto_pad.startswith("SAME"):
        return [Window.same(*axis, odd_first=auto_pad == "SAME_LOWER") for axis in axes]
    sides = np.reshape(pads or [0] * 2 * len(kernel), (2, -1)).T.tolist()
    return [
        Window(*axis, before, after, bool(ceil_mode))
        for axis, (before, after) in zip(axes, sides, strict=True)
    ]
