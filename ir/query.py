"""The one question that the verifier answers: is there a point in any of these cases?"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.network import Network


@dataclass(frozen=True, eq=False)
class Constraints:
    """Rows `on_input @ x + on_output @ y <= limit` that hold together; `<` where `strict`.

    A part that is None is zero. `relative_error` covers numbers that were rounded to float64.
    """

    limit: Array  # (rows,)
    on_output: Array | None = None  # (rows, outputs)
    on_input: Array | None = None  # (rows, inputs)
    strict: Array | None = None  # (rows,) of bool
    relative_error: float = 0.0

    def __len__(self) -> int:
        return len(self.limit)


@dataclass(frozen=True, eq=False)
class Distance:
    """The norm of (x - center) / scale, of order 1, 2 or infinity, on flat vectors."""

    center: Array
    order: float
    scale: Array | float = 1.0

    def __call__(self, points: Array) -> Array:
        return np.linalg.norm((points - self.center) / self.scale, self.order, axis=-1)


@dataclass(frozen=True, eq=False)
class Ball:
    """The points within `radius` under a distance of order 1 or 2."""

    distance: Distance
    radius: float


@dataclass(frozen=True, eq=False)
class Region:
    """A set of network inputs, given by flat parameters.

    The parameters lie in the box, which may be infinite or empty, and in every ball. The input is
    `generator(parameters)`, or the parameters themselves. `constraints` reads the parameters as
    its x and the generated input as its y. The region must contain the set that the user means:
    round its box outward.
    """

    lower: Array
    upper: Array
    balls: tuple[Ball, ...] = ()
    generator: Network | None = None
    constraints: Constraints | None = None

    @property
    def is_box(self) -> bool:
        return not self.balls and self.generator is None and self.constraints is None

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())


@dataclass(frozen=True, eq=False)
class Case:
    region: Region
    constraints: Constraints  # over the network's input and output


@dataclass(frozen=True, eq=False)
class Query:
    """A disjunction of cases. Cases that hold the same `Region` object share their bounds."""

    cases: tuple[Case, ...]

    def by_region(self) -> dict[Region, list[Constraints]]:
        groups: dict[Region, list[Constraints]] = {}
        for case in self.cases:
            groups.setdefault(case.region, []).append(case.constraints)
        return groups
