"""A tensor that depends on the network's input, and its affine arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from reluproof.frontends.builder.graph import Builder, finite
from reluproof.frontends.limits import check_tensor_size
from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.errors import InputError, UnsupportedError
from reluproof.ir.operators import Conv

# The relative error of a coefficient that took a few float64 operations to compute.
ROUNDED = 8 * UNIT_ROUNDOFF

Axes = int | Sequence[int] | None


@dataclass(frozen=True, eq=False)
class Signal:
    """Behaves like a NumPy array under the operations that are affine."""

    builder: Builder
    cells: Array

    __array_ufunc__ = None  # so that `array * signal` comes to __rmul__

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def ndim(self) -> int:
        return self.cells.ndim

    @property
    def size(self) -> int:
        return self.cells.size

    def __getitem__(self, index: Any) -> Signal:
        return rearrange(lambda cells: cells[index], self)

    def reshape(self, *shape: Any) -> Signal:
        return Signal(self.builder, self.cells.reshape(*shape))

    def transpose(self, *axes: Any) -> Signal:
        return Signal(self.builder, self.cells.transpose(*axes))

    def __neg__(self) -> Signal:
        return self * -1.0

    def __add__(self, other: Operand) -> Signal:
        if isinstance(other, Signal):
            return combine([(1.0, self), (1.0, other)])
        return combine([(1.0, self)], other) if np.any(other) else self._stretched(other)

    def __sub__(self, other: Operand) -> Signal:
        if isinstance(other, Signal):
            return combine([(1.0, self), (-1.0, other)])
        return self + -finite(other)

    def __rsub__(self, other: ArrayLike) -> Signal:
        return combine([(-1.0, self)], other)

    def __mul__(self, other: Operand) -> Signal:
        factor = _constant(other, "multiplies")
        return self._stretched(factor) if (factor == 1).all() else combine([(factor, self)])

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Signal:
        factor, error = reciprocal(_constant(other, "divides"))
        return combine([(factor, self)], relative_error=error) if error else self * factor

    def __matmul__(self, other: Operand) -> Signal:
        return matmul(self, other)

    def __rmatmul__(self, other: ArrayLike) -> Signal:
        return matmul(other, self)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Signal:
        return weighted_sum(self.grouped(axis, keepdims), 1.0)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Signal:
        groups = self.grouped(axis, keepdims)
        return weighted_sum(groups, *reciprocal(groups.shape[-1]))

    def grouped(self, axis: Axes, keepdims: bool) -> Signal:
        """The shape of a reduction's result, then one last axis of the values to reduce."""
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        others = [a for a in range(self.ndim) if a not in axes]
        shape = [1 if a in axes else n for a, n in enumerate(self.shape) if keepdims or a in others]
        return self.transpose([*others, *axes]).reshape(*shape, -1)

    def _stretched(self, other: ArrayLike) -> Signal:
        return Signal(self.builder, np.broadcast_to(self.cells, broadcast_shape(self, other)))


Operand = Signal | ArrayLike


def shape_of(operand: Operand) -> tuple[int, ...]:
    return operand.shape if isinstance(operand, Signal) else np.shape(operand)


def broadcast_shape(*operands: Operand) -> tuple[int, ...]:
    shape = np.broadcast_shapes(*map(shape_of, operands))
    check_tensor_size(shape, "the result")
    return shape


def rearrange(move: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function that only moves entries about, to signals and constants alike."""
    builder = next((part.builder for part in operands if isinstance(part, Signal)), None)
    if builder is None:
        return np.asarray(move(*operands))
    cells = [x.cells if isinstance(x, Signal) else builder.constant(x) for x in operands]
    return Signal(builder, np.asarray(move(*cells)))


def beside(signal: Signal, operand: Operand) -> Signal:
    """Any operand as a signal of the same network."""
    return rearrange(lambda cells, _: cells, operand, signal)


def stacked(operands: Sequence[Operand]) -> Signal:
    """The operands, at least one of them a signal, broadcast along a new last axis."""
    check_tensor_size((*broadcast_shape(*operands), len(operands)), "the result")
    return rearrange(lambda *cells: np.stack(np.broadcast_arrays(*cells), axis=-1), *operands)


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Any:
    check_tensor_size((sum(math.prod(shape_of(part)) for part in parts),), "the result")
    return rearrange(lambda *cells: np.concatenate(cells, axis), *parts)


def where(condition: ArrayLike, chosen: Operand, otherwise: Operand) -> Any:
    broadcast_shape(condition, chosen, otherwise)
    return rearrange(lambda a, b: np.where(condition, a, b), chosen, otherwise)


def take(x: Any, indexes: ArrayLike, axis: int) -> Any:
    check_tensor_size((x.size // max(x.shape[axis], 1), np.size(indexes)), "the result")
    return rearrange(lambda cells: cells.take(indexes, axis), x)


def pad(x: Any, widths: Sequence[Sequence[int]], mode: str = "constant", fill: Any = 0) -> Any:
    """Like `numpy.pad`, but a negative width crops."""
    sides = list(zip(x.shape, widths, strict=True))
    check_tensor_size([n + max(a, 0) + max(b, 0) for n, (a, b) in sides], "the padded tensor")
    crop = tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in widths)
    added = np.maximum(widths, 0)

    def grow(cells: Array, filler: Array) -> Array:
        if mode == "constant":  # a crop may reach into the other side's padding
            return np.pad(cells, added, constant_values=filler)[crop]
        return np.pad(cells[crop], added, mode)  # type: ignore[call-overload]

    return rearrange(grow, x, fill)


def reciprocal(divisor: ArrayLike) -> tuple[Array, float]:
    """1 / divisor and its relative error, which is zero for powers of two."""
    if not (numbers := finite(divisor)).all():
        raise InputError("it divides by zero")
    return 1 / numbers, 0.0 if (abs(np.frexp(numbers)[0]) == 0.5).all() else ROUNDED


def combine(
    terms: Sequence[tuple[ArrayLike, Signal]], bias: ArrayLike = 0.0, **details: Any
) -> Signal:
    """One layer: the sum of weight * signal over the terms, plus bias, with broadcasting."""
    shape = broadcast_shape(bias, *(part for term in terms for part in term))

    def columns(parts: Sequence[Any]) -> Array:
        return np.stack([np.broadcast_to(part, shape).ravel() for part in parts], axis=1)

    builder = terms[0][1].builder
    builder.check_room(math.prod(shape))
    cells, weights = columns([x.cells for _, x in terms]), columns([finite(w) for w, _ in terms])
    result = builder.weighted_sum(cells, weights, columns([finite(bias)])[:, 0], **details)
    return Signal(builder, result.reshape(shape))


def weighted_sum(x: Signal, weights: ArrayLike, relative_error: float = 0.0) -> Signal:
    """The sum of weights * x over the last axis, with broadcasting."""
    shape = broadcast_shape(x, weights)
    x.builder.check_room(math.prod(shape[:-1]))
    cells, factors = (
        np.broadcast_to(part, shape).reshape(-1, shape[-1]) for part in (x.cells, finite(weights))
    )
    bias = np.zeros(len(cells))
    result = x.builder.weighted_sum(cells, factors, bias, relative_error=relative_error)
    return Signal(x.builder, result.reshape(shape[:-1]))


def contract(
    x: Signal, x_axes: list[Any], other: Operand, axes: list[Any], out: list[Any]
) -> Signal:
    """`numpy.einsum` of a signal and a constant, each with distinct labels for its axes."""
    weights = _constant(other, "multiplies")
    own, theirs = (
        dict(zip(x_axes, x.shape, strict=True)),
        dict(zip(axes, weights.shape, strict=True)),
    )
    size = {a: np.broadcast_shapes(own.get(a, 1), theirs.get(a, 1))[0] for a in own | theirs}
    summed = [a for a in size if a not in out]
    rows = [a for a in out if theirs.get(a, 1) == 1]
    columns = [a for a in out if a not in rows and own.get(a, 1) == 1]
    groups = [a for a in out if a not in rows + columns]

    def arranged(array: Array, labels: list[Any], *blocks: list[Any]) -> Array:
        order = [a for block in blocks for a in block]
        # Axes outside the blocks have length one, so their place does not matter.
        moved = array.transpose(np.argsort([order.index(a) if a in order else 0 for a in labels]))
        moved = moved.reshape([array.shape[labels.index(a)] if a in labels else 1 for a in order])
        check_tensor_size(full := [size[a] for a in order], "an operand")
        return np.broadcast_to(moved, full).reshape([math.prod(size[a] for a in b) for b in blocks])

    cells = arranged(x.cells, x_axes, rows, groups + summed)
    matrices = arranged(weights, axes, groups, columns, summed)
    count, _, width = matrices.shape
    if count == 1:
        result = x.builder.matrix_product(cells, matrices[0])
    else:
        conv = Conv(matrices.reshape(-1, 1, 1, width), (count, 1, width), groups=count)
        result = x.builder.convolution(cells, conv)
    order = rows + groups + columns
    result = result.reshape([size[a] for a in order])
    return Signal(x.builder, result.transpose([order.index(a) for a in out]))


def matmul(left: Any, right: Any) -> Signal:
    """`numpy.matmul` of a signal and a constant, in either order."""
    first, second = shape_of(left), shape_of(right)
    if not first or not second or first[-1] != second[-min(len(second), 2)]:
        raise InputError(f"shapes {first} and {second} cannot be multiplied")
    left_axes = [*range(2 - len(first), 0), "row", "inner"][-len(first) :]
    right_axes = [*range(2 - len(second), 0), "inner", "column"][: len(second)]
    stack = range(2 - max(len(first), len(second)), 0)
    out = [*stack, *(a for a in ("row", "column") if a in left_axes + right_axes)]
    if isinstance(left, Signal):
        return contract(left, left_axes, right, right_axes, out)
    return contract(right, right_axes, left, left_axes, out)


def _constant(operand: Operand, verb: str) -> Array:
    if isinstance(operand, Signal):
        raise UnsupportedError(
            f"it {verb} two tensors that both depend on the input, which is not piecewise linear; "
            "rebuild the network so that one of them is constant"
        )
    return finite(operand)
