"""Where attacks on a problem start, and how long they run. Each plan returns likely witnesses."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.passes.boxes import Boxes
from reluproof.search.attack import Attack, products
from reluproof.search.problem import Problem, worst_rows
from reluproof.search.relaxation import Relaxation

_PRODUCTS_PER_STEP = 2e7  # of a wide attack
_ROUNDINGS, _ROUNDING_SHARE = 8, 0.3
_SAMPLES_PER_WALK = 32  # with few inputs, drawing points is the better use of time
_SAMPLED_VALUES = 1 << 21  # a wide elementwise layer has few products, but is not cheap


@dataclass(eq=False)
class AttackPlans:
    problem: Problem
    deadline: Deadline
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def from_corners(self, relaxation: Relaxation) -> Array:
        """A few steps from the corners that minimise the linear bounds."""
        if self.problem.region.constraints:
            return self._vertices()
        members = self.problem.members[relaxation.hardest(4)]
        return self._walk(
            self.problem.boxes.minimiser(members @ relaxation.slopes), members, 6, 1.0
        )

    def from_anywhere(self, relaxation: Relaxation, sample: bool) -> Array:
        """Many long walks from random points; if `sample`, from the best of many more."""
        problem, members = self.problem, self.problem.members[relaxation.open]
        count = int(np.clip(_PRODUCTS_PER_STEP // max(products(problem.network), 1), 8, 128))
        if not sample:
            members = problem.members[np.resize(relaxation.hardest(count), count)]
            return self._walk(self._random_points(count), members, 30, 0.6)
        neurons = sum(layer.size for layer in problem.network.layers)
        count = min(count, max(_SAMPLED_VALUES // (_SAMPLES_PER_WALK * neurons), 8))
        points = self._random_points(count * _SAMPLES_PER_WALK)
        excess = worst_rows(
            Attack(problem.network, problem.boxes, self.deadline).outputs(points), members
        )
        best = np.argsort(excess.min(1))[:count]
        return self._walk(points[best], members[excess[best].argmin(1)], 20, 0.2)

    def from_moments(self, relaxation: Relaxation, moments: Array, work: float) -> Array:
        """Round the quadratic bound's solutions to corners at random, as Goemans and Williamson
        round cuts, and walk from those for a share of the `work` that the search has done."""
        draws = self.random.standard_normal((_ROUNDINGS, 1, moments.shape[1]))
        draws[:, :, 0] = 1
        corners = np.sign(draws @ moments[np.arange(_ROUNDINGS) % len(moments)])[:, 0]
        step = 2 * _ROUNDINGS * _cheaper_products(relaxation) + _PRODUCTS_PER_STEP
        steps = int(np.clip(_ROUNDING_SHARE * work / step, 30, 300))
        return self.from_subproblems(relaxation, corners, steps, 0.2)

    def from_subproblems(
        self, relaxation: Relaxation, starts: Array, steps: int = 12, size: float = 0.5
    ) -> Array:
        """Restart from minimisers t of open subproblems, on the cheaper of the two forms."""
        reduced = relaxation.reduced
        slots = worst_rows(reduced(starts)[1], relaxation.members).argmin(1)
        if _cheaper_products(relaxation) < reduced.size:
            members = self.problem.members[relaxation.open[slots]]
            return self._walk(reduced.box.to_inputs(starts), members, steps, size)
        ones = np.ones((1, reduced.inputs))
        attack = Attack(reduced.as_network, Boxes(-ones, ones, reduced.box.balls), self.deadline)
        found = attack.run(starts, relaxation.members[slots], steps, size)
        return reduced.box.to_inputs(_best(*found))

    def _walk(self, starts: Array, members: Array, steps: int, size: float) -> Array:
        attack = Attack(self.problem.network, self.problem.boxes, self.deadline)
        return _best(*attack.run(starts, members, steps, size))

    def _vertices(self) -> Array:
        """Steps would leave the side constraints; the corners next to the lowest may meet them."""
        region = self.problem.region
        moved = np.arange(len(region.lower))[:256, None] == np.arange(len(region.lower))
        points = np.where(moved, region.upper, region.lower)
        return _best(points, self.problem.excess(points).min(1))

    def _random_points(self, count: int) -> Array:
        """Many of them lie on the faces of the box, where extremes tend to be."""
        boxes = self.problem.boxes
        directions = self.random.standard_normal((count, boxes.lower.shape[1]))
        if boxes.balls:
            return boxes.minimiser(directions)
        directions *= self.random.uniform(0.4, 2.5, (count, 1))
        return np.clip(boxes.center + boxes.radius * directions, boxes.lower, boxes.upper)


def _cheaper_products(relaxation: Relaxation) -> int:
    """A forward pass through the reduced form, or through the network with its slower operators."""
    return min(relaxation.reduced.size, 2 * products(relaxation.problem.network))


def _best(points: Array, losses: Array) -> Array:
    best = np.argsort(losses)[:2]
    return points[best[losses[best] <= 0]]
