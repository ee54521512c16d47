"""The checker's own operator arithmetic. It reads the IR's data and calls none of its methods.

Each result is a plain sum of products, so the usual bound on the rounding of such a sum applies.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from reluproof.ir.arrays import LEAST_MAGNITUDE, Array
from reluproof.ir.operators import Conv, Dense, Gather, Operator, Sparse

_PATCH_ENTRIES = 1 << 18  # of a convolution, unfolded at once

_magnitudes: WeakKeyDictionary[Operator, Any] = WeakKeyDictionary()
_matrices: WeakKeyDictionary[Operator, Any] = WeakKeyDictionary()


def forward(operator: Operator, batch: Array, absolute: bool = False) -> Array:
    """(k, inputs) to (k, outputs); with `absolute`, by the magnitudes of the weights."""
    weights = _magnitude(operator) if absolute else operator.weights
    match operator:
        case Dense():
            return batch @ weights.T
        case Sparse():
            return (weights @ batch.T).T
        case Gather():
            return batch[:, operator.index] * weights
        case Conv():
            return _convolve(operator, weights, batch)
    raise TypeError(f"the checker does not know the operator {type(operator).__name__}")


def backward(operator: Operator, batch: Array) -> Array:
    """(k, outputs) to (k, inputs), by the transpose."""
    if not isinstance(operator, Conv):
        return batch @ as_matrix(operator)
    fold, weights = _fold(_geometry(operator)), operator.weights
    kernels = weights.reshape(operator.groups, -1, weights[0].size)
    result = np.empty((len(batch), fold.shape[0] - 1))
    for piece in _pieces(len(batch), fold.indices):
        patches = kernels.transpose(0, 2, 1) @ batch[piece].T.reshape(*kernels.shape[:2], -1)
        result[piece] = (fold @ patches.reshape(fold.shape[1], -1))[:-1].T
    return result


def as_matrix(operator: Operator) -> Any:
    """The operator as an array, or as a sparse matrix in rows."""
    if isinstance(operator, Dense | Sparse):
        return operator.weights
    if operator not in _matrices:
        from scipy.sparse import csr_array

        if isinstance(operator, Gather):
            weights, columns, inputs = (
                operator.weights[:, None],
                operator.index[:, None],
                operator.inputs,
            )
        elif isinstance(operator, Conv):
            cells, filters = _cells(_geometry(operator)), len(operator.weights)
            patches = cells.reshape(operator.groups, -1, cells.shape[2]).transpose(0, 2, 1)
            columns = np.repeat(patches, filters // operator.groups, axis=0)
            weights, inputs = (
                operator.weights.reshape(filters, 1, -1),
                math.prod(operator.input_shape),
            )
        else:
            raise TypeError(f"the checker does not know the operator {type(operator).__name__}")
        inside = columns < inputs
        starts = np.append(0, inside.sum(-1).cumsum())
        entries = np.broadcast_to(weights, columns.shape)[inside], columns[inside], starts
        _matrices[operator] = csr_array(entries, (len(starts) - 1, inputs))
    return _matrices[operator]


def products_per_output(operator: Operator) -> int:
    """The most products that one output of `forward` sums."""
    if isinstance(operator, Sparse):
        return int(np.diff(operator.weights.indptr).max(initial=0))
    return int(operator.weights.size // max(len(operator.weights), 1))


def _magnitude(operator: Operator) -> Any:
    if operator not in _magnitudes:
        sizes = abs(operator.weights)
        _magnitudes[operator] = sizes + LEAST_MAGNITUDE * (sizes > 0)
    return _magnitudes[operator]


def _geometry(conv: Conv) -> tuple[tuple[int, ...], ...]:
    parts = conv.input_shape, conv.weights.shape[2:], conv.strides, conv.pads, conv.dilations
    return tuple(map(tuple, parts))


@lru_cache(maxsize=64)
def _cells(geometry: tuple[tuple[int, ...], ...]) -> Array:
    """(channels, kernel cells, positions): the input read there; one past the end is padding."""
    (channels, *image), kernel, strides, pads, dilations = geometry
    coordinates = []
    for axis in (0, 1):
        span = (kernel[axis] - 1) * dilations[axis] + 1
        starts = np.arange(-pads[axis], image[axis] + pads[axis + 2] - span + 1, strides[axis])
        coordinates.append(np.arange(0, span, dilations[axis])[:, None] + starts)
    row, column = coordinates[0][:, None, :, None], coordinates[1][None, :, None, :]
    inside = (row >= 0) & (row < image[0]) & (column >= 0) & (column < image[1])
    channel = np.arange(channels).reshape(-1, 1, 1, 1, 1)
    flat = (channel * image[0] + row) * image[1] + column
    cells = np.where(inside, flat, channels * image[0] * image[1])
    return cells.reshape(channels, kernel[0] * kernel[1], -1)


@lru_cache(maxsize=64)
def _fold(geometry: tuple[tuple[int, ...], ...]) -> Any:
    """The matrix that adds each of `_cells` to the input that it reads."""
    from scipy.sparse import csr_array

    cells = _cells(geometry).ravel()
    entries = np.ones(len(cells)), (cells, np.arange(len(cells)))
    return csr_array(entries, (math.prod(geometry[0]) + 1, len(cells)))


def _pieces(rows: int, cells: Array) -> Iterator[slice]:
    step = max(_PATCH_ENTRIES // cells.size, 4)
    return (slice(start, start + step) for start in range(0, rows, step))


def _convolve(conv: Conv, weights: Array, batch: Array) -> Array:
    cells = _cells(_geometry(conv))
    kernels = weights.reshape(conv.groups, -1, weights[0].size)
    result = np.empty((len(batch), len(weights) * cells.shape[2]))
    for piece in _pieces(len(batch), cells):
        columns = np.vstack([batch[piece].T, np.zeros(len(batch[piece]))])
        patches = columns.take(cells, axis=0).reshape(conv.groups, kernels.shape[2], -1)
        result[piece] = (kernels @ patches).reshape(result.shape[1], -1).T
    return result
