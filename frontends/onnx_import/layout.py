"""Operators that only move entries about. They serve constants and signals alike."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from reluproof.frontends.builder.signal import (
    Signal,
    broadcast_shape,
    combine,
    concatenate,
    pad,
    rearrange,
    take,
    where,
)
from reluproof.frontends.limits import check_tensor_size
from reluproof.frontends.onnx_import.protos import numpy_type, type_code
from reluproof.frontends.onnx_import.rules import Node, integers, require, require_inference, rule
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError, UnsupportedError


@rule("Identity", folds=True)
def identity(node: Node, x: Any) -> Any:
    return x


@rule("Dropout", folds=True)
def dropout(
    node: Node, x: Any, ratio: Any = 0, training_mode: Any = 0, *, seed: int = 0, is_test: int = 0
) -> Any:
    require_inference(training_mode or (node.opset < 7 and not is_test))
    return x, np.ones(x.shape, bool)


@rule("Cast", folds=True)
def cast(node: Node, x: Any, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    """`saturate` and `round_mode` concern only the 8-bit floats, which are refused."""
    dtype = numpy_type(to)
    if isinstance(x, np.ndarray):
        return x.astype(dtype)
    if dtype.kind != "f":
        raise UnsupportedError(f"rounding to {dtype} is not piecewise linear; export without it")
    if dtype.itemsize > node.findings.dtype.itemsize or not isinstance(x, Signal):
        node.findings.widened = True
        return x
    if dtype == node.findings.dtype and not node.findings.widened:
        return x
    node.findings.dtype, node.findings.widened = dtype, True
    return combine([(1.0, x)])  # a layer of its own, as it rounds when the model runs


@rule("CastLike", variable=None, folds=True)
def cast_like(node: Node, x: Any, like: Any, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return cast(node, x, to=type_code(getattr(like, "dtype", node.findings.dtype)))


@rule("Reshape", folds=True)
def reshape(node: Node, x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    sizes = integers(shape)
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(sizes)])


@rule("Flatten", folds=True)
def flatten(node: Node, x: Any, *, axis: int = 1) -> Any:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@rule("Squeeze", folds=True)
def squeeze(node: Node, x: Any, axes: Any = None) -> Any:
    chosen = None if axes is None else tuple(integers(axes)) or None
    return x.reshape(np.broadcast_to(0, x.shape).squeeze(chosen).shape)


@rule("Unsqueeze", folds=True)
def unsqueeze(node: Node, x: Any, axes: Any) -> Any:
    return x.reshape(np.expand_dims(np.broadcast_to(0, x.shape), integers(axes)).shape)


@rule("Transpose", folds=True)
def transpose(node: Node, x: Any, *, perm: list[int] | None = None) -> Any:
    node.findings.transposed |= isinstance(x, Signal) and node.findings.channels is None
    return x.transpose(perm)


@rule("Concat", variable=None, folds=True)
def concat(node: Node, *parts: Any, axis: int = 1) -> Any:
    return concatenate(parts, axis)


@rule("Split", folds=True)
def split_(node: Node, x: Any, split: Any = None, *, axis: int = 0, num_outputs: int = 0) -> Any:
    if split is None:
        count, total = num_outputs or len(node.proto.output), x.shape[axis]
        split = np.diff(np.minimum(np.arange(count + 1) * -(-total // count), total))
    return tuple(_pieces(x, integers(split), axis))


@rule("SplitToSequence", folds=True)
def split_to_sequence(
    node: Node, x: Any, split: Any = None, *, axis: int = 0, keepdims: int = 1
) -> list[Any]:
    total = x.shape[axis]
    if split is None:
        return [take(x, [i] if keepdims else i, axis) for i in range(total)]
    sizes = split if split.ndim else np.diff([*range(0, total, int(split)), total])
    return _pieces(x, integers(sizes), axis)


@rule("SequenceConstruct", variable=None, folds=True)
def sequence_construct(node: Node, *parts: Any) -> list[Any]:
    return list(parts)


@rule("SequenceAt", folds=True)
def sequence_at(node: Node, parts: list[Any], position: Array) -> Any:
    return parts[position.item()]


@rule("ConcatFromSequence", folds=True)
def concat_from_sequence(node: Node, parts: list[Any], *, axis: int, new_axis: int = 0) -> Any:
    return concatenate([unsqueeze(node, x, axis) if new_axis else x for x in parts], axis)


@rule("Slice", folds=True)
def slice_(node: Node, x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    count = np.size(starts)
    axes, steps = range(count) if axes is None else axes, [1] * count if steps is None else steps
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(*map(integers, (axes, starts, ends, steps)), strict=True):
        # Going backwards from before the start, ONNX begins at the first entry; Python takes none.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return rearrange(lambda cells: cells[tuple(index)], x)


@rule("Gather", folds=True)
def gather(node: Node, x: Any, indices: Array, *, axis: int = 0) -> Any:
    return take(x, indices, axis)


@rule("ai.onnx.ml.ArrayFeatureExtractor", folds=True)
def array_feature_extractor(node: Node, x: Any, indices: Array) -> Any:
    return take(x.reshape(1, -1) if x.ndim == 1 else x, indices.ravel(), -1)


@rule("GatherElements", folds=True)
def gather_elements(node: Node, x: Any, indices: Array, *, axis: int = 0) -> Any:
    return x[_along(indices, axis)]


@rule("GatherND", folds=True)
def gather_nd(node: Node, x: Any, indices: Array, *, batch_dims: int = 0) -> Any:
    rest = x.shape[batch_dims + indices.shape[-1] :]
    check_tensor_size((*indices.shape[:-1], *rest), "the result")
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return rearrange(lambda cells: cells[(*batch, *np.moveaxis(indices, -1, 0))], x)


@rule("ScatterND", variable=None, folds=True)
def scatter_nd(node: Node, x: Any, indices: Any, updates: Any, *, reduction: str = "none") -> Any:
    require("reduction", reduction, "none")
    return _scattered(x, tuple(np.moveaxis(_fixed(indices), -1, 0)), updates)


@rule("ScatterElements", "Scatter", variable=None, folds=True)
def scatter_elements(
    node: Node, x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none"
) -> Any:
    require("reduction", reduction, "none")
    return _scattered(x, _along(_fixed(indices), axis), updates)


@rule("Where", variable=None, folds=True)
def where_(node: Node, condition: Any, a: Any, b: Any) -> Any:
    return where(_fixed(condition), a, b)


@rule("Trilu", folds=True)
def trilu(node: Node, x: Any, k: Any = None, *, upper: int = 1) -> Any:
    kept = (np.triu if upper else np.tril)(
        np.ones(x.shape[-2:], bool), 0 if k is None else k.item()
    )
    return where(kept, x, np.zeros((), getattr(x, "dtype", float)))


@rule("Expand", folds=True)
def expand(node: Node, x: Any, shape: Array) -> Any:
    check_tensor_size(integers(shape), "the result")
    full = broadcast_shape(x, np.broadcast_to(0, integers(shape)))
    return rearrange(lambda cells: np.broadcast_to(cells, full), x)


@rule("Tile", folds=True)
def tile(node: Node, x: Any, repeats: Array) -> Any:
    check_tensor_size((*x.shape, *integers(repeats)), "the result")
    return rearrange(lambda cells: np.tile(cells, integers(repeats)), x)


@rule("Pad", folds=True)
def pad_(
    node: Node, x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Any:
    require("mode", mode, "constant", "reflect", "edge", "wrap")
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[slice(None) if axes is None else integers(axes)] = np.reshape(pads, (2, -1)).T
    fill = np.ravel(value)[0] if value is not None and np.size(value) else 0
    if isinstance(x, Signal) and fill == np.finfo(node.findings.dtype).min:
        fill = -math.inf  # either is written before a max pool
    return pad(x, widths.tolist(), mode, fill)


@rule("DepthToSpace", folds=True)
def depth_to_space(node: Node, x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    require("mode", mode, "DCR", "CRD")
    (batch, _, height, width), block = x.shape, (blocksize, blocksize)
    if mode == "DCR":
        moved = x.reshape(batch, *block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        moved = x.reshape(batch, -1, *block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return moved.reshape(batch, -1, height * blocksize, width * blocksize)


@rule("SpaceToDepth", folds=True)
def space_to_depth(node: Node, x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    require("mode", mode, "DCR", "CRD")
    batch, channels, height, width = x.shape[0], x.shape[1], *(n // blocksize for n in x.shape[2:])
    blocks = x.reshape(batch, channels, height, blocksize, width, blocksize)
    moved = blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return moved.reshape(batch, -1, height, width)


def _pieces(x: Any, sizes: list[int], axis: int) -> list[Any]:
    if sum(sizes) != x.shape[axis]:
        raise InputError(f"pieces of {sizes} do not add up to {x.shape[axis]}")
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    ends = np.cumsum(sizes)
    return [x[*before, end - size : end] for size, end in zip(sizes, ends, strict=True)]


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    """An index that follows `indices` on one axis and stays in place on the others."""
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def _scattered(x: Any, places: tuple[Array, ...], updates: Any) -> Any:
    def scatter(cells: Array, new: Array) -> Array:
        result = cells.copy()
        result[places] = new
        return result

    return rearrange(scatter, x, updates)


def _fixed(selector: Any) -> Array:
    if isinstance(selector, Signal):
        raise UnsupportedError("what it selects depends on the input; export without it")
    return selector
