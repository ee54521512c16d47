"""Walks the trees of a certificate: every leaf must be refuted, and the leaves must cover the box.

The last layer of `bounds` gives the excess of each row over its limit, and `members` says which
rows each case has. A point of a case has no positive excess, so neither has any sum of them with
weights of zero and above.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import InputTree, ReluTree
from reluproof.verify.certificate_bounds import MARGIN, ROWS_AT_ONCE, Bounds, rounding
from reluproof.verify.certificate_multipliers import (
    Listing,
    require,
    require_indexes,
)
from reluproof.verify.linear_maps import forward

_VALUES_AT_ONCE = 1 << 17
_MOST_NODES = 1 << 40


def refuted_by_relu_tree(tree: ReluTree, bounds: Bounds, members: Array) -> Array:
    """Which cases have a tree whose leaves are all refuted."""
    cases, top, neurons = len(members), len(bounds.layers), tree.neurons
    listing = Listing(bounds, neurons, top)
    require_indexes(tree.neuron, len(neurons.layer), "split neurons")
    named = [np.arange(cases), tree.parent, tree.child, tree.child + 1]
    numbers = np.unique(np.concatenate([*named, *(leaves.node for leaves in tree.leaves)]))
    require_indexes(numbers, _MOST_NODES, "node numbers")
    require(tree.parent.shape == tree.child.shape == tree.neuron.shape, "the splits are ragged")
    parent, child = np.searchsorted(numbers, [tree.parent, tree.child])
    once = len(np.unique([child, child + 1])) == 2 * len(child)
    require(once and (child > np.maximum(parent, cases - 1)).all(), "the splits are not a tree")
    up, neuron, side = np.arange(len(numbers)), *np.zeros((2, len(numbers)), int)
    for offset in (0, 1):
        at = child + offset
        up[at], neuron[at], side[at] = parent, tree.neuron, 2 * offset - 1

    closed = np.zeros(len(numbers), bool)
    for leaves in tree.leaves:
        require(leaves.multipliers.outputs.shape == (len(leaves.node), members.shape[1]), "ragged")
        for start in range(0, len(leaves.node), ROWS_AT_ONCE):
            found = leaves.multipliers[start : start + ROWS_AT_ONCE]
            node = leaf = np.searchsorted(numbers, leaves.node[start : start + ROWS_AT_ONCE])
            box = np.arange(len(leaf))
            ends = np.full((2, len(leaf), len(neurons.layer)), [[[-np.inf]], [[np.inf]]])
            while (climbing := up[node] != node).any():
                at = node[climbing]
                ends[(side[at] < 0) * 1, box[climbing], neuron[at]] = 0
                node = up[node]
            require(node < cases, "a leaf hangs from no root")
            require(found.outputs >= 0, "a weight on a row is negative or NaN")
            ranges = list(bounds.ranges)
            for layer, listed in listing.stages.items():
                split = np.repeat(ranges[layer + 1], len(leaf), 1)
                low, high = split[:, :, neurons.position[listed]]
                low, high = (
                    np.maximum(low, ends[0][:, listed]),
                    np.minimum(high, ends[1][:, listed]),
                )
                closed[leaf[(low > high).any(1)]] = True  # a split against the neuron's own range
                split[:, :, neurons.position[listed]] = low, high
                ranges[layer + 1] = split
            weights = {top: found.outputs * members[node].astype(float)}
            forms = partial(replace(bounds, ranges=ranges).forms, weights, 0.0 * box, box, top=top)
            closed[leaf[listing.value(found, forms) > MARGIN]] = True
    for above, below in sorted(zip(parent.tolist(), child.tolist(), strict=True), reverse=True):
        closed[above] |= closed[below] and closed[below + 1]
    return closed[:cases]


def require_input_tree(tree: InputTree, root: Bounds, members: Array, is_open: Array) -> None:
    """The tree must refute every case that `is_open` marks."""
    inputs = root.ranges[0].shape[2]
    require(tree.weights.shape == (len(tree.bounded), members.shape[1]), "weights are misshapen")
    require(np.isfinite(tree.weights) & (tree.weights >= 0), "a weight is negative or not finite")
    require(tree.lower.shape == tree.upper.shape == (len(tree.parent), inputs), "ragged boxes")
    require(np.isfinite(np.vstack([tree.lower, tree.upper, tree.guides])), "a box is not finite")
    require(tree.parent.shape == tree.child.shape == tree.axis.shape, "the splits are ragged")
    require_indexes(tree.axis, inputs, "split inputs")
    require_indexes(tree.child, _MOST_NODES, "node numbers")
    once = len(np.unique([tree.child, tree.child + 1])) == 2 * len(tree.child)
    require(once and (tree.child > tree.parent).all(), "the splits are not a tree")
    weights_of, split_of = (
        {number: row for row, number in enumerate(numbers.tolist())}
        for numbers in (tree.bounded, tree.parent)
    )
    edges = np.cumsum([inputs, *(layer.size for layer in root.layers)])
    size = max(_VALUES_AT_ONCE // (edges[-1] + members.size * inputs), 1)
    # Each entry holds nodes, their open cases, and their boxes beside the ranges that they inherit.
    whole = np.full((2, 1, edges[-1]), [[[-np.inf]], [[np.inf]]])
    whole[:, :, :inputs] = root.ranges[0]
    stack = [(np.zeros(1, int), is_open[None].copy(), whole)]
    while stack:
        nodes, cases, ranges = stack.pop()
        if len(nodes) > size:
            stack.append((nodes[size:], cases[size:], ranges[:, size:]))
            nodes, cases, ranges = nodes[:size], cases[:size], ranges[:, :size]
        left = ranges[:, :, :inputs].copy()
        rows = np.array([weights_of.get(node, -1) for node in nodes.tolist()])
        if len(at := np.flatnonzero(rows >= 0)):
            box, *known = np.split(ranges[:, at], edges[:-1], axis=2)
            bounds = Bounds(root.layers, [box])
            for inherited in known:
                bounds.extend(inherited)
            ranges[:, at] = np.concatenate(bounds.ranges, axis=2)
            hints = tree.weights[rows[at]], tree.guides[rows[at]]
            cases[at], left[:, at] = _what_is_left(bounds, members, cases[at], *hints)
        if not len(going := np.flatnonzero(cases.any(1))):
            continue
        split = np.array([split_of.get(node, -1) for node in nodes[going].tolist()])
        require(split >= 0, "a box is neither refuted nor split")
        low, high, axis = tree.lower[split], tree.upper[split], tree.axis[split]
        require((low <= left[0, going]) & (high >= left[1, going]), "a box is shrunk too far")
        at, halves = np.arange(len(going)), np.repeat(ranges[:, going], 2, axis=1)
        lows, highs = np.repeat([low, high], 2, axis=1)
        highs[2 * at, axis] = lows[2 * at + 1, axis] = (low[at, axis] + high[at, axis]) / 2
        # The inherited ranges hold only inside the parent's own box.
        halves[:, :, :inputs] = np.clip([lows, highs], *halves[:, :, :inputs])
        children = (tree.child[split, None] + [0, 1]).ravel()
        stack.append((children, np.repeat(cases[going], 2, axis=0), halves))


def _what_is_left(
    bounds: Bounds, members: Array, is_open: Array, weights: Array, guides: Array
) -> tuple[Array, Array]:
    """The cases still open in each box, and a box around all of their points."""
    (box, case), top = np.nonzero(is_open), len(bounds.layers)
    pair, row = np.nonzero(members[case])
    rows = np.vstack([row[:, None] == np.arange(members.shape[1]), weights[box] * members[case]])
    pair = np.append(pair, np.arange(len(box)))
    slopes, constants = bounds.forms({top: rows.astype(float)}, 0.0 * pair, box[pair], {}, top)
    values, rising = [guides.astype(float)], []
    for layer, error in zip(bounds.layers, bounds.errors, strict=True):
        z = sum((forward(op, values[source]) for source, op in layer.terms), layer.bias + 0 * error)
        values.append(np.maximum(z, 0) if layer.relu else z)
        rising.append(z > error)
    sums = {top: rows[-len(box) :].astype(float)}
    guided = replace(bounds, rising=rising).forms(sums, 0.0 * box, box, {}, top)
    slopes, constants = np.vstack([slopes, guided[0]]), np.append(constants, guided[1])
    pair, (low, high) = np.append(pair, np.arange(len(box))), bounds.ranges[0][:, box]
    empty = np.zeros(len(box), bool)
    size = abs(constants) + (abs(slopes) * np.maximum(high, -low)[pair]).sum(1)
    constants = constants - rounding(slopes.shape[1]) / 2 * size
    for _ in range(2):
        room = MARGIN - constants - np.minimum(slopes * low[pair], slopes * high[pair]).sum(1)
        room = np.where(np.isfinite(room), room, np.inf)
        empty[pair[room < 0]] = True
        # No input can move further from its best end than the room allows.
        reach = room[:, None] / abs(slopes)
        floor = np.where(slopes < 0, np.nextafter(high[pair] - reach, -np.inf), -np.inf)
        ceiling = np.where(slopes > 0, np.nextafter(low[pair] + reach, np.inf), np.inf)
        np.fmax.at(low, pair, floor)
        np.fmin.at(high, pair, ceiling)
        empty |= (low > high).any(1)
    hull = np.full(bounds.ranges[0].shape, [[[np.inf]], [[-np.inf]]])
    np.minimum.at(hull[0], box[~empty], low[~empty])
    np.maximum.at(hull[1], box[~empty], high[~empty])
    still_open = np.zeros_like(is_open)
    still_open[box, case] = ~empty
    return still_open, hull
