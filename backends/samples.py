"""Small programs whose answers are known without a solver, for the conformance suite."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from reluproof.ir.arrays import Array
from reluproof.ir.program import Program


def program(
    cost: ArrayLike,
    matrix: ArrayLike,
    row_lower: ArrayLike = -np.inf,
    row_upper: ArrayLike = np.inf,
    lower: ArrayLike = 0,
    upper: ArrayLike = 1,
    integer: ArrayLike = False,
    offset: float = 0.0,
) -> Program:
    """A program from a dense matrix; a single number stands for a whole vector."""
    columns = np.size(cost)
    dense = np.asarray(matrix, float).reshape(-1, columns)
    return Program(
        np.asarray(cost, float),
        csr_array(dense),
        np.full(len(dense), row_lower, float),
        np.full(len(dense), row_upper, float),
        np.full(columns, lower, float),
        np.full(columns, upper, float),
        np.full(columns, integer, bool),
        offset,
    )


def every_kind_of_row() -> tuple[Program, float]:
    """An upper, a lower, an equal, a ranged, a free and an empty row, and the minimum."""
    matrix = np.vstack([np.eye(4), np.ones(4), np.zeros(4)])
    row_lower = [-np.inf, -2, 1 / 3, -3, -np.inf, -1]
    row_upper = [1.5, np.inf, 1 / 3, -1, np.inf, 1]
    return program(
        [-1, 2, 3, -1], matrix, row_lower, row_upper, -5, [5, 5, 5, -0.5], offset=10
    ), 6.5


def knapsack(seed: int, size: int = 12, spread: float = 1.0) -> tuple[Program, float]:
    """A knapsack and its minimum. Values per weight differ by up to `spread`."""
    random = np.random.default_rng(seed)
    weights = random.integers(10, 60, size)
    cost, room = -weights * (1 + spread * random.random(size)) / 100, weights.sum() // 2
    choices = np.array(list(product((0, 1), repeat=size)))
    best = (choices[choices @ weights <= room] @ cost).min()
    return program(cost, weights, row_upper=room, integer=True, offset=1.0), float(best) + 1


def relu_sum(seed: int, size: int = 8) -> tuple[Program, float]:
    """The big-M encoding of a sum of ReLUs of one input, whose minimum is at a kink or an end."""
    random = np.random.default_rng(seed)
    slopes, weights = random.normal(size=(2, size))
    kinks = random.uniform(-0.9, 0.9, size)
    bias = -slopes * kinks
    low, high = bias - abs(slopes), bias + abs(slopes)
    minus_z, eye = -slopes[:, None], np.eye(size)
    # Columns x, y, a: y >= z, y <= z - low (1 - a), y <= high a.
    matrix = np.block(
        [[minus_z, eye, 0 * eye], [minus_z, eye, -low * eye], [0 * minus_z, eye, -high * eye]]
    )
    free, zeros = np.full(size, np.inf), np.zeros(size)
    encoded = program(
        np.r_[0, weights, zeros],
        matrix,
        np.r_[bias, -free, -free],
        np.r_[free, bias - low, zeros],
        np.r_[-1, zeros, zeros],
        np.r_[1, high, zeros + 1],
        np.arange(2 * size + 1) > size,
    )
    inputs = np.r_[-1, 1, kinks]
    return encoded, float((np.maximum(inputs[:, None] * slopes + bias, 0) @ weights).min())


def market_split(rows: int = 7, size: int = 60) -> tuple[Program, Array]:
    """A feasible program that takes any solver very long, and a point of it of value 0.

    The family is from Cornuéjols and Dawande, "A class of hard small 0-1 programs".
    """
    random = np.random.default_rng(0)
    matrix, point = random.integers(1, 100, (rows, size)), random.integers(0, 2, size).astype(float)
    cost = random.random(size)
    split = program(
        cost, matrix, matrix @ point, matrix @ point, integer=True, offset=-cost @ point
    )
    return split, point
