"""Branch and bound on the signs of ReLUs, with many subproblems bounded in each call."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Leaves, Multipliers, Neurons, ReluTree
from reluproof.passes.ascent import F32
from reluproof.passes.quadratic import RANK
from reluproof.search.context import Context
from reluproof.search.frontier import Frontier, shares
from reluproof.search.relaxation import Relaxation
from reluproof.search.subproblems import LEVELS, Bounded, Effort, SubproblemBounds, Subproblems

_VALUES_PER_BATCH = 1 << 16
_SMALL_BATCH_PRODUCTS = 1 << 22
_PRODUCTS_PER_CALL = 3e6  # what the interpreter's own time is worth
_PROGRAMS_PER_STEP = 4
_LINEAR_ROOT, _LINEAR_NODE = Effort(False, 24, 0.5), Effort(False, 10, 0.25)
_QUADRATIC_ROOT, _QUADRATIC_NODE = Effort(True, 40, 0.5), Effort(True, 20, 0.25)
_QUADRATIC_LEVELS = 2.0  # of linear splits, which cost about as much as the quadratic bound
_MANY_RELUS = 256  # with fewer, a tree of linear bounds is the cheaper one
_WIDE = 16  # with fewer ReLUs or inputs, the quadratic bound gains little


class ReluSplitting:
    name = "ReLU splitting"

    def __init__(self, relaxation: Relaxation, context: Context) -> None:
        self.relaxation, self.context = relaxation, context
        self.bounds = SubproblemBounds(relaxation, context.deadline)
        self.reduced = relaxation.reduced
        # A subproblem only moves down this list: to a bound that is weaker, but more precise.
        self.curved: Frontier[Subproblems] = Frontier()  # for the quadratic bound
        self.frontier: Frontier[Subproblems] = Frontier()  # for the linear one
        self.stubborn: Frontier[Subproblems] = Frontier()  # for a linear program
        self.count, self.stalled, self.steps = len(relaxation.problem.cases), 0, 0
        self.starts = np.zeros((0, self.reduced.inputs), F32)  # the latest batch's best points
        self.root_value = -np.inf  # an estimate of the lowest bound before any split
        self.work = 0.0  # in products
        self._stalled_slots: set[int] = set()
        self._splits: list[tuple[Array, ...]] = []
        self._leaves: list[tuple[Array, Leaves]] = []

    @property
    def _open(self) -> list[Subproblems]:
        return [*self.curved.batches, *self.frontier.batches, *self.stubborn.batches]

    @property
    def done(self) -> bool:
        return self.steps > 0 and not self._open

    @property
    def open_slots(self) -> Array:
        slots = [nodes.slot for nodes in self._open]
        return np.unique(np.concatenate([np.array([*self._stalled_slots], int), *slots]))

    def step(self) -> Array:
        """Bound one batch; returns points that may be in a case."""
        self.steps += 1
        if self.steps == 1:
            points = self._keep(self._bound_roots())
            self.root_value = min((n.value.min() for n in self._open), default=0.0)
        elif self.stubborn.batches:
            nodes = self.stubborn.pop(_PROGRAMS_PER_STEP)
            points = np.vstack([self._solve(nodes[at : at + 1]) for at in range(len(nodes))])
        else:
            points = self._keep(self._bound_children())
        return self.reduced.box.to_inputs(points.astype(float))

    @property
    def moments(self) -> Array:
        """The mean and spread of t that the quadratic bound sees, in the next few subproblems."""
        return self.curved.batches[-1].moments[-4:, :, : self.reduced.inputs]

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

    def _bound(self, nodes: Subproblems, effort: Effort) -> Bounded:
        self.context.stats.branch_node_count += len(nodes)
        columns = len(nodes) * (RANK if effort.quadratic else 1)
        self.work += effort.steps * (columns * self.reduced.size + _PRODUCTS_PER_CALL)
        return self.bounds.by_ascent(nodes, effort)

    def _bound_roots(self) -> list[Bounded]:
        reduced, linear = self.reduced, self._bound(self.bounds.roots(), _LINEAR_ROOT)
        wide = min(reduced.neurons, reduced.inputs) >= _WIDE
        if not wide or reduced.box.balls or (linear.excess <= 0).any():
            return [linear]
        levels = _QUADRATIC_LEVELS if reduced.neurons >= _MANY_RELUS else np.inf
        return self._with_quadratic(linear, linear.splittable, _QUADRATIC_ROOT, levels)

    def _bound_children(self) -> list[Bounded]:
        jobs, reduced = self.context.options.jobs, self.reduced
        frontier, weight = (self.frontier, 1) if self.frontier.batches else (self.curved, 8)
        batch = int(np.clip(_VALUES_PER_BATCH // (weight * max(reduced.neurons, 1)), 32, 1024))
        small = np.clip(_SMALL_BATCH_PRODUCTS // (weight * reduced.size + 1), 4, 64)
        nodes = self._split(frontier.pop(jobs * batch // 2), 0)
        for level in range(1, LEVELS):
            if 2 * len(nodes) <= small:
                nodes = self._split(nodes, level)

        def bound(part: Subproblems) -> list[Bounded]:
            linear = self._bound(part, _LINEAR_NODE)
            if frontier is not self.curved:
                return [linear]
            left = part[np.isin(part.number, linear.splittable.number)]
            return self._with_quadratic(linear, left, _QUADRATIC_NODE, levels=0)

        return [*chain.from_iterable(self.context.map(bound, shares(nodes, jobs, small)))]

    def _with_quadratic(
        self, linear: Bounded, starts: Subproblems, effort: Effort, levels: float
    ) -> list[Bounded]:
        """Bound again what `linear` left to split. A node stays with the quadratic bound only if
        that gains more than so many `levels` of splits would."""
        if not len(starts):
            return [linear]
        curved, left = self._bound(starts, effort), linear.splittable
        after = curved.splittable
        before = left[np.isin(left.number, after.number)]
        after = after[after.value - before.value > levels * after.stake]
        left = left[~np.isin(left.number, np.append(after.number, curved.closed.number))]
        return [
            linear._replace(splittable=left),
            curved._replace(splittable=after, stubborn=left[:0]),
        ]

    def _split(self, nodes: Subproblems, level: int) -> Subproblems:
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
        return Subproblems.joined([children, rest]) if len(rest) else children

    def _keep(self, results: list[Bounded]) -> Array:
        for frontier, is_curved in (self.frontier, False), (self.curved, True):
            parts = [r.splittable for r in results if bool(r.splittable.moments.size) == is_curved]
            if parts := [part for part in parts if len(part)]:
                nodes = Subproblems.joined(parts)
                frontier.push(nodes[np.argsort(-nodes.value)])
        for result in results:
            self.stubborn.push(result.stubborn[np.argsort(-result.stubborn.value)])
            self._record(result.closed, result.multipliers)
        excess = np.concatenate([result.excess for result in results])
        order = np.argsort(excess)[:8]
        self.starts = np.concatenate([result.points for result in results])[order]
        return self.starts[excess[order] <= 0][:2]

    def _record(self, closed: Subproblems, multipliers: Multipliers) -> None:
        if self.context.options.certify and len(closed):
            self._leaves.append((closed.slot, Leaves(closed.number, multipliers)))

    def _solve(self, node: Subproblems) -> Array:
        multipliers, t = self.bounds.by_program(node)
        if multipliers is not None:
            self._record(node, multipliers)
        elif node.ranking[0, 0] < 0:
            self.stalled += 1
            self._stalled_slots.add(int(node.slot[0]))
        else:
            self.frontier.push(node)
            return t[self.bounds.excess(t) <= 0]
        return t
