"""The ReLU family. Each member is written with ReLUs alone."""

import math

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.builder.graph import ZERO, finite
from reluproof.frontends.builder.signal import (
    ROUNDED,
    Axes,
    Operand,
    Signal,
    broadcast_shape,
    combine,
    where,
)
from reluproof.ir.errors import InputError

# max(x, c) = c + relu(x - c) has the tighter intervals, but loses the digits of x if -c is large.
_FAR = 2.0**10


def relu(x: Signal, tightening_algorithm: str | None = None) -> Signal:
    """max(x, 0), reported in bounds and statistics as one of the user's own ReLU layers."""
    return combine(
        [(1.0, x)], relu=True, user_shape=x.shape or (1,), tightening_algorithm=tightening_algorithm
    )


def leaky_relu(x: Signal, slope: ArrayLike) -> Signal:
    """slope * x + (1 - slope) * relu(x), for any slope."""
    slopes = finite(slope)
    rest = 1 - slopes
    exact = ((1 - rest == slopes) & (rest + slopes == 1)).all()
    return combine([(slopes, x), (rest, relu(x))], relative_error=0.0 if exact else ROUNDED)


def masked_relu(x: Signal, mask: ArrayLike, tightening_algorithm: str | None = None) -> Signal:
    """Zero where the mask is negative, a ReLU where it is zero, and x where it is positive."""
    signs = finite(mask)
    if signs.squeeze().shape != x.cells.squeeze().shape:
        raise InputError(f"the mask has shape {signs.shape}, but its input has shape {x.shape}")
    signs = signs.reshape(x.shape)
    if not signs.any():
        return relu(x, tightening_algorithm)
    cells = np.where(signs > 0, x.cells, ZERO)
    if not signs.all():  # masked units get no ReLU, so that nothing is spent on tightening them
        cells[signs == 0] = relu(x[signs == 0], tightening_algorithm).cells
    return Signal(x.builder, cells)


def absolute(x: Signal) -> Signal:
    return combine([(2.0, combine([(1.0, x)], relu=True)), (-1.0, x)])


def maximum(a: Operand, b: Operand) -> Signal:
    """The larger of two operands, entry by entry."""
    return _extreme(a, b, 1.0)


def minimum(a: Operand, b: Operand) -> Signal:
    """The smaller of two operands, entry by entry."""
    return _extreme(a, b, -1.0)


def clip(x: Signal, lower: Operand = -math.inf, upper: Operand = math.inf) -> Signal:
    return minimum(maximum(x, lower), upper)


def amax(x: Signal, axis: Axes = None, keepdims: bool = False) -> Signal:
    """The largest entry along some axes."""
    return _tournament(x.grouped(axis, keepdims), 1.0)


def amin(x: Signal, axis: Axes = None, keepdims: bool = False) -> Signal:
    """The smallest entry along some axes."""
    return _tournament(x.grouped(axis, keepdims), -1.0)


def sort(x: Signal) -> Signal:
    """The last axis in rising order, by rounds of exchanges between neighbours."""
    count = x.shape[-1]
    x.builder.check_room(count * x.size)
    places = np.arange(count)
    for start in range(count if count > 2 else count - 1):
        lefts = np.arange(start % 2, count - 1, 2)
        excess = _excess(x[..., lefts + 1], x[..., lefts], 1.0)
        pair = (places - start % 2) // 2
        paired = (pair >= 0) & (pair < len(lefts))
        moved = where(paired, excess[..., pair.clip(0, len(lefts) - 1)], 0.0)
        x = combine([(1.0, x), (np.where(places % 2 == start % 2, -1.0, 1.0), moved)])
    return x


def _tournament(x: Signal, sign: float) -> Signal:
    while (count := x.shape[-1]) > 1:
        # An odd one out meets itself, which takes no ReLU and keeps each round in one layer.
        rivals = np.minimum(np.arange(1, count + 1, 2), count - 1)
        x = _extreme(x[..., ::2], x[..., rivals], sign)
    return x[..., 0]


def _extreme(a: Operand, b: Operand, sign: float) -> Signal:
    """a + sign * relu(sign * (b - a)): the maximum for sign 1, the minimum for -1."""
    if not isinstance(a, Signal):
        a, b = b, a
    if not isinstance(a, Signal):
        raise InputError("neither operand depends on the input; use NumPy for constants")
    shape = broadcast_shape(a, b)
    a.builder.check_room(math.prod(shape))
    cells = np.array(np.broadcast_to(a.cells, shape))
    if isinstance(b, Signal):
        never_wins = a.builder.constant(-sign * math.inf)
        first = where(cells == never_wins, b, a)
        excess = _excess(first, where(b.cells == never_wins, first, b), sign)
        if (excess.cells == ZERO).all():
            return first
        real = first.cells != never_wins
        return where(real, combine([(1.0, where(real, first, 0.0)), (sign, excess)]), first)
    limits = np.broadcast_to(np.asarray(b, dtype=np.float64), shape)
    if (contested := sign * limits != -math.inf).any():
        limited = _limit(Signal(a.builder, cells[contested]), limits[contested], sign)
        cells[contested] = limited.cells
    return Signal(a.builder, cells)


def _excess(a: Signal, b: Signal, sign: float) -> Signal:
    """relu(sign * (b - a)), with no neuron where both are the same one."""
    cells = np.full(a.shape, ZERO)
    if (contested := a.cells != b.cells).any():
        cells[contested] = combine([(sign, b[contested]), (-sign, a[contested])], relu=True).cells
    return Signal(a.builder, cells)


def _limit(x: Signal, limits: np.ndarray, sign: float) -> Signal:
    if (sign * limits < -_FAR).any():
        return combine([(1.0, x), (sign, combine([(-sign, x)], sign * limits, relu=True))])
    excess = combine([(sign, x)], -sign * limits, relu=True)
    return excess + limits if sign > 0 else limits - excess
