"""The real-arithmetic value of a network at a point, to whatever precision a question needs."""

import math
import sys
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.network import Layer
from reluproof.verify.enclosure import Enclosure, enclose_layer
from reluproof.verify.exact import Exact, evaluate_layer
from reluproof.verify.tolerances import arrays_are_close

# Takes lower and upper ends, as floats or as fractions; None means that they leave it open.
Test = Callable[[Array, Array], bool | None]


class Evaluation:
    """`output` is the float64 output, corrected if a test needed the exact pass."""

    def __init__(self, layers: tuple[Layer, ...], point: Array) -> None:
        self._layers, self.point = layers, point
        values = [Enclosure.of(point)]
        for layer in layers:
            values.append(enclose_layer(layer, values))
        self._enclosure = values[-1]
        self.output = values[-1].middle
        self._is_finite = bool(np.isfinite(self.output).all() and np.isfinite(point).all())
        self._exact: Exact | None = None

    def measure(self, least: Callable[[Array, Array], Fraction]) -> float:
        """A quantity of the output, to within the tolerances however much cancels.

        `least` gives its least value between lower and upper ends, so swapped ends give its most.
        """
        if not self._is_finite:
            return math.nan
        ends = self._enclosure.ends()
        is_sharp = np.isfinite(ends).all() and arrays_are_close(
            _rounded(least(*ends)), _rounded(least(*ends[::-1]))
        )
        middle = self.output if is_sharp else self._evaluate_exactly().middle.fractions()
        return _rounded(least(middle, middle))

    def proves(self, test: Test, head: Layer | None = None) -> bool:
        """Whether `test` surely holds of the output, or of a `head` on (input, output)."""
        if not self._is_finite:
            return False
        rounded = self._enclosure
        if head is not None:
            rounded = enclose_layer(head, [Enclosure.of(self.point), rounded])
        ends = rounded.ends()
        if np.isfinite(ends).all() and (verdict := test(*ends)) is not None:
            return verdict
        exact = self._evaluate_exactly()
        if head is not None:
            exact = evaluate_layer(head, [Exact.of(self.point), exact])
        return bool(test(*exact.ends()))

    def _evaluate_exactly(self) -> Exact:
        if self._exact is None:
            values = [Exact.of(self.point)]
            for layer in self._layers:
                values.append(evaluate_layer(layer, values))
            self._exact = values[-1]
            middle = self._exact.middle.fractions()
            if (abs(middle) <= sys.float_info.max).all():
                self.output = middle.astype(np.float64)
        return self._exact


def _rounded(value: Fraction) -> float:
    return float(value) if abs(value) <= sys.float_info.max else math.inf * (1 if value > 0 else -1)
