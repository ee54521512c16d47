"""Convolution and pooling."""

import numpy as np

from reluproof.frontends.builder.activations import amax
from reluproof.frontends.builder.signal import Signal
from reluproof.frontends.builder.windows import (
    Window,
    average_pool,
    convolve,
    convolve_transposed,
    max_pool,
    per_channel,
)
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
