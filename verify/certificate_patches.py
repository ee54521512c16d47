"""Cuts a network into small ones, each with a few neighbouring neurons and all that they read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Dense
from reluproof.verify.linear_maps import as_matrix

_NEURONS_PER_PATCH = 96
_MOST_ENTRIES = 1 << 22  # in all the patches of one layer

Wiring = tuple[tuple[Term, ...], ...]


def patches(
    layers: Sequence[Layer], needed: Sequence[Array]
) -> Iterator[tuple[Sequence[Array | slice], Sequence[Layer]]]:
    """The values that each patch keeps, numbered as sources are, and the layers between them.

    `needed` marks the neurons to cover in the last layer, and below it all that can be nonzero.
    The new layers hold no errors: those stay with the caller.
    """
    found = _cut(tuple(layer.terms for layer in layers), tuple(map(len, needed)))
    if not found:
        yield [slice(None)] * len(needed), layers
    for read, wiring in found:
        inner = [marks[at].nonzero()[0] for marks, at in zip(needed, read, strict=True)]
        kept, small = [at[own] for at, own in zip(read, inner, strict=True)], []
        for index, (layer, blocks) in enumerate(zip(layers, wiring, strict=True), 1):
            terms = (Term(s, Dense(op.weights[inner[index]][:, inner[s]])) for s, op in blocks)
            small.append(Layer(tuple(terms), layer.bias[kept[index]], layer.relu))
        yield kept, small


@lru_cache(maxsize=16)
def _cut(wiring: Wiring, sizes: tuple[int, ...]) -> list[tuple[list[Array], Wiring]]:
    """Nothing if a layer is dense, or if the patches would be too large to keep."""
    if any(isinstance(operator, Dense) for terms in wiring for _, operator in terms):
        return []
    first, found, entries = as_matrix(wiring[-1][0].operator), [], 0
    order = np.argsort(np.append(first.indices, 0)[first.indptr[:-1]], kind="stable")
    for start in range(0, len(order), _NEURONS_PER_PATCH):
        read, rows = [np.zeros(0, int) for _ in sizes], {}
        read[-1] = order[start : start + _NEURONS_PER_PATCH]
        for index, terms in reversed(list(enumerate(wiring))):
            rows[index] = [(source, as_matrix(op)[read[index + 1]]) for source, op in terms]
            for source, matrix in rows[index]:
                read[source] = np.union1d(read[source], matrix.indices)
        entries += sum(m.shape[0] * len(read[s]) for own in rows.values() for s, m in own)
        if entries > _MOST_ENTRIES:
            return []
        blocks = (
            tuple(Term(s, Dense(matrix[:, read[s]].toarray())) for s, matrix in rows[index])
            for index in range(len(wiring))
        )
        found.append((read, tuple(blocks)))
    return found
