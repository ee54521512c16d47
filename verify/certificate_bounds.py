"""The checker's own bounds on a network. Every one is rigorous for any multipliers it is given.

Let z = W v + b be a layer before its ReLU. For any multipliers lam, adding lam * (W v + b - z) to
an objective changes nothing, and splits it into a linear term in the input and one term per
neuron, nu * relu(z) - lam * z, where nu collects what the later layers put on that output. The
sum of the minima of those terms is a lower bound. Multipliers that a certificate does not give
are those of plain backward linear bounds.

Rounding. With N values in the network no sum has over N terms, so it is off by at most N unit
roundoffs of its terms' magnitudes. Each |lam| (|W| |v| + |b|) enters three such sums: in nu, as
nu * v and as lam * z. Every neuron's `error` holds four times that, and each bound subtracts it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import LEAST_MAGNITUDE, UNIT_ROUNDOFF, Array
from reluproof.ir.network import Layer
from reluproof.ir.operators import Gather
from reluproof.verify.certificate_patches import patches
from reluproof.verify.linear_maps import as_matrix, backward, forward, products_per_output

# Underflow loses under 1e-300 of a value or a coefficient, and no value is above _LARGEST.
MARGIN, _LARGEST = 1e-200, 1e80
ROWS_AT_ONCE = 128
_SLOPE_TIE, _TINY = 1.000123, np.finfo(float).tiny


class Given(NamedTuple):
    """Multipliers `lam + slope * nu` for distinct neurons of one layer.

    Each neuron's term also gets q * (z - z0)**2 - tilt * r, where r is relu(z) - slope * z. With
    `reads`, the term nu * r is left out instead, and nu is stored there.
    """

    positions: Array
    lam: Array | float = 0.0  # (bounds, neurons)
    slope: Array | float = 0.0
    q: Array | float = 0.0
    z0: Array | float = 0.0
    tilt: Array | float = 0.0
    reads: Array | None = None


def rounding(terms: int) -> float:
    return 4 * (terms + 16) * UNIT_ROUNDOFF


def in_float_type(layer: Layer, dtype: str) -> Layer:
    """Allow for the worst error of running a layer in `dtype`, in any order of summation."""
    operators, kind = [operator for _, operator in layer.terms], np.finfo(dtype)
    copies = all(isinstance(o, Gather) and np.isin(o.weights, (-1, 0, 1)).all() for o in operators)
    if copies and not layer.bias.any() and np.all(sum(abs(o.weights) for o in operators) <= 1):
        return layer
    steps = 6 + sum(map(products_per_output, operators))  # 6: the bias, and folded constants
    share = float(np.expm1(steps * float(kind.eps) / 2))
    relative = layer.relative_error + share * (1 + layer.relative_error)
    flushed = layer.absolute_error + 2 * steps * float(kind.tiny)
    absolute = (1 + share) * flushed + share * abs(layer.bias)
    return Layer(layer.terms, layer.bias, layer.relu, relative, absolute)


@dataclass(eq=False)
class Bounds:
    """For a batch of boxes: `ranges[0]` is the boxes, and `ranges[i + 1]` holds the z of layer i.

    Each range is an array (2, boxes, values) of lower and upper ends.
    """

    layers: Sequence[Layer]
    ranges: list[Array]
    errors: list[Array] = field(default_factory=list)  # (boxes, neurons) for each layer
    rising: Sequence[Array] = ()  # if given, the unstable ReLUs whose lower slope is 1, not 0
    largest: float = 0.0  # of any sum of magnitudes inside a layer

    def extend(self, known: Array | None) -> None:
        """Enclose the next layer by intervals, then by linear bounds where a ReLU is unstable."""
        index, count = len(self.errors), self.ranges[0].shape[1]
        layer = self.layers[index]
        middle, (spread, size) = layer.bias + np.zeros((count, 1)), np.zeros((2, count, layer.size))
        for source, operator in layer.terms:
            floor = 0 if source and self.layers[source - 1].relu else -np.inf
            low, high = np.maximum(self.ranges[source], floor)
            middle = middle + forward(operator, (low + high) / 2)
            spread += forward(operator, (high - low) / 2, absolute=True)
            most = np.maximum(high, -low)
            if not (most <= _LARGEST).all():
                raise OverflowError("values are too large to bound in float64")
            size += forward(operator, most + LEAST_MAGNITUDE * (most > 0), absolute=True)
        unit = rounding(self.ranges[0].shape[2] + sum(other.size for other in self.layers))
        error = (layer.relative_error + unit * (1 + layer.relative_error)) * size
        error += unit * abs(layer.bias) + layer.absolute_error * (1 + unit)
        error += MARGIN * (error > 0)
        sides = np.stack([middle - (spread + error), -middle - (spread + error)])  # of z and of -z
        if not np.isfinite(sides).all():
            raise OverflowError("a bound overflows float64")
        if index < len(self.layers) - 1:
            self.largest = max(self.largest, (size + abs(layer.bias) + error).max(initial=0))
        if known is not None:
            sides = np.maximum(sides, [known[0], -known[1]])
        self.errors.append(error)
        if layer.relu and any(source for source, _ in layer.terms):
            live = [np.ones(self.ranges[0].shape[2], bool)]
            for below, ends in zip(self.layers, self.ranges[1:], strict=False):
                live.append((ends[1] > 0).any(0) | (not below.relu))
            unstable = np.asarray((sides < 0).all(0).any(0))
            for kept, layers in patches(self.layers[: index + 1], [*live, unstable]):
                ranges = [ends[:, :, at] for ends, at in zip(self.ranges, kept, strict=False)]
                errors = [own[:, at] for own, at in zip(self.errors, kept[1:], strict=True)]
                part = Bounds(layers, ranges, errors)
                sides[:, :, kept[-1]] = part._tightened(sides[:, :, kept[-1]])
        self.ranges.append(np.stack([sides[0], -sides[1]]))

    def _tightened(self, sides: Array) -> Array:
        """Bound each unstable neuron of the last layer on the side nearer to zero, then on the
        other if it is still unstable."""
        box, neuron = np.nonzero((sides < 0).all(0))
        side = (sides[1, box, neuron] > sides[0, box, neuron]).astype(int)
        for _ in range(2):
            least = self.neuron_minima(neuron, 1.0 - 2 * side, box)
            sides[side, box, neuron] = np.fmax(sides[side, box, neuron], least)
            box, neuron, side = (a[least < 0] for a in (box, neuron, 1 - side))
        return sides

    def neuron_minima(self, neurons: Array, signs: Array, box: Array) -> Array:
        """Linear lower bounds on `signs * z` in the last layer."""
        least = np.empty(len(neurons))
        for start in range(0, len(neurons), ROWS_AT_ONCE):
            at = slice(start, start + ROWS_AT_ONCE)
            forms = self.neuron_forms(len(self.layers) - 1, neurons[at], signs[at], box[at], {})
            least[at] = self.minimum(*forms, box[at])
        return least

    def neuron_forms(
        self, index: int, neurons: Array, signs: Array, box: Array, given: Mapping[int, Given]
    ) -> tuple[Array, Array]:
        """Slopes and constants of affine functions of the input that lie below `signs * z`."""
        layer, pending = self.layers[index], dict[int, Array]()
        for source, operator in layer.terms:
            rows = as_matrix(operator)[neurons]
            rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
            _add(pending, source, rows * signs[:, None])
        constants = signs * layer.bias[neurons] - abs(signs) * self.errors[index][box, neurons]
        return self.forms(pending, constants, box, given, index)

    def forms(
        self,
        pending: dict[int, Array],
        constants: Array,
        box: Array,
        given: Mapping[int, Given],
        top: int,
    ) -> tuple[Array, Array]:
        """Move rows of coefficients on the values up to `top` down to the input."""
        for index in reversed(range(top)):
            layer, listed = self.layers[index], given.get(index)
            if (nu := pending.pop(index + 1, None)) is None and listed is None:
                continue
            lam = nu = np.zeros((len(box), layer.size)) if nu is None else nu
            if layer.relu:
                lam, terms = self._through_relus(index, nu, box, listed)
                constants = constants + terms
            constants = constants + lam @ layer.bias - _dots(abs(lam), self.errors[index], box)
            for source, operator in layer.terms:
                _add(pending, source, backward(operator, lam))
        return pending.get(0, np.zeros((len(box), self.ranges[0].shape[2]))), constants

    def _through_relus(
        self, index: int, nu: Array, box: Array, listed: Given | None
    ) -> tuple[Array, Array]:
        """A layer's multipliers, and the sum of the minima of its terms."""
        ranges = self.ranges[index + 1]
        own = box if ranges.shape[1] > 1 else slice(None)
        # A ReLU that is active in every box, or inactive in every box, has the term zero.
        active = (ranges[0] > 0).all(0)
        bent = (ranges[1] > 0).any(0) & ~active
        lam, total = nu * active, np.zeros(len(box))
        if listed:
            at = listed.positions
            bent[at], lam[:, at] = False, listed.lam + listed.slope * nu[:, at]
            if listed.reads is None:
                ends = ranges[:, :, at][:, own]
                total = _listed_terms(nu[:, at], lam[:, at], listed, *ends).sum(1)
            else:
                listed.reads[:] = nu[:, at]
        nu, (lower, upper) = nu[:, bent], ranges[:, :, bent][:, own]
        low, high = np.minimum(lower, 0), np.maximum(upper, 0)
        chord, floor = high / np.maximum(high - low, _TINY), high > -_SLOPE_TIE * low
        if self.rising:
            floor = np.where((low < 0) & (high > 0), self.rising[index][:, bent][box], floor)
        lam[:, bent] = chosen = nu * np.where(nu > 0, floor, chord)
        # Whatever the slope, a term is linear on each side of the kink, where it is zero.
        return lam, total + np.minimum(np.minimum(-chosen * low, (nu - chosen) * high), 0).sum(1)

    def minimum(self, slopes: Array, constants: Array, box: Array) -> Array:
        (low, high), rising = self.ranges[0], np.maximum(slopes, 0)
        return finite(constants + _dots(rising, low, box) + _dots(slopes - rising, high, box))


def _dots(rows: Array, vectors: Array, box: Array) -> Array:
    """Each row times the vector of its box."""
    return rows @ vectors[0] if len(vectors) == 1 else np.einsum("ij,ij->i", rows, vectors[box])


def finite(bounds: Array) -> Array:
    return np.where(np.isfinite(bounds), bounds, -np.inf)


def _add(pending: dict[int, Array], source: int, coefficients: Array) -> None:
    pending[source] = pending[source] + coefficients if source in pending else coefficients


def _listed_terms(nu: Array, lam: Array, listed: Given, lower: Array, upper: Array) -> Array:
    """The least of each neuron's term, for z from `lower` to `upper`."""
    nu, lam, q, z0 = nu - listed.tilt, lam - listed.tilt * listed.slope, listed.q, listed.z0

    def piece(slope: Array, start: Array, stop: Array) -> Array:
        # A convex function lies above its tangent, wherever the tangent is taken.
        z = np.clip(np.where(np.greater(q, 0), z0 - slope / (2 * q), start), start, stop)
        tangent = slope + 2 * q * (z - z0)
        drop = np.minimum(tangent * (start - z), tangent * (stop - z))
        return slope * z + q * (z - z0) ** 2 + drop

    kink = np.clip(0, lower, upper)
    inactive = np.where(lower <= 0, piece(-lam, lower, kink), np.inf)
    return np.minimum(inactive, np.where(upper >= 0, piece(nu - lam, kink, upper), np.inf))
