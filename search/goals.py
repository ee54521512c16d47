"""An objective as a cost to lower, and as the problem of all points that cost at most a limit."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.query import Ball, Constraints, Distance
from reluproof.passes.rounding import allowance
from reluproof.search.options import Closest, Worst
from reluproof.search.polishing import Polished, polish
from reluproof.search.problem import Problem
from reluproof.search.relaxation import Relaxation


@dataclass(eq=False)
class Nearness:
    whole: Problem
    objective: Closest
    strict_share = 2e-5  # of the cost, which may be spent on a strict win
    _cuts: list[Array] = field(default_factory=list)  # subgradients of a generated distance

    @property
    def distance(self) -> Distance:
        return self.objective.distance

    def cost(self, model_input: Array, output: Array) -> float:
        return float(self.distance(model_input.ravel()))

    def polished(self, relaxation: Relaxation, parameters: Array, deadline: Deadline) -> Polished:
        return polish(relaxation, parameters, deadline, self.distance)

    @cached_property
    def _farthest(self) -> float:
        region, center = self.whole.region, self.distance.center
        corner = np.where(center - region.lower > region.upper - center, region.lower, region.upper)
        return float(self.distance(corner)) * (1 + allowance(len(center)))

    @cached_property
    def ceiling(self) -> float:
        """A limit that leaves the whole region."""
        if self.whole.region.generator:
            return math.inf
        return min(
            [self._farthest, *(b.radius for b in self.whole.region.balls if self._is_own(b))]
        )

    def _is_own(self, ball: Ball) -> bool:
        pairs = zip(vars(ball.distance).values(), vars(self.distance).values(), strict=True)
        return all(np.all(theirs == ours) for theirs, ours in pairs)

    def within(self, limit: float) -> Problem:
        region, distance = self.whole.region, self.distance
        if math.isinf(limit):
            return self.whole
        if region.generator:
            return replace(self.whole, cases=[self._with_cuts(c, limit) for c in self.whole.cases])
        lower, upper = region.lower, region.upper
        if limit < self.ceiling or not region.is_bounded:
            reach = np.nextafter(limit * distance.scale, np.inf)
            lower = np.maximum(lower, np.nextafter(distance.center - reach, -np.inf))
            upper = np.minimum(upper, np.nextafter(distance.center + reach, np.inf))
        balls = [ball for ball in region.balls if not self._is_own(ball)]
        if distance.order != math.inf and limit < self._farthest:
            balls.append(Ball(distance, limit))
        return replace(
            self.whole, region=replace(region, lower=lower, upper=upper, balls=(*balls,))
        )

    def exclude(self, model_input: Array, limit: float) -> bool:
        """Cut off a generated input that is too far; returns whether the problem has changed."""
        distance = self.distance
        steps = (model_input - distance.center) / distance.scale
        length = float(distance(model_input))
        if not (self.whole.region.generator and length > limit * (1 + 1e-7) > 0):
            return False
        if distance.order == math.inf:
            widest = np.argsort(-np.abs(steps))[:4]
            slopes = np.sign(steps) * (widest[:, None] == np.arange(len(steps)))
        else:
            slopes = (np.sign(steps) if distance.order == 1 else steps / length)[None]
        self._cuts.extend(slopes / distance.scale)
        return True

    def _with_cuts(self, rows: Constraints, limit: float) -> Constraints:
        if not self._cuts:
            return rows
        cuts, center = np.array(self._cuts), self.distance.center
        limits = limit + cuts @ center + allowance(len(center)) * (limit + abs(cuts) @ abs(center))

        def padded(part: Array | None, shape: tuple[int, ...], more: Array) -> Array:
            return np.concatenate([np.zeros(shape, more.dtype) if part is None else part, more])

        outputs = self.whole.model.output_size
        return Constraints(
            np.append(rows.limit, limits),
            padded(rows.on_output, (len(rows), outputs), np.zeros((len(cuts), outputs))),
            padded(rows.on_input, (len(rows), len(center)), cuts),
            padded(rows.strict, (len(rows),), np.zeros(len(cuts), bool)),
            rows.relative_error,
        )


@dataclass(eq=False)
class Depth:
    """The cost is minus the margin."""

    whole: Problem
    objective: Worst
    strict_share = 0.0

    @property
    def ceiling(self) -> float:
        return -self.objective.offset if self.objective.required else math.inf

    def cost(self, model_input: Array, output: Array) -> float:
        def room(rows: Constraints) -> float:
            parts = ((rows.on_input, model_input), (rows.on_output, output))
            used = sum(matrix @ values.ravel() for matrix, values in parts if matrix is not None)
            return float(np.min(rows.limit - used))

        return -self.objective.offset - max(map(room, self.whole.cases))

    def polished(self, relaxation: Relaxation, parameters: Array, deadline: Deadline) -> Polished:
        return polish(relaxation, parameters, deadline, same_units=True)

    def within(self, limit: float) -> Problem:
        """The excess of a point in this problem is its cost minus the limit."""
        if not (shift := limit + self.objective.offset):
            return self.whole
        shift = np.nextafter(shift, np.inf)
        cases = [replace(c, limit=np.nextafter(c.limit + shift, np.inf)) for c in self.whole.cases]
        return replace(self.whole, cases=cases)

    def exclude(self, model_input: Array, limit: float) -> bool:
        return False
