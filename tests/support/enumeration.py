"""Linear programs on small dense networks, written apart from the product.

Layers are pairs (weights as outputs x inputs, bias), with ReLUs between them. An affine form is a
row [coefficients, constant].
"""

import math

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import linprog


def least(form, rows, ranges):
    """The minimum of a form where all `rows` are at most zero; infinite if that is nowhere."""
    rows = np.reshape(rows, (-1, len(form)))
    found = linprog(form[:-1], rows[:, :-1], -rows[:, -1], bounds=ranges)
    assert found.status in (0, 2), found.message
    return found.fun + form[-1] if found.status == 0 else math.inf


def _affine(layer, forms):
    totals = layer[0] @ forms
    totals[:, -1] += layer[1]
    return totals


def patterns(layers, lower, upper):
    """For each ReLU pattern that occurs in the box: its rows, and the forms of the outputs."""
    ranges, count = list(zip(lower, upper, strict=True)), len(lower)
    found = [([], _affine(layers[0], np.eye(count, count + 1)))]
    for layer in layers[1:]:
        for neuron in range(layer[0].shape[1]):
            own = np.arange(layer[0].shape[1])[:, None] == neuron
            found = [
                (split, np.where(own & (sign < 0), 0, forms))
                for rows, forms in found
                for sign in (1, -1)
                for split in [[*rows, -sign * forms[neuron]]]
                if least(np.zeros(count + 1), split, ranges) == 0
            ]
        found = [(rows, _affine(layer, forms)) for rows, forms in found]
    return found


def exact_range(layers, lower, upper):
    """The lower and upper end of each output."""
    ranges = list(zip(lower, upper, strict=True))
    sides = [
        [[least(sign * form, rows, ranges) for form in forms] for sign in (1, -1)]
        for rows, forms in patterns(layers, lower, upper)
    ]
    return np.min(sides, axis=0) * [[1], [-1]]


def best_lead_and_distance(layers, lower, upper, x, target, order):
    """The most by which a class leads all others, and the least distance at which it ties them."""
    count, ranges = len(x), list(zip(lower, upper, strict=True))
    spend = np.ones((count, 1)) if order == math.inf else np.eye(count)

    def widened(rows, on_extra):
        rows = np.reshape(rows, (-1, count + 1))
        return np.hstack([rows[:, :-1], on_extra + np.zeros((len(rows), 1)), rows[:, -1:]])

    def minimum(rows, extra):
        form = np.concatenate([np.zeros(count), np.ones(extra), [0]])
        return least(form, np.vstack(rows), ranges + [(None, None)] * extra)

    steps = np.column_stack([np.eye(count), -x])
    norm, unused = [widened(sign * steps, -spend) for sign in (1, -1)], 0 * spend[0]
    lead, distance = -math.inf, math.inf
    for rows, forms in patterns(layers, lower, upper):
        behind = np.delete(forms, target, 0) - forms[target]
        lead = max(lead, own := -minimum([widened(rows, 0), widened(behind, -1)], 1))
        if own >= 0:
            distance = min(
                distance, minimum([widened([*rows, *behind], unused), *norm], len(unused))
            )
    return lead, distance


def triangle_ranges(layers, lower, upper):
    """Each layer's range when the ReLUs before it are relaxed to triangles on those ranges."""
    ranges, found = list(zip(lower, upper, strict=True)), []
    rows, forms = np.zeros((0, len(lower) + 1)), np.eye(len(lower), len(lower) + 1)
    for layer in layers:
        z, size = _affine(layer, forms), len(layer[1])
        low, high = (np.array([s * least(s * form, rows, ranges) for form in z]) for s in (1, -1))
        found.append(np.array([low, high]))
        rows, z = (np.insert(part, [-1] * size, 0, axis=1) for part in (rows, z))
        forms = block_diag(np.zeros((0, len(ranges))), np.eye(size), np.zeros((0, 1)))
        left, right = np.minimum(low, 0), np.maximum(high, 0)
        chord = z.copy()
        chord[:, -1] -= left
        chord *= (right / np.maximum(right - left, 1e-300))[:, None]
        rows, ranges = np.vstack([rows, z - forms, forms - chord]), ranges + [(0, None)] * size
    return found
