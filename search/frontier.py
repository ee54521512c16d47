"""Open subproblems, as batches of parallel arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from reluproof.ir.arrays import Array

_BYTES_OUT_OF_ORDER = 1 << 27


@dataclass(eq=False)
class Nodes:
    """Subclasses add arrays with one row for each node."""

    number: Array  # in the search tree

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        names = vars(batches[0])
        return cls(**{name: np.concatenate([vars(b)[name] for b in batches]) for name in names})


N = TypeVar("N", bound=Nodes)


class Frontier(Generic[N]):
    """A stack. Depth first, it holds about one batch per level however long the search runs."""

    def __init__(self) -> None:
        self.batches: list[N] = []

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def push(self, nodes: N) -> None:
        """The last node is the first to come back."""
        if len(nodes):
            self.batches.append(nodes)

    def promote(self, badness: Callable[[N], float]) -> None:
        """Bring the least bad batch to the top, while memory allows leaving depth-first order."""
        held = sum(array.nbytes for nodes in self.batches for array in vars(nodes).values())
        if held < _BYTES_OUT_OF_ORDER:
            self.batches.sort(key=badness, reverse=True)

    def pop(self, count: int) -> N:
        taken = []
        while count and self.batches:
            top = self.batches.pop()
            if len(top) > count:
                self.batches.append(top[:-count])
                top = top[-count:]
            taken.append(top)
            count -= len(top)
        return taken[0].joined(taken)


def shares(nodes: N, jobs: int, least: int) -> list[N]:
    """A part of the batch for each thread, of at least `least` nodes."""
    parts = max(min(jobs, len(nodes) // least), 1)
    size = -(-len(nodes) // parts)
    return [nodes[start : start + size] for start in range(0, len(nodes), size)]
