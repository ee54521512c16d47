"""A forward pass in float64 that encloses the real values: a midpoint and a radius for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.network import Layer
from reluproof.verify.linear_maps import forward, products_per_output

# Far more than underflow can lose, yet large enough that its products are not slow subnormals.
TINY = 2.0**-500


def rounding_error(operations: int) -> float:
    """Twice the relative error of that many float64 operations, in any order."""
    return 2 * operations * UNIT_ROUNDOFF


class Enclosure(NamedTuple):
    """The real values lie within `radius` of `middle`, which is NaN after an overflow."""

    middle: Array
    radius: Array

    @classmethod
    def of(cls, point: Array) -> "Enclosure":
        return cls(point, np.zeros(len(point)))

    def ends(self) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            lower, upper = self.middle - self.radius, self.middle + self.radius
            return np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf)


@np.errstate(all="ignore")
def enclose_layer(layer: Layer, values: Sequence[Enclosure]) -> Enclosure:
    """The layer's output, from enclosures of the values that its terms read."""
    rounding = rounding_error(8 + sum(products_per_output(op) + 1 for _, op in layer.terms))
    middle = layer.bias
    radius = rounding * abs(layer.bias) + layer.absolute_error + TINY
    for source, operator in layer.terms:
        center, spread = values[source]
        spread = spread + (rounding + layer.relative_error) * (abs(center) + spread) + TINY
        middle = middle + forward(operator, center[None])[0]
        radius = radius + forward(operator, spread[None], absolute=True)[0]
    radius = radius * (1 + rounding)  # the radius was itself rounded
    middle = np.where(np.isfinite(middle), middle, np.nan)
    if layer.relu:
        return Enclosure(np.maximum(middle, 0), np.where(radius < -middle, 0, radius))
    return Enclosure(middle, radius)
