"""Merge layers that only scale, shift or move values into their neighbours."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from reluproof.ir.arrays import LEAST_MAGNITUDE, Array
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Conv, Dense, Gather, Operator, Sparse
from reluproof.passes.rounding import allowance


def fuse(network: Network) -> Network:
    """The same function in fewer layers, with the rounding of the new weights accounted for.

    Only merges in which each new weight is a single product are made. Then |W| is the product of
    the parts' magnitudes, and their relative errors simply compound.
    """
    layers: list[Layer | None] = list(network.layers)
    readers = Counter(term.source for layer in network.layers for term in layer.terms)
    for index, layer in enumerate(network.layers):
        for source, operator in layer.terms:
            inner = layers[source - 1] if source else None
            if inner is None or inner.relu or readers[source] > 1:
                continue
            if (merged := _merged(layer, Term(source, operator), inner)) is not None:
                layer, layers[source - 1] = merged, None
        layers[index] = layer
    number = np.cumsum([0, *(layer is not None for layer in layers)]).tolist()
    kept = [
        replace(layer, terms=tuple(Term(number[source], op) for source, op in layer.terms))
        for layer in layers
        if layer is not None
    ]
    return replace(network, layers=tuple(kept))


def _merged(outer: Layer, link: Term, inner: Layer) -> Layer | None:
    factors = [inner.bias, *(operator.weights for _, operator in (link, *inner.terms))]
    if not all(map(_is_moderate, factors)):
        return None
    terms = [term for term in outer.terms if term.source != link.source]
    for source, operator in inner.terms:
        if (product := _product(link.operator, operator)) is None:
            return None
        terms.append(Term(source, product))

    def through(vector: Array | float) -> Array:
        return link.operator.magnitude.apply(np.broadcast_to(vector, (1, inner.size)))[0]

    rounding = allowance(link.operator.fan_in)
    outer_error = outer.relative_error + rounding * (1 + outer.relative_error)
    return replace(
        outer,
        terms=tuple(terms),
        bias=outer.bias + link.operator.apply(inner.bias[None])[0],
        relative_error=outer_error + inner.relative_error * (1 + outer_error),
        absolute_error=outer.absolute_error
        + (1 + outer_error) * through(inner.absolute_error)
        + outer_error * through(np.abs(inner.bias))
        + rounding * np.abs(outer.bias),
    )


def _is_moderate(numbers: Any) -> bool:
    """Whether a product with another such number can neither underflow nor overflow."""
    sizes = np.abs(numbers if isinstance(numbers, np.ndarray) else numbers.data)
    return bool(((sizes == 0) | ((sizes > LEAST_MAGNITUDE) & (sizes < 1 / LEAST_MAGNITUDE))).all())


def _product(outer: Operator, inner: Operator) -> Operator | None:
    if isinstance(outer, Gather):
        scale, index = outer.weights, outer.index
        if isinstance(inner, Gather):
            return Gather(scale * inner.weights[index], inner.index[index], inner.inputs)
        if isinstance(inner, Dense) and len(index) <= inner.shape[0]:
            return Dense(scale[:, None] * inner.weights[index])
        if isinstance(inner, Sparse):
            return Sparse(inner.weights[index].multiply(scale[:, None]).tocsr())
        if isinstance(inner, Conv) and (factors := _by_channel(outer, len(inner.weights))).size:
            return replace(inner, weights=inner.weights * factors[:, None, None, None])
    elif isinstance(inner, Gather):
        if isinstance(outer, Dense) and len(np.unique(inner.index)) == inner.inputs == outer.fan_in:
            return Dense((outer.weights * inner.weights)[:, np.argsort(inner.index)])
        if isinstance(outer, Conv) and (factors := _by_channel(inner, outer.input_shape[0])).size:
            per_group = len(outer.weights) // outer.groups
            per_filter = np.repeat(factors.reshape(outer.groups, -1), per_group, axis=0)
            return replace(outer, weights=outer.weights * per_filter[:, :, None, None])
    return None


def _by_channel(operator: Gather, channels: int) -> Array:
    """The factor of each channel; empty unless the operator does nothing else."""
    if not operator.is_diagonal:
        return np.zeros(0)
    factors = operator.weights.reshape(channels, -1)
    return factors[:, 0] if (factors == factors[:, :1]).all() else np.zeros(0)
