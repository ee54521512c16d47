"""A choice between two values by a comparison, where that is a ReLU in disguise."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from reluproof.frontends.builder.activations import maximum, minimum
from reluproof.frontends.builder.signal import ROUNDED, Operand, Signal, combine, stacked
from reluproof.ir.arrays import Array
from reluproof.ir.errors import UnsupportedError


@dataclass(frozen=True, eq=False)
class Condition:
    """Where `larger` exceeds `smaller`. Ties do not matter, as only continuous choices are made."""

    larger: Operand
    smaller: Operand

    def __invert__(self) -> Condition:
        return Condition(self.smaller, self.larger)


def choose(condition: Condition, chosen: Operand, otherwise: Operand) -> Signal:
    """`chosen` where the condition holds, else `otherwise`. The two must meet where it changes."""
    operands = stacked([condition.larger, condition.smaller, chosen, otherwise])
    larger, smaller, chosen, otherwise = (operands[..., index] for index in range(4))
    for pair, extreme in ((larger, smaller), maximum), ((smaller, larger), minimum):
        if np.array_equal([chosen.cells, otherwise.cells], [part.cells for part in pair]):
            return extreme(larger, smaller)
    if not isinstance(condition.smaller, Signal):
        return _kink(larger, smaller, chosen, otherwise)
    if not isinstance(condition.larger, Signal):
        return _kink(smaller, larger, otherwise, chosen)
    raise _may_jump()


def _kink(x: Signal, level: Signal, above: Signal, below: Signal) -> Signal:
    """below + (change of slope) * relu(x - level), for two lines in x that meet at the level."""
    (_, at), upper, lower = (_line(part, x) for part in (level, above, below))
    for row in np.unique(np.stack([at, *upper, *lower], axis=-1).reshape(-1, 5), axis=0):
        point, slope, offset, other_slope, other_offset = map(Fraction, row)
        if slope * point + offset != other_slope * point + other_offset:
            raise _may_jump()
    excess = combine([(1.0, x)], -at, relu=True)
    if not lower[0].any():
        return excess * upper[0] + lower[1]
    return combine([(lower[0], x), (upper[0] - lower[0], excess)], lower[1], relative_error=ROUNDED)


def _line(y: Signal, x: Signal) -> tuple[Array, Array]:
    if (line := y.builder.line_through(y.cells, x.cells)) is None:
        raise _may_jump()
    return line


def _may_jump() -> UnsupportedError:
    return UnsupportedError(
        "its result may jump where the comparison changes; write it with ReLU, min, max or clip"
    )
