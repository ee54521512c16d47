"""Backward walks from some neurons to the input, through only the values that they read.

A convolution's neuron sees a small patch. Neurons that see the same patch share a cone: small
dense blocks of the layers below, so the walk is a few matrix products of the patch's size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.network import Network, Term
from reluproof.ir.operators import Conv, Dense, Operator, Sparse
from reluproof.passes.boxes import EVERY, Columns

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROWS_PER_CONE = 128  # fewer do not repay the building of the blocks
_BLOCK_ENTRIES = 1 << 23  # the largest dense block

# Takes a layer, the neurons of it in the cone and coefficients on their outputs, which it may
# overwrite. Returns coefficients on their pre-activations.
Through = Callable[[int, Columns, Array], Array]

_locations: WeakKeyDictionary[Network, list[Array | None]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Cone:
    """What some neurons of the layer `top` read. Values are numbered as `Term.source` is."""

    top: int
    kept: dict[int, Columns]
    terms: dict[int, Sequence[Term]]  # by layer, between the kept neurons
    sizes: dict[int, int]

    @classmethod
    def whole(cls, network: Network, top: int) -> Cone:
        layers = network.layers[: top + 1]
        sizes = dict(enumerate([network.input_size, *(layer.size for layer in layers)]))
        terms: dict[int, Sequence[Term]] = {i: layer.terms for i, layer in enumerate(layers)}
        return cls(top, dict.fromkeys(sizes, EVERY), terms, sizes)

    @property
    def width(self) -> int:
        return max(size for value, size in self.sizes.items() if value <= self.top)

    def rows_of(self, neurons: Array) -> dict[int, Array]:
        """The coefficients with which `neurons` read each value."""
        kept = self.kept[self.top + 1]
        rows = neurons if isinstance(kept, slice) else np.searchsorted(kept, neurons)
        pending: dict[int, Array] = {}
        for source, operator in self.terms[self.top]:
            dense = isinstance(operator, Dense)
            _add(
                pending, source, operator.weights[rows] if dense else operator.rows(rows).toarray()
            )
        return pending

    def pull_back(self, pending: dict[int, Array], count: int, through: Through) -> Array:
        """Move `count` rows of coefficients, given by value, down to the kept inputs."""
        for layer in range(self.top, -1, -1):
            if layer + 1 in pending:
                coefficients = through(layer, self.kept[layer + 1], pending.pop(layer + 1))
                for source, operator in self.terms[layer]:
                    _add(pending, source, operator.apply_transposed(coefficients))
        return pending[0] if 0 in pending else np.zeros((count, self.sizes[0]))


def _add(pending: dict[int, Array], source: int, coefficients: Array) -> None:
    pending[source] = pending[source] + coefficients if source in pending else coefficients


def cones(
    network: Network, top: int, neurons: Array, live: Sequence[Array]
) -> Iterator[tuple[Cone, Array]]:
    """Group `neurons` of layer `top`, which may repeat. Yields cones with indexes into `neurons`.

    `live` marks, for each earlier layer, the outputs that can be other than zero.
    """
    location = _locations_of(network)[top]
    if not len(neurons):
        return
    if location is None:
        yield live_channels(network, top, len(neurons), live), np.arange(len(neurons))
        return
    order = np.argsort(location[neurons], kind="stable")
    edges = np.append(np.flatnonzero(np.diff(location[neurons[order]])) + 1, len(order))
    start = 0
    while start < len(order):
        stop = edges[min(int(np.searchsorted(edges, start + _ROWS_PER_CONE)), len(edges) - 1)]
        group = order[start:stop]
        cone = _cone(network, top, np.unique(neurons[group]), live)
        if cone is None:
            yield live_channels(network, top, len(order) - start, live), order[start:]
            return
        yield cone, group
        start = stop


def live_channels(network: Network, top: int, rows: int, live: Sequence[Array]) -> Cone:
    """The whole cone, less the channels that are zero throughout, if `rows` repay the cutting."""
    cone = Cone.whole(network, top)
    links = [(source, index + 1, op) for index, terms in cone.terms.items() for source, op in terms]
    if rows < _ROWS_PER_CONE or not any(isinstance(op, Conv) for _, _, op in links):
        return cone
    # For each value that can be cut, the sizes of a channel as the convolutions on it see them.
    planes: dict[int, set[int]] = {value: set() for value in range(1, top + 1)}
    for source, target, op in links:
        if isinstance(op, Conv) and op.groups == 1:
            planes.get(source, set()).add(op.shape[1] // op.input_shape[0])
            planes.get(target, set()).add(op.shape[0] // len(op.weights))
        elif not isinstance(op, Dense):
            planes.pop(source, None)
            planes.pop(target, None)
    masks = {value: np.ones(size, bool) for value, size in cone.sizes.items()}
    for value, found in planes.items():
        if len(found) == 1 and live[value - 1].any():
            (plane,) = found
            masks[value] = live[value - 1].reshape(-1, plane).any(1).repeat(plane)
    terms: dict[int, Sequence[Term]] = {
        index: [Term(source, _cut(op, masks[index + 1], masks[source])) for source, op in terms]
        for index, terms in cone.terms.items()
    }
    kept = {value: EVERY if mask.all() else np.flatnonzero(mask) for value, mask in masks.items()}
    return Cone(top, kept, terms, {value: int(mask.sum()) for value, mask in masks.items()})


def _cut(operator: Operator, outputs: Array, inputs: Array) -> Operator:
    if outputs.all() and inputs.all():
        return operator
    if not isinstance(operator, Conv):
        return Dense(operator.weights[np.ix_(outputs, inputs)])
    channels, height, width = operator.input_shape
    written, read = outputs.reshape(len(operator.weights), -1), inputs.reshape(channels, -1)
    weights = operator.weights[np.ix_(written[:, 0], read[:, 0])]
    return replace(operator, weights=weights, input_shape=(weights.shape[1], height, width))


def _cone(network: Network, top: int, neurons: Array, live: Sequence[Array]) -> Cone | None:
    """None if the cone is so wide that the layers' own operators are cheaper."""
    sizes = Cone.whole(network, top).sizes
    read = {value: np.zeros(size, bool) for value, size in sizes.items()}
    read[top + 1][neurons] = True
    kept: dict[int, Array] = {}
    rows = {}
    for index in range(top, -1, -1):
        wanted = read[index + 1] if index == top else read[index + 1] & live[index]
        kept[index + 1] = np.flatnonzero(wanted)
        terms = network.layers[index].terms if wanted.any() else ()
        if any(len(kept[index + 1]) * op.fan_in > _BLOCK_ENTRIES for _, op in terms):
            return None
        rows[index] = [(source, operator.rows(kept[index + 1])) for source, operator in terms]
        for source, matrix in rows[index]:
            read[source][matrix.indices] = True
    kept[0] = np.flatnonzero(read[0])

    blocks: dict[int, Sequence[Term]] = {
        index: [Term(source, _block(matrix, kept[source])) for source, matrix in matrices]
        for index, matrices in rows.items()
    }
    return Cone(top, dict(kept), blocks, {value: len(k) for value, k in kept.items()})


def _block(matrix: csr_array, columns: Array) -> Operator:
    """Some columns of a matrix, dense unless few entries are stored."""
    part = matrix[:, columns]
    size = part.shape[0] * part.shape[1]
    return Dense(part.toarray()) if size <= min(30 * part.nnz, _BLOCK_ENTRIES) else Sparse(part)


def _locations_of(network: Network) -> list[Array | None]:
    """For each layer, a number that neurons with one patch share; None if they see everything."""
    if network not in _locations:
        found: list[Array | None] = [np.arange(network.input_size, dtype=float)]
        convolved = [False]
        for layer in network.layers:
            convolved.append(any(convolved[s] or isinstance(op, Conv) for s, op in layer.terms))
            found.append(_mean_location(layer.terms, found))
        _locations[network] = [
            place.round(3) if local and place is not None else None
            for place, local in zip(found[1:], convolved[1:], strict=True)
        ]
    return _locations[network]


def _mean_location(terms: Sequence[Term], found: list[Array | None]) -> Array | None:
    totals = []
    for source, operator in terms:
        location = found[source]
        if location is None or isinstance(operator, Dense):
            return None
        reads = np.ones_like(operator.weights) if isinstance(operator, Conv) else operator.weights
        pattern = replace(operator, weights=(reads != 0).astype(float))
        totals.append(pattern.apply(np.stack([location, np.ones_like(location)])))
    if not totals:
        return None
    total, count = np.sum(totals, axis=0)
    return total / np.maximum(count, 1)
