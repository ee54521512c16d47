"""The data of a proof: multipliers and search trees, from which every bound can be recomputed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.query import Query


@dataclass(frozen=True, eq=False)
class Multipliers:
    """Lagrange multipliers for a batch of lower bounds, one per row of each array.

    Row k bounds `outputs[k] @ y` from below, with `neurons[k]` on the definitions of the unstable
    pre-activations z. The quadratic bound adds `curvature @ (z - z(anchor))**2` and pays for
    it with `convexifier @ (x - anchor)**2`. There x is the free inputs, then each ReLU's distance
    from its chord's slope for all but the last layer, each scaled to [-1, 1]; and `neurons` is
    what is added to the multipliers that those slopes give.
    """

    outputs: Array
    neurons: Array
    curvature: Array | None = None
    convexifier: Array | None = None
    anchor: Array | None = None

    def __len__(self) -> int:
        return len(self.outputs)

    def __getitem__(self, rows: Array | slice) -> Multipliers:
        parts = (getattr(self, part.name) for part in fields(self))
        return Multipliers(*(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]

    @staticmethod
    def joined(batches: Sequence[Multipliers]) -> Multipliers:
        """Batches of one kind, linear or quadratic, as one."""
        columns = ([getattr(batch, part.name) for batch in batches] for part in fields(Multipliers))
        return Multipliers(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Neurons:
    """The neurons that some multipliers belong to. Each is measured in units of its `scale`."""

    layer: Array
    position: Array
    scale: Array


@dataclass(frozen=True, eq=False)
class Lemmas:
    """Bounds on neurons of one layer. Row k is about `position[k]`, times `outputs[k, 0]`."""

    layer: int
    position: Array
    neurons: Neurons
    multipliers: Multipliers


@dataclass(frozen=True, eq=False)
class Leaves:
    node: Array
    multipliers: Multipliers  # `outputs` weighs the rows of all the region's cases


@dataclass(frozen=True, eq=False)
class ReluTree:
    """Node c is the root for case c. `parent[i]` splits on `neuron[i]` into `child[i]`, where it
    is inactive, and `child[i] + 1`."""

    neurons: Neurons
    parent: Array
    neuron: Array
    child: Array
    leaves: tuple[Leaves, ...]


@dataclass(frozen=True, eq=False)
class InputTree:
    """Node 0 is the region's box. Each of `bounded` is bounded, with its row of `weights` on the
    rows of the cases, once plainly and once with the lower slopes that are exact at its point of
    `guides`. `parent[i]` is then shrunk to `lower[i]` and `upper[i]`, and halved along
    `axis[i]` into `child[i]` and `child[i] + 1`. Any other node must be left with nothing."""

    bounded: Array
    weights: Array
    guides: Array
    parent: Array
    lower: Array
    upper: Array
    axis: Array
    child: Array


@dataclass(frozen=True, eq=False)
class Round:
    """The bounds of all layers are computed again, inside the last ones and with these lemmas."""

    lemmas: tuple[Lemmas, ...]


# The steps that follow the plain bounds on one region. Each may refute some of its cases.
Proof = tuple[Round | ReluTree | InputTree, ...]


@dataclass(frozen=True, eq=False)
class Certificate:
    """No case of `query` has a point, on the network with this digest."""

    network: str
    arithmetic: str  # "real", or the float type whose rounding is covered
    query: Query
    proofs: tuple[Proof, ...]  # one for each region of the query
