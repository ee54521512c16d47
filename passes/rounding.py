"""Allowances that make float arithmetic rigorous.

A sum of n products, in any order, is off by at most about n unit roundoffs of the sum of their
magnitudes (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1). Every bound
subtracts such an allowance, so none relies on the direction of rounding.
"""

from dataclasses import replace

import numpy as np

from reluproof.ir.arrays import LEAST_MAGNITUDE, UNIT_ROUNDOFF, Array
from reluproof.ir.network import Layer, Network
from reluproof.ir.operators import Gather

# Underflow loses under 1e-300 of a value or of a coefficient. While no value is above
# LARGEST_VALUE, that is covered by LEAST_MARGIN, which every neuron and every proof allows for.
LEAST_MARGIN = 1e-200
LARGEST_VALUE = 1e80

# Roundings in one operator besides those of its sum: the bias, Gemm's alpha and beta, a division
# done as a product, and a normalisation folded into the weights.
_EXTRA_ROUNDINGS = 6


def allowance(terms: int) -> float:
    """Relative error of a float64 sum of `terms` products, with room for the steps around it."""
    return 4 * (terms + 16) * UNIT_ROUNDOFF


def magnitudes(lower: Array, upper: Array) -> Array:
    """How large values can be: zero only if they are, and infinite if too large to bound."""
    sizes = np.maximum(upper, -lower)
    sizes += LEAST_MAGNITUDE * (sizes > 0)
    return (
        sizes
        if sizes.max(initial=0) <= LARGEST_VALUE
        else np.where(sizes <= LARGEST_VALUE, sizes, np.inf)
    )


def network_allowance(network: Network) -> float:
    """Covers a backward pass, in which no sum has more terms than the network has values."""
    return allowance(network.input_size + sum(layer.size for layer in network.layers))


def _only_moves_values(layer: Layer) -> bool:
    operators = [term.operator for term in layer.terms]
    return (
        not layer.bias.any()
        and all(
            isinstance(op, Gather) and np.isin(op.weights, (-1, 0, 1)).all() for op in operators
        )
        and bool(np.all(sum(np.abs(op.weights) for op in operators) <= 1))
    )


def with_rounding(network: Network, dtype: str) -> Network:
    """Widen each layer of an unfused network by the worst error of running it in `dtype`.

    That covers any order of summation, fused multiply-adds and results flushed to zero. It does
    not cover overflow: callers must see that all magnitudes stay below the type's largest value.
    """
    kind = np.finfo(dtype)

    def widened(layer: Layer) -> Layer:
        if _only_moves_values(layer):
            return layer
        roundings = sum(term.operator.fan_in for term in layer.terms) + _EXTRA_ROUNDINGS
        error = float(np.expm1(roundings * float(kind.eps) / 2))
        return replace(
            layer,
            relative_error=layer.relative_error + error * (1 + layer.relative_error),
            absolute_error=(1 + error) * (layer.absolute_error + 2 * roundings * float(kind.tiny))
            + error * np.abs(layer.bias),
        )

    return replace(network, layers=tuple(map(widened, network.layers)))
