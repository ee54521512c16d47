"""Bounds subproblems of ReLU splitting, and ranks the neurons to split next in those left open."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers
from reluproof.ir.deadline import Deadline
from reluproof.passes.ascent import F32, Ascent, Estimate, initial_slopes
from reluproof.passes.duality import dual_bound, quadratic_bound
from reluproof.passes.lifting import Lifted, lift
from reluproof.passes.lowering import Deviation
from reluproof.passes.quadratic import QuadraticAscent
from reluproof.passes.rounding import LEAST_MARGIN
from reluproof.search.frontier import Nodes
from reluproof.search.linear_programs import CasePrograms, case_rows
from reluproof.search.problem import worst_rows
from reluproof.search.relaxation import Relaxation

LEVELS = 4  # the most ReLUs split at once, while the frontier is small
_EXPLAINED_SHARE = 0.3
_RESOLUTION = 3e-4  # of the ascent, as a share of a row's reach


@dataclass(eq=False)
class Subproblems(Nodes):
    slot: Array  # among the open cases
    signs: Array  # (nodes, neurons): 1 active, -1 inactive, 0 not split
    parameters: Array
    weights: Array
    moments: Array  # of the quadratic ascent; empty without one
    value: Array
    stake: Array  # what a typical one of the next splits is worth
    ranking: Array  # (nodes, levels): the neurons to split next; -1 for none
    pulls: Array  # the positive part of the coefficients on those neurons


class Bounded(NamedTuple):
    splittable: Subproblems
    stubborn: Subproblems  # the ascent cannot settle these; a linear program may
    closed: Subproblems
    multipliers: Multipliers  # of the closed ones
    points: Array  # t
    excess: Array


class Effort(NamedTuple):
    quadratic: bool
    steps: int
    rate: float


@dataclass(eq=False)
class SubproblemBounds:
    relaxation: Relaxation
    deadline: Deadline
    _shortfall: float = 0.0  # of proven quadratic bounds, below their estimates
    _programs: dict[int, CasePrograms] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.reduced = self.relaxation.reduced

    @cached_property
    def _lifted(self) -> Lifted:
        return lift(self.reduced)

    def roots(self) -> Subproblems:
        reduced, relaxation, count = self.reduced, self.relaxation, len(self.relaxation.open)
        nearness = np.clip(relaxation.least[relaxation.rows] / reduced.output_reach, -2, 0)
        weights = relaxation.members * np.exp(3 * nearness) / reduced.output_reach
        weights /= (weights @ reduced.output_reach)[:, None]
        return Subproblems(
            relaxation.open,
            np.arange(count),
            np.zeros((count, reduced.neurons), np.int8),
            np.tile(initial_slopes(reduced.lower, reduced.upper), (count, 1)),
            np.clip(weights, 0, 1e30).astype(F32),
            np.zeros((count, 0, 0), F32),
            *np.zeros((2, count)),
            *np.zeros((2, count, 0)),
        )

    def by_ascent(self, nodes: Subproblems, effort: Effort) -> Bounded:
        lower, upper = self._ranges(nodes)
        ascend = self._quadratic if effort.quadratic else self._linear
        estimate, moments, proved, multipliers = ascend(nodes, lower, upper, effort)
        left = np.delete(np.arange(len(nodes)), proved)
        scores = _padded(_scores(estimate, lower, upper, left))
        ranking = _ranked(scores)
        remaining = Subproblems(
            nodes.number[left],
            nodes.slot[left],
            nodes.signs[left],
            estimate.parameters[left],
            estimate.multipliers.outputs[left],
            moments[left],
            estimate.value[left],
            np.take_along_axis(scores, ranking[:, -1:], 1)[:, 0],
            ranking,
            np.maximum(np.take_along_axis(_padded(estimate.nu[left]), ranking, 1), 0),
        )
        # If the relaxations cost too little to explain the bound, the ascent is what falls short.
        explained = estimate.gap[left].sum(1) > -_EXPLAINED_SHARE * remaining.value
        explained &= remaining.value < -_RESOLUTION
        able = (explained | effort.quadratic) & (ranking[:, 0] >= 0)
        points = estimate.t[left]
        groups = remaining[able], remaining[~able], nodes[proved]
        return Bounded(*groups, multipliers, points, self.excess(points))

    def by_program(self, node: Subproblems) -> tuple[Multipliers | None, Array]:
        """The duals of one node's program if they close it. If not, its point, if there is one,
        by which the node's neurons are ranked anew."""
        reduced, programs = self.reduced, self._programs_of(int(node.slot[0]))
        encoding, solution = programs.solve(node.signs[0], 0.0 if programs.deviation else None)
        lower, upper = self._ranges(node)
        t, coefficients = np.zeros((0, reduced.inputs)), np.ones(reduced.neurons)
        if solution.duals is not None:
            found = encoding.multipliers(solution.duals)
            if dual_bound(reduced, found, lower, upper)[0] > LEAST_MARGIN:
                return found, t
            nu = reduced.coefficients(found.neurons, found.outputs)[0, reduced.inputs :]
            coefficients = np.abs(nu) + 1e-6
        scores = -lower[0] * upper[0]
        if solution.point is not None:
            t = encoding.inputs(solution.point)[None]
            _, h, z = np.split(solution.point, reduced.inputs + np.arange(2) * reduced.neurons)
            scores = (h - np.maximum(z[: len(h)], 0) - 1e-9) * coefficients * (scores > 0)
        node.ranking, node.pulls = _ranked(_padded(scores[None])), np.zeros_like(node.pulls)
        return None, t

    def excess(self, t: Array) -> Array:
        return worst_rows(self.reduced(t)[1], self.relaxation.members).min(1)

    def _ranges(self, nodes: Subproblems) -> tuple[Array, Array]:
        return self.reduced.lower * (nodes.signs <= 0), self.reduced.upper * (nodes.signs >= 0)

    def _linear(
        self, nodes: Subproblems, lower: Array, upper: Array, effort: Effort
    ) -> tuple[Estimate, Array, Array, Multipliers]:
        ascent = Ascent(self.reduced, lower, upper, nodes.parameters, nodes.weights)
        estimate = ascent.run(effort.steps, effort.rate, self.deadline)
        hopeful = np.flatnonzero(estimate.value > 0)
        found = estimate.multipliers[hopeful]
        proved = dual_bound(self.reduced, found, lower[hopeful], upper[hopeful]) > LEAST_MARGIN
        return estimate, nodes.moments[:, :0, :0], hopeful[proved], found[proved]

    def _quadratic(
        self, nodes: Subproblems, lower: Array, upper: Array, effort: Effort
    ) -> tuple[Estimate, Array, Array, Multipliers]:
        start = nodes.moments if nodes.moments.size else None
        ascent = QuadraticAscent(self._lifted, lower, upper, nodes.parameters, nodes.weights, start)
        estimate = ascent.run(effort.steps, effort.rate, self.deadline)
        # A proof costs a factorisation, so only the best node and the hopeful ones get one.
        value = np.nan_to_num(estimate.value)
        hopeful = np.flatnonzero((value > 0.5 * self._shortfall) | (value == value.max()))
        found = ascent.multipliers(hopeful, self.deadline)
        bounds = quadratic_bound(self._lifted, found, lower[hopeful], upper[hopeful])
        lost = float(np.median(np.clip(value[hopeful] - bounds, 0, 1)))
        self._shortfall = (lost + (self._shortfall or lost)) / 2
        estimate.value[:] -= self._shortfall
        estimate.value[hopeful] = bounds
        proved = bounds > LEAST_MARGIN
        return estimate, ascent.moments, hopeful[proved], found[proved]

    def _programs_of(self, slot: int) -> CasePrograms:
        if slot not in self._programs:
            reduced, deviation, balls = self.reduced, None, self.reduced.box.balls
            if len(balls) == 1 and balls[0].distance.order == 2:
                # The duals of the point nearest to the centre prove that the ball holds none.
                deviation = Deviation.of_ball(reduced, balls[0])
                reduced = replace(reduced, box=replace(reduced.box, balls=()))
            rows = case_rows(self.relaxation, slot)
            self._programs[slot] = CasePrograms(reduced, rows, self.deadline, deviation)
        return self._programs[slot]


def _scores(estimate: Estimate, lower: Array, upper: Array, rows: Array) -> Array:
    """What each ReLU's relaxation costs near the minimiser, with its size to break ties."""
    sizes = -lower[rows] * upper[rows]
    return estimate.gap[rows] + sizes * (1e-3 * np.abs(estimate.nu[rows]) + 1e-20)


def _padded(values: Array) -> Array:
    """With a column of zeros for the index -1."""
    return np.hstack([np.nan_to_num(values), np.zeros((len(values), 1), values.dtype)])


def _ranked(scores: Array) -> Array:
    left, rows, ranking = (
        scores.copy(),
        np.arange(len(scores)),
        np.empty((len(scores), LEVELS), int),
    )
    for level in range(LEVELS):
        best = left.argmax(1)
        ranking[:, level] = np.where(left[rows, best] > 0, best, -1)
        left[rows, best] = 0
    return ranking
