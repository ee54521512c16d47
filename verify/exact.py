"""A forward pass with no rounding at all, for what `verify.enclosure` cannot tell.

Every value is an integer times a power of two. A radius arises only from the declared error of an
inexact layer, so a tie that such a layer can affect is never accepted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reluproof.ir.arrays import Array
from reluproof.ir.network import Layer
from reluproof.ir.operators import Operator, Sparse
from reluproof.verify.linear_maps import forward, products_per_output


@dataclass(frozen=True, eq=False)
class Dyadic:
    """The vector `integers * 2**exponent`, with Python's unbounded integers."""

    integers: Array
    exponent: int

    @classmethod
    def of(cls, values: ArrayLike) -> Dyadic:
        fractions, exponents = np.frexp(np.atleast_1d(np.asarray(values, np.float64)))
        least = int(exponents.min(initial=0))
        mantissas = np.ldexp(fractions, 53).astype(np.int64).astype(object)
        return cls(mantissas << (exponents - least).astype(object), least - 53)

    def __add__(self, other: Dyadic) -> Dyadic:
        least = min(self.exponent, other.exponent)
        first, second = (part.integers << (part.exponent - least) for part in (self, other))
        return Dyadic(first + second, least)

    def __sub__(self, other: Dyadic) -> Dyadic:
        return self + Dyadic(-other.integers, other.exponent)

    def __mul__(self, other: Dyadic) -> Dyadic:
        return Dyadic(self.integers * other.integers, self.exponent + other.exponent)

    def __abs__(self) -> Dyadic:
        return Dyadic(abs(self.integers), self.exponent)

    def half_of_relu(self) -> Dyadic:
        return Dyadic(np.maximum(self.integers, 0), self.exponent - 1)

    def fractions(self) -> Array:
        return self.integers * Fraction(2) ** self.exponent


class Exact(NamedTuple):
    middle: Dyadic
    radius: Dyadic

    @classmethod
    def of(cls, point: Array) -> Exact:
        return cls(Dyadic.of(point), Dyadic.of(np.zeros(len(point))))

    def ends(self) -> tuple[Array, Array]:
        """Arrays of `Fraction`."""
        return (self.middle - self.radius).fractions(), (self.middle + self.radius).fractions()


def evaluate_layer(layer: Layer, values: Sequence[Exact]) -> Exact:
    middle = Dyadic.of(layer.bias)
    radius = Dyadic.of(np.broadcast_to(layer.absolute_error, layer.bias.shape))
    for source, operator in layer.terms:
        center, spread = values[source]
        if layer.relative_error:
            spread += Dyadic.of(layer.relative_error) * (abs(center) + spread)
        for part in _products(operator, center, absolute=False):
            middle += part
        for part in _products(operator, spread, absolute=True):
            radius += part
    if layer.relu:
        lower, upper = (middle - radius).half_of_relu(), (middle + radius).half_of_relu()
        return Exact(upper + lower, upper - lower)
    return Exact(middle, radius)


def _products(operator: Operator, vector: Dyadic, absolute: bool) -> Iterator[Dyadic]:
    """Parts that add up to the operator applied to the vector.

    Both are cut into digits so short that float64 multiplies and sums them without rounding,
    which leaves the long sums to BLAS.
    """
    if not np.count_nonzero(vector.integers):
        return
    bits = (53 - products_per_output(operator).bit_length()) // 2
    digits, exponent = _vector_digits(vector, bits)
    sums: dict[int, Array] = {}  # a float64 has too few digits for these to overflow int64
    for place, slice_of_weights in _weight_digits(operator, bits):
        products = forward(slice_of_weights, digits, absolute).astype(np.int64)
        for position, row in enumerate(products, place):
            sums[position] = sums.get(position, 0) + row
    if sums:
        least = min(sums)
        total = sum(row.astype(object) << (bits * (at - least)) for at, row in sums.items())
        yield Dyadic(np.asarray(total), exponent + bits * least)


def _vector_digits(vector: Dyadic, bits: int) -> tuple[Array, int]:
    """Signed digits in base 2**bits, the lowest first, and the exponent of the lowest."""
    sizes: Array = np.abs(vector.integers)
    used = int(np.bitwise_or.reduce(sizes))
    unused = (used & -used).bit_length() - 1
    shifts = range(unused, used.bit_length(), bits)
    digits = np.array([(sizes >> shift) & (2**bits - 1) for shift in shifts], np.float64)
    return np.where(vector.integers < 0, -digits, digits), vector.exponent + unused


def _weight_digits(operator: Operator, bits: int) -> Iterator[tuple[int, Operator]]:
    """Operators with whole weights of the original signs; each counts 2**(bits * place)."""
    weights = operator.weights
    rest = weights.data if isinstance(operator, Sparse) else weights
    while largest := abs(rest).max(initial=0):
        place = (int(np.frexp(largest)[1]) - 1) // bits
        digits = np.trunc(np.ldexp(rest, -bits * place))
        rest = rest - np.ldexp(digits, bits * place)
        if isinstance(operator, Sparse):
            digits = type(weights)((digits, weights.indices, weights.indptr), weights.shape)
        yield place, replace(operator, weights=digits)
