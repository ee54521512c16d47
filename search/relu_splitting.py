"""Branch and bound on the signs of ReLUs, with many subproblems bounded in each call."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Leaves, Multipliers, Neurons, ReluTree
from reluproof.passes.ascent import F32, Ascent, Estimate, initial_slopes
from reluproof.passes.duality import dual_bound, quadratic_bound
from reluproof.passes.lifting import Lifted, lift
from reluproof.passes.lowering import Deviation
from reluproof.passes.quadratic import RANK, QuadraticAscent
from reluproof.passes.rounding import LEAST_MARGIN
from reluproof.search.context import Context
from reluproof.search.frontier import Frontier, Nodes, shares
from reluproof.search.linear_programs import CasePrograms, case_rows
from reluproof.search.problem import worst_rows
from reluproof.search.relaxation import Relaxation

_LEVELS = 4  # the most ReLUs split at once, while the frontier is small
_VALUES_PER_BATCH = 1 << 16
_SMALL_BATCH_PRODUCTS = 1 << 22
_PROGRAMS_PER_STEP = 4
_ROOT_STEPS, _NODE_STEPS = 24, 10
_ROOT_RATE, _NODE_RATE = 0.5, 0.25
_QUADRATIC_ROOT_STEPS, _QUADRATIC_NODE_STEPS = 40, 20
_QUADRATIC_GAIN = 4.0
_STUBBORN = 0.3
_WIDE = 16  # with fewer first-layer ReLUs or inputs, the quadratic bound gains little


@dataclass(eq=False)
class _Subproblems(Nodes):
    slot: Array  # among the open cases
    signs: Array  # (nodes, neurons): 1 active, -1 inactive, 0 not split
    parameters: Array
    weights: Array
    moments: Array
    value: Array
    stake: Array  # what a typical one of the next splits is worth
    ranking: Array  # (nodes, levels): the neurons to split next; -1 for none
    pulls: Array  # the positive part of the coefficients on those neurons


class _Bounded(NamedTuple):
    splittable: _Subproblems
    stubborn: _Subproblems
    closed: _Subproblems
    multipliers: Multipliers
    points: Array  # t
    excess: Array


class ReluSplitting:
    name = "ReLU splitting"

    def __init__(self, relaxation: Relaxation, context: Context) -> None:
        self.relaxation, self.context = relaxation, context
        self.reduced = reduced = relaxation.reduced
        self.frontier: Frontier[_Subproblems] = Frontier()
        self.stubborn: Frontier[_Subproblems] = Frontier()  # the ascent cannot settle these
        self.count, self.stalled = len(relaxation.problem.cases), 0
        self.starts = np.zeros((0, reduced.inputs), F32)  # the best points of the latest batch
        self.quadratic = False
        self.work = 0.0  # products so far, with an allowance for each call
        self._shortfall = 0.0  # of proven quadratic bounds, below their estimates
        self._stalled_slots: set[int] = set()
        self._programs: dict[int, CasePrograms] = {}
        self._splits: list[tuple[Array, ...]] = []
        self._leaves: list[tuple[Array, Leaves]] = []
        self.steps = 0

    @cached_property
    def lifted(self) -> Lifted:
        return lift(self.reduced)

    @property
    def done(self) -> bool:
        return self.steps > 0 and not (self.frontier.batches or self.stubborn.batches)

    @property
    def open_slots(self) -> Array:
        slots = [nodes.slot for nodes in (*self.frontier.batches, *self.stubborn.batches)]
        return np.unique(np.concatenate([np.array([*self._stalled_slots], int), *slots]))

    def step(self) -> Array:
        """Bound one batch; returns points that may be in a case."""
        self.steps += 1
        if self.steps == 1:
            points = self._bound_roots()
        elif self.stubborn.batches:
            points = self._solve_programs(self.stubborn.pop(_PROGRAMS_PER_STEP))
        else:
            jobs, reduced = self.context.options.jobs, self.reduced
            weight = 8 if self.quadratic else 1
            batch = int(np.clip(_VALUES_PER_BATCH // (weight * max(reduced.neurons, 1)), 32, 1024))
            small = np.clip(_SMALL_BATCH_PRODUCTS // (weight * reduced.size + 1), 4, 64)
            nodes = self._split(self.frontier.pop(jobs * batch // 2), 0)
            for level in range(1, _LEVELS):
                if 2 * len(nodes) <= small:
                    nodes = self._split(nodes, level)
            parts = shares(nodes, jobs, small)
            points = self._keep(list(self.context.map(self._bound_children, parts)))
        return self.reduced.box.to_inputs(points.astype(float))

    def tree(self) -> ReluTree:
        """The trees of the cases that are closed."""
        reduced, is_open = self.reduced, self.open_slots
        columns = zip((np.zeros(0, int),) * 4, *self._splits, strict=True)
        slot, *splits = (np.concatenate(column) for column in columns)
        leaves = []
        for slots, batch in self._leaves:
            if (kept := ~np.isin(slots, is_open)).any():
                found = batch.multipliers[kept]
                outputs = np.zeros((len(found), len(self.relaxation.least)), found.outputs.dtype)
                outputs[:, self.relaxation.rows] = found.outputs
                leaves.append(Leaves(batch.node[kept], replace(found, outputs=outputs)))
        neurons = Neurons(reduced.layer, reduced.position, reduced.scale)
        parent, neuron, child = (column[~np.isin(slot, is_open)] for column in splits)
        return ReluTree(neurons, parent, neuron, child, tuple(leaves))

    def _bound_roots(self) -> Array:
        reduced, relaxation, count = self.reduced, self.relaxation, len(self.relaxation.open)
        nearness = np.clip(relaxation.least[relaxation.rows] / reduced.output_reach, -2, 0)
        weights = relaxation.members * np.exp(3 * nearness) / reduced.output_reach
        weights /= (weights @ reduced.output_reach)[:, None]
        roots = _Subproblems(
            relaxation.open,
            np.arange(count),
            np.zeros((count, reduced.neurons), np.int8),
            np.tile(initial_slopes(reduced.lower, reduced.upper), (count, 1)),
            np.clip(weights, 0, 1e30).astype(F32),
            np.zeros((count, 0, 0), F32),
            *np.zeros((2, count)),
            *np.zeros((2, count, 0)),
        )
        linear = self._bound(roots, _ROOT_STEPS, _ROOT_RATE)
        left = linear.splittable
        wide = min(reduced.neurons, reduced.inputs) >= _WIDE
        if not (wide and len(left)) or reduced.box.balls or (linear.excess <= 0).any():
            return self._keep([linear])
        self.quadratic = True
        curved = self._bound(left, _QUADRATIC_ROOT_STEPS, _ROOT_RATE)
        after = _Subproblems.joined([curved.splittable, curved.stubborn])
        # It must gain more than the few levels of splits that its cost would buy.
        gains = (
            after.value
            - left.value[np.argsort(left.slot)][np.searchsorted(np.sort(left.slot), after.slot)]
        )
        self.quadratic = bool(gains.sum() > _QUADRATIC_GAIN * after.stake.sum())
        if self.quadratic:
            shape = (len(linear.stubborn), *after.moments.shape[1:])
            linear.stubborn.moments = np.full(shape, 0.1, F32)
            return self._keep([linear._replace(splittable=after[:0]), curved])
        left = left[np.isin(left.slot, after.slot)]
        curved = curved._replace(splittable=left, stubborn=left[:0])
        return self._keep([linear._replace(splittable=left[:0]), curved])

    def _split(self, nodes: _Subproblems, level: int) -> _Subproblems:
        able = nodes.ranking[:, level] >= 0
        parents, rest = nodes[able], nodes[~able]
        count, neuron = len(parents), parents.ranking[:, level]
        first = self.count + 2 * np.arange(count)
        children = parents[np.repeat(np.arange(count), 2)]
        children.number = self.count + np.arange(2 * count)
        self.count += 2 * count
        if self.context.options.certify:
            self._splits.append((parents.slot, parents.number, neuron, first))
        at = np.arange(2 * count), np.repeat(neuron, 2)
        children.signs[at] = sides = np.tile([-1, 1], count)
        # The split's multiplier starts where it gives the neuron the parent's slope.
        slope = children.parameters[at]
        children.parameters[at] = children.pulls[:, level] * np.where(sides > 0, 1 - slope, slope)
        return _Subproblems.joined([children, rest]) if len(rest) else children

    def _ranges(self, signs: Array) -> tuple[Array, Array]:
        return self.reduced.lower * (signs <= 0), self.reduced.upper * (signs >= 0)

    def _bound_children(self, nodes: _Subproblems) -> _Bounded:
        return self._bound(
            nodes, _QUADRATIC_NODE_STEPS if self.quadratic else _NODE_STEPS, _NODE_RATE
        )

    def _bound(self, nodes: _Subproblems, steps: int, rate: float) -> _Bounded:
        reduced, deadline = self.reduced, self.context.deadline
        self.context.stats.branch_node_count += len(nodes)
        self.work += steps * (len(nodes) * reduced.size * (RANK if self.quadratic else 1) + 3e6)
        lower, upper = self._ranges(nodes.signs)
        arguments = lower, upper, nodes.parameters, nodes.weights
        if self.quadratic:
            curved = QuadraticAscent(
                self.lifted, *arguments, nodes.moments if nodes.moments.size else None
            )
            estimate, moments = curved.run(steps, rate, deadline), curved.moments
            hopeful = np.flatnonzero(estimate.value > 0.5 * self._shortfall)
            multipliers = curved.multipliers(hopeful)
            bounds = quadratic_bound(self.lifted, multipliers, lower[hopeful], upper[hopeful])
            if len(hopeful):
                lost = np.clip(estimate.value[hopeful] - bounds, 0, estimate.value[hopeful])
                self._shortfall += (float(lost.min()) - self._shortfall) / 2
            else:
                self._shortfall *= 0.8
        else:
            estimate, moments = (
                Ascent(reduced, *arguments).run(steps, rate, deadline),
                nodes.moments,
            )
            hopeful = np.flatnonzero(estimate.value > 0)
            multipliers = estimate.multipliers[hopeful]
            bounds = dual_bound(reduced, multipliers, lower[hopeful], upper[hopeful])
        proved = bounds > LEAST_MARGIN
        left = np.delete(np.arange(len(nodes)), hopeful[proved])
        scores = _padded(_scores(estimate, lower, upper, left))
        ranking = _ranked(scores)
        remaining = _Subproblems(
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
        explained = estimate.gap[left].sum(1) > -_STUBBORN * remaining.value
        splittable = (explained | self.quadratic) & (ranking[:, 0] >= 0)
        points = estimate.t[left]
        excess = worst_rows(reduced(points)[1], self.relaxation.members).min(1)
        closed = nodes[hopeful[proved]], multipliers[proved]
        return _Bounded(remaining[splittable], remaining[~splittable], *closed, points, excess)

    def _keep(self, results: list[_Bounded]) -> Array:
        splittable = _Subproblems.joined([result.splittable for result in results])
        self.frontier.push(splittable[np.argsort(-splittable.value)])
        for result in results:
            self.stubborn.push(result.stubborn[np.argsort(-result.stubborn.value)])
            self._record(result.closed, result.multipliers)
        excess = np.concatenate([result.excess for result in results])
        order = np.argsort(excess)[:8]
        self.starts = np.concatenate([result.points for result in results])[order]
        return self.starts[excess[order] <= 0][:2]

    def _record(self, closed: _Subproblems, multipliers: Multipliers) -> None:
        if self.context.options.certify and len(closed):
            self._leaves.append((closed.slot, Leaves(closed.number, multipliers)))

    def _solve_programs(self, nodes: _Subproblems) -> Array:
        points = [self._solve_program(nodes[index : index + 1]) for index in range(len(nodes))]
        return np.concatenate(points)

    def _solve_program(self, node: _Subproblems) -> Array:
        """Close a node by its program's duals, or rank its neurons by the program's point."""
        reduced, slot = self.reduced, int(node.slot[0])
        programs = self._programs_of(slot)
        encoding, solution = programs.solve(node.signs[0], 0.0 if programs.deviation else None)
        lower, upper = self._ranges(node.signs)
        coefficients = np.ones(reduced.neurons)
        if solution.duals is not None:
            found = encoding.multipliers(solution.duals)
            if dual_bound(reduced, found, lower, upper)[0] > LEAST_MARGIN:
                self._record(node, found)
                return np.zeros((0, reduced.inputs))
            nu = reduced.coefficients(found.neurons, found.outputs)[0, reduced.inputs :]
            coefficients = np.abs(nu) + 1e-6
        t, scores = np.zeros((0, reduced.inputs)), -lower[0] * upper[0]
        if solution.point is not None:
            t = encoding.inputs(solution.point)[None]
            _, h, z = np.split(solution.point, reduced.inputs + np.arange(2) * reduced.neurons)
            scores = (h - np.maximum(z[: len(h)], 0) - 1e-9) * coefficients * (scores > 0)
        node.ranking = _ranked(_padded(scores[None]))
        node.pulls = np.zeros_like(node.pulls)
        if node.ranking[0, 0] < 0:
            self.stalled += 1
            self._stalled_slots.add(slot)
            return t
        self.frontier.push(node)
        return t[worst_rows(reduced(t)[1], self.relaxation.members).min(1) <= 0]

    def _programs_of(self, slot: int) -> CasePrograms:
        if slot not in self._programs:
            reduced, deviation, balls = self.reduced, None, self.reduced.box.balls
            if len(balls) == 1 and balls[0].distance.order == 2:
                # The duals of the point nearest to the centre prove that the ball holds none.
                deviation = Deviation.of_ball(reduced, balls[0])
                reduced = replace(reduced, box=replace(reduced.box, balls=()))
            rows = case_rows(self.relaxation, slot)
            self._programs[slot] = CasePrograms(reduced, rows, self.context.deadline, deviation)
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
        np.empty((len(scores), _LEVELS), int),
    )
    for level in range(_LEVELS):
        best = left.argmax(1)
        ranking[:, level] = np.where(left[rows, best] > 0, best, -1)
        left[rows, best] = 0
    return ranking
