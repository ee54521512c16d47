"""Decides small problems in rational arithmetic, where ties or cancellation defeat floats."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.passes.propagation import Propagation
from reluproof.search.attack import products
from reluproof.search.problem import Problem

_MOST_PRODUCTS = 4000
_MOST_INPUTS = 24

_rational: Callable[[Array], Any] = np.frompyfunc(Fraction, 1, 1)


def is_tractable(problem: Problem) -> bool:
    network = problem.network
    return (
        not problem.region.balls
        and problem.free_count <= _MOST_INPUTS
        and products(network) <= _MOST_PRODUCTS
        and all(layer.is_exact for layer in network.layers)
    )


def exact_points(problem: Problem, deadline: Deadline) -> Iterator[Array]:
    """The deepest point, rounded, of each ReLU pattern that meets a case. None means a proof."""
    layers, region = problem.network.layers, problem.region
    bounds = Propagation(problem.network, problem.boxes, deadline).finish().layers
    free = np.flatnonzero(region.upper > region.lower)
    # Every value is an affine form [coefficients, constant] in the offsets from the lower corner.
    inputs = _rational(np.column_stack([np.eye(len(region.lower))[:, free], region.lower]))
    widths = _rational(region.upper[free]) - _rational(region.lower[free])
    box = list(np.column_stack([_rational(np.eye(len(free))), -widths]))
    matrices = [
        [(s, _rational(op.rows(np.arange(layer.size)).toarray())) for s, op in layer.terms]
        for layer in layers
    ]

    def affine(values: list[Array]) -> Array:
        index = len(values) - 1
        forms = _rational(
            np.column_stack([np.zeros((layers[index].size, len(free))), layers[index].bias])
        )
        return sum((matrix @ values[source] for source, matrix in matrices[index]), forms)

    def explore(
        values: list[Array], forms: Array, neuron: int, rows: list[Array]
    ) -> Iterator[Array]:
        index = len(values) - 1
        if index == len(layers) - 1:
            for members in problem.members:
                closed, strict = forms[members & ~problem.strict], forms[members & problem.strict]
                offsets = _deepest([*rows], [*closed], [*strict], deadline)
                if offsets is not None:
                    yield (inputs @ np.append(offsets, 1)).astype(float)
            return
        unstable = np.flatnonzero(bounds[index].unstable[0, neuron:]) + neuron
        if not len(unstable):
            values = [*values, forms * bounds[index].live[:, None]]
            yield from explore(values, affine(values), 0, rows)
            return
        for sign in (1, -1):
            split = [*rows, -sign * forms[unstable[0]]]
            if _minimise(split, [], deadline) is not None:
                after = forms.copy()
                after[unstable[0]] *= sign > 0
                yield from explore(values, after, unstable[0] + 1, split)

    return explore([inputs], affine([inputs]), 0, box)


def _deepest(
    rows: list[Array], closed: list[Array], strict: list[Array], deadline: Deadline
) -> Array | None:
    """A point where `rows` and `closed` are at most zero and `strict` are below it."""
    found = _minimise(rows, closed + strict, deadline)
    if found is not None and found[0] == 0 and strict:
        found = _minimise(rows + closed, strict, deadline)
        return found[1] if found is not None and found[0] < 0 else None
    return found[1] if found is not None and found[0] <= 0 else None


def _minimise(
    rows: list[Array], goals: list[Array], deadline: Deadline
) -> tuple[Fraction, Array] | None:
    """The least s >= -1 with `goals` <= s, `rows` <= 0 and x >= 0, and its x; None if infeasible.

    The dual simplex method with Bland's rule, on the table [x, s + 1, constant] of the slacks.
    """
    count = len((rows or goals)[0]) - 1
    table = np.array([np.insert(-form, count, 0) for form in rows + goals], dtype=object)
    table[len(rows) :, count] += 1
    table[len(rows) :, -1] -= 1
    table = _rational(np.vstack([np.eye(count + 1, count + 2, dtype=int), table]))
    names = list(range(count + 1))  # the row of the variable in each column
    while len(violated := np.flatnonzero(table[:, -1] < 0)):
        deadline.check()
        row = table[violated[0]].copy()
        able = [column for column in range(count + 1) if row[column] > 0]
        if not able:
            return None
        column = min(able, key=lambda at: (table[count, at] / row[at], names[at]))
        factors = table[:, column] / row[column]
        table -= np.outer(factors, row)
        table[:, column], names[column] = factors, int(violated[0])
    return table[count, -1] - 1, table[:count, -1]
