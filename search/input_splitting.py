"""Branch and bound on the input box, for problems with few free inputs."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.certificate import InputTree
from reluproof.passes.boxes import Boxes
from reluproof.passes.propagation import Propagation
from reluproof.passes.rounding import LEAST_MARGIN
from reluproof.search.box_bounds import linear_forms, losses, shrunk
from reluproof.search.context import Context
from reluproof.search.frontier import Frontier, Nodes, shares
from reluproof.search.problem import Problem

_VALUES_PER_BATCH = 1 << 17
_SMALL_BATCH = 24  # fewer boxes cost as much as this many
_SLOPE_SHARE = 0.03  # of a side's score, beside the loss that it causes


@dataclass(eq=False)
class _Boxes(Nodes):
    lower: Array
    upper: Array
    open: Array  # (boxes, cases)
    known: Array  # (boxes, 2, neurons): bounds on all layers, from an enclosing box
    scores: Array  # (boxes, inputs): what halving each side is worth
    promise: Array  # the lower, the likelier it is to hold a point


class _Bounded(NamedTuple):
    remaining: _Boxes
    hints: tuple[Array, Array, Array]  # what a checker needs to bound these nodes again
    candidates: Array
    stalled: int


class InputSplitting:
    name = "input splitting"

    def __init__(self, problem: Problem, cases: Array, context: Context) -> None:
        self.problem, self.context = problem, context
        self.edges = np.cumsum([0, *(layer.size for layer in problem.network.layers)])
        width = self.edges[-1] + (len(problem.cases) + 1) * problem.network.input_size
        self.batch = max(_VALUES_PER_BATCH // width, 2)
        self.frontier: Frontier[_Boxes] = Frontier()
        self.count, self.stalled = 1, 0
        self._hints: list[tuple[Array, Array, Array]] = []
        self._splits: list[tuple[Array, ...]] = []
        box, is_open = problem.boxes, np.isin(np.arange(len(problem.cases)), cases)[None]
        known = np.full((1, 2, self.edges[-1]), [[-np.inf], [np.inf]])
        self._root: _Boxes | None = _Boxes(
            np.zeros(1, int), box.lower, box.upper, is_open, known, box.radius, np.zeros(1)
        )

    @property
    def done(self) -> bool:
        return self._root is None and not self.frontier.batches

    def step(self) -> Array:
        """Bound one batch; returns points that may be in a case."""
        jobs = self.context.options.jobs
        nodes, self._root = self._root, None
        if nodes is None:
            self.frontier.promote(lambda batch: batch.promise[-1])
            nodes = self._halved(self.frontier.pop(jobs * self.batch // 2))
            while 2 * len(nodes) <= min(_SMALL_BATCH, self.batch):
                nodes = self._halved(nodes)
        self.context.stats.branch_node_count += len(nodes)
        parts = shares(nodes, jobs, min(64, self.batch // 2))
        results = list(self.context.map(self._bound, parts))
        remaining = _Boxes.joined([result.remaining for result in results])
        self.frontier.push(remaining[np.argsort(-remaining.promise)])
        self.stalled += sum(result.stalled for result in results)
        if self.context.options.certify:
            self._hints += [result.hints for result in results]
        return np.concatenate([result.candidates for result in results])

    def tree(self) -> InputTree:
        inputs, none = np.zeros((0, self.problem.network.input_size)), np.zeros(0, int)
        splits = zip((none, inputs, inputs, none, none), *self._splits, strict=True)
        return InputTree(*map(np.concatenate, [*zip(*self._hints, strict=True), *splits]))

    def _halved(self, nodes: _Boxes) -> _Boxes:
        count, axis = len(nodes), nodes.scores.argmax(1)
        first = self.count + 2 * np.arange(count)
        self.count += 2 * count
        if self.context.options.certify:
            self._splits.append((nodes.number, nodes.lower, nodes.upper, axis, first))
        at = np.arange(count)
        middle = (nodes.lower[at, axis] + nodes.upper[at, axis]) / 2
        halves = nodes[np.repeat(at, 2)]
        halves.number = first[0] + np.arange(2 * count)
        halves.upper[2 * at, axis] = halves.lower[2 * at + 1, axis] = middle
        halves.scores[np.arange(2 * count), np.repeat(axis, 2)] /= 2
        return halves

    def _bound(self, nodes: _Boxes) -> _Bounded:
        problem, boxes = self.problem, Boxes(nodes.lower, nodes.upper)
        known = [(nodes.known[:, 0, a:b], nodes.known[:, 1, a:b]) for a, b in pairwise(self.edges)]
        propagation = Propagation(problem.network, boxes, self.context.deadline).finish(known)
        forms = linear_forms(propagation, problem.members, nodes.open)
        hints = nodes.number, forms.weights, forms.guides
        lower, upper, empty = shrunk(forms, nodes.lower[forms.box], nodes.upper[forms.box])
        if not len(left := np.flatnonzero(~empty)):
            return _Bounded(nodes[:0], hints, nodes.lower[:0], 0)

        # What is left of each box, and the case in it that is furthest from a proof.
        box, slope = forms.box[left], forms.slopes[:, -2]
        kept, starts = np.unique(box, return_index=True)
        least = propagation.form_minimum(slope, forms.constants[:, -2], forms.box)
        hardest = left[np.lexsort((least[left], box))[starts]]
        low, high = lower[hardest], upper[hardest]
        points = np.vstack([np.where(slope[hardest] > 0, low, high), (low + high) / 2])
        excess = problem.excess(points).min(1)
        is_open = np.zeros_like(nodes.open)
        is_open[box, forms.case[left]] = True
        lower, upper = (
            np.minimum.reduceat(lower[left], starts),
            np.maximum.reduceat(upper[left], starts),
        )

        lost = losses(propagation, kept, [layer[hardest] for layer in forms.reaching])
        width = upper - lower
        divisible = width > 8 * UNIT_ROUNDOFF * np.maximum(upper, -lower)
        scores = np.nan_to_num((_SLOPE_SHARE * np.abs(slope[hardest]) + lost.steepness) * width)
        # Where rounding alone is as large as all that a split could gain, none will help.
        spread = (np.abs(forms.slopes[hardest]) @ width[:, :, None]).max((1, 2))
        going = divisible.any(1) & (lost.relaxation + spread > lost.rounding)
        inherited = np.empty((int(going.sum()), 2, self.edges[-1]))
        for (start, stop), layer in zip(pairwise(self.edges), propagation.layers, strict=True):
            inherited[:, 0, start:stop] = layer.lower[kept[going]]
            inherited[:, 1, start:stop] = layer.upper[kept[going]]
        promise = excess.reshape(2, -1).min(0)
        scores = (scores + LEAST_MARGIN * width) * divisible
        number, lower, upper, is_open, scores, promise = (
            part[going]
            for part in (nodes.number[kept], lower, upper, is_open[kept], scores, promise)
        )
        remaining = _Boxes(number, lower, upper, is_open, inherited, scores, promise)
        order = np.argsort(excess)
        candidates = points[order[((excess <= 0) | np.tile(~going, 2))[order]][:4]]
        return _Bounded(remaining, hints, candidates, int((~going).sum()))
