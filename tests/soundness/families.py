"""Seeded families of hard questions. Each takes a random generator and yields without end."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import hadamard
from soundness.planes import HAIR, NORMS, Plane, pick
from soundness.questions import BALLS, Question, Subject

import reluproof as rp

_HIDDEN = ([5], [4, 3], [4, 4], [3, 3, 3])
_COPIES = (1, 1, 1, 2, 16, 16)  # 2, 4 or 32 inputs


def random_layers(random, hidden=None):
    """Kinks and class boundaries cross the domain."""
    values, layers = random.uniform(-0.7, 0.7, (16, 2)), []
    for inputs, outputs in pairwise([2, *(hidden or pick(random, _HIDDEN)), pick(random, (2, 3))]):
        weights = random.normal(size=(outputs, inputs))
        totals = values @ weights.T
        layers.append([weights, totals.std(0) * random.normal(size=outputs) / 2 - totals.mean(0)])
        values = np.maximum(totals + layers[-1][1], 0)
    return layers


def _asked(random, layers, ask=Plane.near_optimum, copies=None, center=None):
    center = random.uniform(-0.5, 0.5, 2) if center is None else center
    plane = Plane(random, layers, center, copies or pick(random, _COPIES))
    while True:
        yield ask(plane)


def _add_neuron(layers, depth, weights, bias, outgoing):
    layer, after = layers[depth : depth + 2]
    layer[:] = np.vstack([layer[0], weights]), np.append(layer[1], bias)
    after[0] = np.column_stack([after[0], outgoing])


def near_optimum(random):
    return _asked(random, random_layers(random))


def wide(random):
    """Enough unstable first-layer ReLUs, over enough inputs, for the quadratic bound."""
    return _asked(random, random_layers(random, pick(random, ([20], [20, 3]))), copies=16)


def rescaled(random):
    layers, before = random_layers(random), 1.0
    for layer in layers:
        by_neuron = layer is not layers[-1] and random.random() < 0.5
        scale = 10.0 ** random.integers(-6, 7, len(layer[1]) if by_neuron else 1)
        layer[:], before = (scale[:, None] * layer[0] / before, scale * layer[1]), scale
    return _asked(random, layers)


def degenerate(random):
    """Dead, constant, all-zero, duplicate and mirrored neurons."""
    layers = random_layers(random, pick(random, ([3], [3, 2])))
    for _ in range(4):
        depth = random.integers(len(layers) - 1)
        row, bias = (part[0] for part in layers[depth])
        neuron = pick(
            random, [(row, -1e3), (0 * row, 0.3), (0 * row, 0), (row, bias), (-row, -bias)]
        )
        outgoing = layers[depth + 1][0][:, 0]
        _add_neuron(layers, depth, *neuron, pick(random, (-1, 0, 0.3, 1)) * outgoing)
    return _asked(random, layers)


def zero_width(random):
    return _asked(random, random_layers(random), Plane.zero_width)


def ties(random):
    sizes = pairwise([2, *pick(random, ([4], [3, 3])), pick(random, (2, 3))])
    layers = [
        [random.integers(-1, 2, (m, n)) * 1.0, random.integers(-2, 3, m) / 4] for n, m in sizes
    ]
    return _asked(random, layers, Plane.tied, center=random.integers(-4, 5, 2) / 8)


def cancelling(random):
    """Twin neurons with huge opposite weights, or a huge bias that the next layer takes back."""
    layers, huge = (
        random_layers(random, pick(random, ([3], [3, 2]))),
        10.0 ** random.integers(4, 17),
    )
    depth = random.integers(len(layers) - 1)
    row, outgoing = random.normal(size=len(layers[depth][0][0])), layers[depth + 1][0][:, 0]
    if random.random() < 0.5:
        bias = pick(random, (0.1, 30.0))
        for sign in (1, -1):
            _add_neuron(layers, depth, row, bias, sign * huge * outgoing)
    else:
        _add_neuron(layers, depth, row, huge, np.sign(outgoing))
        layers[depth + 1][1] -= huge * np.sign(outgoing)
    return _asked(random, layers)


def spike(random):
    """Three steep ReLUs that add up to zero outside a strip as thin as 1e-9."""
    layers, steepness = random_layers(random, [2]), 2.0 ** random.integers(8, 31)
    row, bias = steepness * random.integers(1, 9, 2) / 8, steepness * random.integers(-8, 9) / 32
    outgoing = 4 * random.normal(size=len(layers[1][1]))
    for shift, weight in (1, 1), (0, -2), (-1, 1):
        _add_neuron(layers, 0, row, bias + shift, weight * outgoing)
    return _asked(random, layers)


def hairline(random):
    return _asked(random, random_layers(random, pick(random, ([3], [2, 2]))), Plane.hairline)


def needle(random):
    """Class 1 is flat at zero, but for a peak of a known height around one planted point.

    Its logit is relu(height - cost), where cost sums |a| + |b| - |a + b| / 2 over pairs of affine
    functions that vanish at the point. All numbers are short binary fractions, so that is exact.
    """
    inputs, pairs = pick(random, ((2, 1), (3, 2), (3, 2), (20, 2), (20, 3)))
    point, height = random.integers(-24, 25, inputs) / 64, 2.0 ** -random.integers(4, 11)
    rows = random.integers(-4, 5, (2 * pairs, inputs)) / 8 + 2 * np.eye(2 * pairs, inputs)
    rows = np.vstack([rows, rows[:pairs] + rows[pairs:]])
    rows, costs = np.vstack([rows, -rows]), np.tile(np.repeat([1, 1, -0.5], pairs), 2)
    layers = [(rows, -rows @ point), ([-costs], [height]), ([[0], [1]], [height / 2, 0])]
    subject = Subject(layers, point + random.uniform(-0.3, 0.3, inputs), [1])
    while True:
        order = pick(random, (*NORMS, math.inf, math.inf))
        distance = float(np.linalg.norm(point - subject.x, order))
        margin = pick(random, (0, height / 2 - HAIR, height / 2 + HAIR, height))
        optima = {"feasibility": None, "worst": (height / 2,) * 2}
        if inputs < 20:  # with more, the least distance and any optimum in L2 take seconds
            optima["closest"] = 0, distance
        elif order == 2:
            del optima["worst"]
        ball = BALLS[order](distance * random.uniform(1.01, 1.5))
        yield Question(subject, ball, margin, order, margin < height / 2, optima)


def bent(random):
    """The sum of relu(H t) for a Hadamard matrix of order 16, where linear bounds give 136.

    On [-1, 1]^16 it is (|H t|_1 + 16 t_0) / 2, at most (64 + 16) / 2 by Cauchy-Schwarz, and a bent
    function attains that. Four more inputs add up to 4 through a ReLU that is always active.
    """
    x, radius = random.integers(-16, 17, 20) / 64, random.integers(1, 9) / 16
    rows = np.zeros((17, 20))
    rows[:16, :16], rows[16, 16:] = random.permutation(hadamard(16)), 1
    rows = (rows * random.choice([-1, 1], 20))[:, random.permutation(20)]
    first = rows, 4.0 * (np.arange(17) == 16) - rows @ x
    head = [([np.zeros(17), np.ones(17)], [4, 0])]
    if random.random() < 0.5:
        head = [([np.ones(17)], [-4 - 16 * radius]), ([[0], [1]], [0, 16 * radius])]
    subject = Subject([first, *head], x, [1])
    while True:
        share = pick(random, (1 - HAIR, 0.98, random.uniform(1.1, 1.5), random.uniform(1.1, 1.5)))
        margin = 44 * radius * share
        yield Question(
            subject, rp.LInfBall(radius), margin, math.inf, share < 1, {"feasibility": None}
        )


class Family(NamedTuple):
    questions: Callable
    share: int  # of the networks
    ill_conditioned: bool = False  # `unknown` is tolerated
    solvable: bool = True  # quickly, by a MIP solver


FAMILIES = {
    "near optimum": Family(near_optimum, 7),
    "rescaled": Family(rescaled, 4),
    "degenerate": Family(degenerate, 4),
    "zero width": Family(zero_width, 4),
    "ties": Family(ties, 4),
    "needle": Family(needle, 3),
    "wide": Family(wide, 1, solvable=False),
    "bent": Family(bent, 1, solvable=False),
    "cancelling": Family(cancelling, 2, ill_conditioned=True),
    "spike": Family(spike, 1, ill_conditioned=True),
    "hairline": Family(hairline, 1, ill_conditioned=True),
}
