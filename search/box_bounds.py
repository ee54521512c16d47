"""One round of input splitting: bound a batch of boxes, shrink them, and score their sides."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.passes.propagation import Propagation
from reluproof.passes.rounding import LEAST_MARGIN, allowance

F32 = np.float32
_SHRINK_ROUNDS = 2
_SHRINK_PADDING = 1e-7  # of a width: room for a checker's own rounding
_MIXING_STEPS = 4
_DEPTH_DISCOUNT = 0.5  # a loose early layer loosens all later ones too


class Forms(NamedTuple):
    """For each pair of a box and a case open in it, affine functions that no point of the case
    makes positive. The last two bound the sum of the case's rows with the box's `weights`."""

    box: Array
    case: Array
    slopes: Array  # (pairs, forms, inputs)
    constants: Array
    weights: Array  # (boxes, rows)
    guides: Array  # (boxes, inputs): where the last form's lower slopes are exact
    reaching: list[Array]  # by layer: the coefficients of the form before the last


def linear_forms(propagation: Propagation, members: Array, is_open: Array) -> Forms:
    boxes, (box, case) = propagation.boxes, np.nonzero(is_open)
    lower, upper, table = boxes.lower[box], boxes.upper[box], _row_table(members)[case]
    weights = np.zeros((len(boxes), members.shape[1]), F32)
    slopes, constants = np.zeros((len(box), 0, lower.shape[1])), np.zeros((len(box), 0))
    if table.shape[1] > 1:
        owner, row = np.nonzero(is_open @ members)
        slopes, constants = propagation.output_forms(
            row[:, None] == np.arange(weights.shape[1]), owner
        )
        place = np.searchsorted(
            owner * weights.shape[1] + row, box[:, None] * weights.shape[1] + table
        )
        slopes, constants = slopes[place], constants[place]
        np.maximum.at(weights, (box[:, None], table), _mixture(slopes, constants, lower, upper))
    else:
        weights[:] = 1
    reaching = [np.zeros((len(box), layer.size), F32) for layer in propagation.network.layers]

    def watch(step: slice, layer: int, coefficients: Array) -> None:
        reaching[layer][step] = coefficients

    sums = weights[box] * members[case]
    slope, constant = propagation.output_forms(sums, box, watch)
    # Where the bound is lowest, a slope that suits the whole box may be the very thing at fault.
    worst_last = np.argsort(-propagation.form_minimum(slope, constant, box))
    guides = boxes.center.copy()
    guides[box[worst_last]] = np.where(slope > 0, lower, upper)[worst_last]
    guided = propagation.guided_by(guides).output_forms(sums, box)
    slopes = np.concatenate([slopes, slope[:, None], guided[0][:, None]], axis=1)
    constants = np.column_stack([constants, constant, guided[1]])
    return Forms(box, case, slopes, constants, weights, guides, reaching)


def _row_table(members: Array) -> Array:
    """The rows of each case, with its first repeated to fill the table."""
    table = np.argsort(~members, axis=1, kind="stable")[:, : members.sum(1).max()]
    return np.where(np.take_along_axis(members, table, 1), table, table[:, :1])


def _mixture(slopes: Array, constants: Array, lower: Array, upper: Array) -> Array:
    """Weights on each pair's forms whose sum has a high minimum on the box."""
    tilt = slopes * ((upper - lower) / 2)[:, None]
    level = constants + (slopes @ ((upper + lower) / 2)[:, :, None])[:, :, 0]
    reach = np.abs(tilt).sum(2) + 1e-9 * np.abs(level) + LEAST_MARGIN
    tilt, level = tilt / reach[:, :, None], level / reach
    logits = 3 * (level - level.max(1, keepdims=True))
    for step in range(_MIXING_STEPS):
        corner = -np.sign(np.exp(logits)[:, None] @ tilt)
        logits += (level + (tilt @ corner.transpose(0, 2, 1))[:, :, 0]) * (2 / (1 + step))
        logits -= logits.max(1, keepdims=True)
    weights = np.exp(logits) / reach
    return np.nan_to_num(weights / weights.max(1, keepdims=True), nan=1).astype(F32)


def shrunk(forms: Forms, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """Cut each pair's box down to where none of its forms is positive; marks the empty ones."""
    # Pairs are the last axis, so that every operation runs along long rows.
    slopes, lower, upper = forms.slopes.transpose(1, 2, 0).copy(), lower.T.copy(), upper.T.copy()
    rising, falling = np.maximum(slopes, 0), np.maximum(-slopes, 0)
    size = (np.abs(slopes) * np.maximum(upper, -lower)).sum(1) + np.abs(forms.constants.T)
    constants = forms.constants.T - allowance(len(lower)) * size
    empty = np.zeros(lower.shape[1], bool)
    for _ in range(_SHRINK_ROUNDS):
        room = LEAST_MARGIN - constants - (rising * lower - falling * upper).sum(1)
        room = np.where(np.isfinite(room), room, np.inf)
        empty |= (room < 0).any(0)
        padding = _SHRINK_PADDING * (upper - lower)
        lower, upper = (
            np.fmax(lower, upper - np.fmin.reduce(room[:, None] / np.abs(falling)) - padding),
            np.fmin(upper, lower + np.fmin.reduce(room[:, None] / np.abs(rising)) + padding),
        )
        empty |= (lower > upper).any(0)
    return lower.T, upper.T, empty


class Losses(NamedTuple):
    steepness: Array  # (boxes, inputs): how fast the loss grows with each side
    relaxation: Array  # what the unstable ReLUs cost the bound
    rounding: Array


def losses(propagation: Propagation, boxes: Array, reaching: list[Array]) -> Losses:
    """An unstable neuron's loss is in proportion to its range, which the Jacobian shares out."""
    network, free = propagation.network, np.flatnonzero(propagation.boxes.radius.any(0))
    radius = propagation.boxes.radius[boxes][:, None, free].astype(F32)
    seeds = (free[:, None] == np.arange(network.input_size)).astype(F32)
    tangents, discount = [np.tile(seeds, (len(boxes), 1))], 1.0
    steepness, (loss, error) = np.zeros((len(boxes), network.input_size)), np.zeros((2, len(boxes)))
    for layer, bounds, coefficients in zip(
        network.layers, propagation.layers, reaching, strict=True
    ):
        size = np.abs(coefficients)
        passes = bounds.lines[2, boxes]
        error += 4 * np.einsum("bm,bm->b", size * (passes > 0), bounds.error[boxes])
        parts = [operator.single.apply(tangents[source]) for source, operator in layer.terms]
        total = sum(parts[1:], parts[0]) if parts else np.zeros((len(tangents[0]), layer.size), F32)
        if layer.relu:
            jacobian = total.reshape(len(boxes), len(free), layer.size)
            gaps, magnitude = size * passes * np.maximum(-bounds.lower[boxes], 0), np.abs(jacobian)
            shares = (discount * gaps / ((radius @ magnitude)[:, 0] + 1e-30)).astype(F32)
            steepness[:, free] += (magnitude @ shares[:, :, None])[:, :, 0]
            loss += gaps.sum(1)
            total = (jacobian * passes[:, None].astype(F32)).reshape(total.shape)
            discount *= _DEPTH_DISCOUNT
        tangents.append(total)
    return Losses(steepness, loss, error)
