"""Branch and bound on the input box, for problems with few free inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.certificate import InputTree
from reluproof.passes.boxes import Boxes
from reluproof.passes.propagation import Propagation
from reluproof.passes.rounding import LEAST_MARGIN, allowance
from reluproof.search.context import Context
from reluproof.search.frontier import Frontier, Nodes, shares
from reluproof.search.problem import Problem, worst_rows

_VALUES_PER_BATCH = 1 << 17
_SMALL_BATCH = 24  # fewer boxes cost as much as this many
_SHRINK_ROUNDS = 2
_SHRINK_PADDING = 1e-7  # of a width: room for the checker's own rounding


@dataclass(eq=False)
class _Boxes(Nodes):
    lower: Array
    upper: Array
    open: Array  # (boxes, cases)
    known: Array  # (boxes, 2, neurons): bounds on all layers, from an enclosing box
    scores: Array  # (boxes, inputs): what halving each side is worth


class _Bounded(NamedTuple):
    remaining: _Boxes
    weights: Array
    promise: Array  # the least excess seen in each remaining box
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
        self._weights: list[tuple[Array, Array]] = []
        self._splits: list[tuple[Array, ...]] = []
        box, is_open = problem.boxes, np.isin(np.arange(len(problem.cases)), cases)[None]
        known = np.full((1, 2, self.edges[-1]), [[-np.inf], [np.inf]])
        self._root: _Boxes | None = _Boxes(
            np.zeros(1, int), box.lower, box.upper, is_open, known, box.radius
        )

    @property
    def done(self) -> bool:
        return self._root is None and not self.frontier.batches

    def step(self) -> Array:
        """Bound one batch; returns points that may be in a case."""
        jobs = self.context.options.jobs
        nodes, self._root = self._root, None
        if nodes is None:
            nodes = self._halved(self.frontier.pop(jobs * self.batch // 2))
            while 2 * len(nodes) <= min(_SMALL_BATCH, self.batch):
                nodes = self._halved(nodes)
        self.context.stats.branch_node_count += len(nodes)
        parts = shares(nodes, jobs, min(64, self.batch // 2))
        results = list(self.context.map(self._bound, parts))
        remaining = _Boxes.joined([result.remaining for result in results])
        self.frontier.push(remaining[np.argsort(-np.concatenate([r.promise for r in results]))])
        self.stalled += sum(result.stalled for result in results)
        if self.context.options.certify:
            self._weights += [(p.number, r.weights) for p, r in zip(parts, results, strict=True)]
        return np.concatenate([result.candidates for result in results])

    def tree(self) -> InputTree:
        bounded, weights = (np.concatenate(part) for part in zip(*self._weights, strict=True))
        inputs, none = np.zeros((0, self.problem.network.input_size)), np.zeros(0, int)
        splits = zip((none, inputs, inputs, none, none), *self._splits, strict=True)
        return InputTree(bounded, weights, *(np.concatenate(part) for part in splits))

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
        problem, members = self.problem, self.problem.members
        boxes = Boxes(nodes.lower, nodes.upper, problem.region.balls)
        spans = zip(self.edges[:-1], self.edges[1:], strict=True)
        known = [(nodes.known[:, 0, a:b], nodes.known[:, 1, a:b]) for a, b in spans]
        propagation = Propagation(problem.network, boxes, self.context.deadline).finish(known)

        # One linear bound per row, and one for a combination of each open case's rows.
        owner, row = np.nonzero(nodes.open @ members)
        slopes = np.zeros((len(nodes), members.shape[1], problem.network.input_size))
        constants = np.full(slopes.shape[:2], -np.inf)
        units = (row[:, None] == np.arange(members.shape[1])) * 1.0
        slopes[owner, row], constants[owner, row] = propagation.output_forms(units, owner)
        box, case = np.nonzero(nodes.open)
        table = _row_table(members)[case]
        slopes, constants = slopes[box[:, None], table], constants[box[:, None], table]
        lower, upper = nodes.lower[box], nodes.upper[box]
        weights = np.zeros((len(nodes), members.shape[1]), np.float32)
        mixture = _mixture(slopes, constants, lower, upper)
        np.maximum.at(weights, (box[:, None], table), mixture)
        combination = weights[box] * members[case]
        reaching = [np.zeros((len(box), layer.size)) for layer in problem.network.layers]

        def watch(layer: int, step: slice, coefficients: Array) -> None:
            reaching[layer][step] = coefficients

        slope, constant = propagation.output_forms(combination, box, watch)
        least = propagation.form_minimum(slope, constant, box)
        slopes = np.concatenate([slopes, slope[:, None]], axis=1)
        constants = np.concatenate([constants, constant[:, None]], axis=1)
        lower, upper, empty = _shrunk(slopes, constants, lower, upper)
        empty |= least > LEAST_MARGIN
        box, case, lower, upper, least = (a[~empty] for a in (box, case, lower, upper, least))
        if not len(box):
            return _Bounded(nodes[:0], weights, np.zeros(0), nodes.lower[:0], 0)

        # What is left of each box, and the open case in it that is furthest from a proof.
        kept, starts = np.unique(box, return_index=True)
        hardest = np.lexsort((least, box))[starts]
        chosen = np.flatnonzero(~empty)[hardest]
        points = np.where(slope[chosen] > 0, lower[hardest], upper[hardest])
        points = np.concatenate([points, (lower + upper)[hardest] / 2])
        is_open = np.zeros_like(nodes.open)
        is_open[box, case] = True
        values = problem.network.activations(points)[-1].reshape(2, len(kept), -1)
        excess = worst_rows(values.reshape(len(points), -1), members).min(1)
        remaining = _Boxes(
            nodes.number[kept],
            np.minimum.reduceat(lower, starts),
            np.maximum.reduceat(upper, starts),
            is_open[kept],
            np.stack(
                [
                    np.hstack([layer.lower[kept] for layer in propagation.layers]),
                    np.hstack([layer.upper[kept] for layer in propagation.layers]),
                ],
                axis=1,
            ),
            points[:0],
        )
        steepness, loss, error = _steepness(propagation, kept, [c[chosen] for c in reaching])
        width = remaining.upper - remaining.lower
        size = np.maximum(remaining.upper, -remaining.lower)
        divisible = width > 8 * UNIT_ROUNDOFF * size
        scores = (np.abs(slope[chosen]) * _SLOPE_SHARE + steepness) * width
        remaining.scores = (np.nan_to_num(scores) + LEAST_MARGIN * width) * divisible
        # Where rounding alone is as large as all that a split could gain, none will help.
        spread = (np.abs(slopes[chosen]) * width[:, None]).sum(2).max(1)
        going = divisible.any(1) & (loss + spread > error)
        promise = excess.reshape(2, -1).min(0)
        stalled = np.tile(~going, 2)
        order = np.argsort(excess)
        candidates = points[order[((excess <= 0) | stalled)[order]][:4]]
        return _Bounded(remaining[going], weights, promise[going], candidates, int((~going).sum()))


_SLOPE_SHARE = 0.5


def _row_table(members: Array) -> Array:
    """The rows of each case, with its first repeated to fill the table."""
    table = np.argsort(~members, axis=1, kind="stable")[:, : members.sum(1).max()]
    return np.where(np.take_along_axis(members, table, 1), table, table[:, :1])


def _mixture(slopes: Array, constants: Array, lower: Array, upper: Array) -> Array:
    """Weights on each case's linear bounds whose sum has a high minimum on the box."""
    if slopes.shape[1] == 1:
        return np.ones(constants.shape, np.float32)
    tilt = slopes * ((upper - lower) / 2)[:, None]
    level = constants + np.einsum("prn,pn->pr", slopes, (upper + lower) / 2)
    reach = np.abs(tilt).sum(2) + 1e-9 * np.abs(level) + LEAST_MARGIN
    tilt, level = tilt / reach[:, :, None], level / reach
    logits = 3 * (level - level.max(1, keepdims=True))
    for step in range(8):
        corner = -np.sign(np.einsum("pr,prn->pn", np.exp(logits), tilt))
        logits += (level + np.einsum("prn,pn->pr", tilt, corner)) * (1.5 / (1 + step))
        logits -= logits.max(1, keepdims=True)
    weights = np.exp(logits) / reach
    return np.nan_to_num(weights / weights.max(1, keepdims=True), nan=1).astype(np.float32)


def _shrunk(slopes: Array, constants: Array, lower: Array, upper: Array) -> tuple[Array, ...]:
    """Cut each box down to where none of its linear bounds is positive; marks the empty ones."""
    empty = np.zeros(len(lower), bool)
    rising, falling = np.maximum(slopes, 0), np.maximum(-slopes, 0)
    size = np.einsum("prn,pn->pr", rising + falling, np.maximum(upper, -lower)) + np.abs(constants)
    constants = constants - allowance(lower.shape[1]) * size
    for _ in range(_SHRINK_ROUNDS):
        least = np.einsum("prn,pn->pr", rising, lower) - np.einsum("prn,pn->pr", falling, upper)
        room = LEAST_MARGIN - (constants + least)
        room = np.where(np.isfinite(room), room, np.inf)[:, :, None]
        empty |= (room < 0).any((1, 2))
        padding = _SHRINK_PADDING * (upper - lower)
        lower, upper = (
            np.fmax(lower, upper - np.fmin.reduce(room / falling, 1) - padding),
            np.fmin(upper, lower + np.fmin.reduce(room / rising, 1) + padding),
        )
        empty |= (lower > upper).any(1)
    return lower, upper, empty


def _steepness(
    propagation: Propagation, boxes: Array, reaching: list[Array]
) -> tuple[Array, Array, Array]:
    """How fast the loss of each box's bound grows with each side; the loss; and the rounding.

    An unstable neuron's loss is in proportion to its range, which the Jacobian shares out.
    """
    network = propagation.network
    free = np.flatnonzero(propagation.boxes.radius.any(0))
    radius = propagation.boxes.radius[boxes][:, free]
    seeds = (free[:, None] == np.arange(network.input_size)).astype(np.float32)
    tangents = [np.tile(seeds, (len(boxes), 1))]
    steepness, (loss, error) = np.zeros((len(boxes), network.input_size)), np.zeros((2, len(boxes)))
    for layer, bounds, coefficients in zip(network.layers, propagation.layers, reaching, strict=True):
        size = np.abs(coefficients)
        error += 4 * np.einsum("bm,bm->b", size * ~(layer.relu & (bounds.upper[boxes] < 0)), bounds.error[boxes])
        total = np.zeros((len(tangents[0]), layer.size), np.float32)
        for source, operator in layer.terms:
            total += operator.single.apply(tangents[source])
        if layer.relu:
            jacobian = total.reshape(len(boxes), len(free), layer.size)
            chord = bounds.lines[2, boxes]
            gaps = size * chord * np.maximum(-bounds.lower[boxes], 0)
            magnitude = np.abs(jacobian)
            ranges = (radius[:, None].astype(np.float32) @ magnitude)[:, 0] + 1e-30
            steepness[:, free] += (magnitude @ (gaps / ranges).astype(np.float32)[:, :, None])[:, :, 0]
            loss += gaps.sum(1)
            jacobian *= chord[:, None].astype(np.float32)
        tangents.append(total)
    return steepness, loss, error
