"""Keeps from solvers the numbers that they would silently change or misread as infeasible."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from reluproof.ir.program import Program

SMALLEST_ENTRY = 1e-9  # solvers drop anything up to this size
LARGEST_NUMBER = 1e15  # and refuse anything from this size on, or read it as infinite

_last = threading.local()


class UnsafeProgram(Exception):
    """No solver's answer to this program would mean anything."""


def prepared(program: Program) -> Program:
    """The program, or a slight relaxation of it, as `Backend.solve` may assume it to be."""
    lower = np.concatenate([program.lower, program.row_lower])
    upper = np.concatenate([program.upper, program.row_upper])
    quadratic = [] if program.quadratic is None else [program.quadratic]
    numbers = [program.cost, *quadratic, lower[lower != -np.inf], upper[upper != np.inf]]
    if not abs(np.concatenate([*numbers, [program.offset]])).max() < LARGEST_NUMBER:
        raise UnsafeProgram("a cost or bound is NaN or too large for a solver")
    if (lower > upper).any():
        raise UnsafeProgram("a lower bound lies above its upper bound")
    if quadratic and (program.integer.any() or (quadratic[0] < 0).any()):
        raise UnsafeProgram("a quadratic program must be convex and have no integer column")

    # The same matrix gives the same object again, so that a backend can stay warm.
    if getattr(_last, "matrix", None) is not program.matrix:
        _last.parts = _split(program.matrix)
        _last.matrix = program.matrix
    kept, dropped = _last.parts
    if dropped is None:
        return program if kept is program.matrix else replace(program, matrix=kept)
    reach = np.maximum(abs(program.lower), abs(program.upper))
    effect = dropped @ reach * (1 + 1e-6)  # with room for the rounding of this sum
    lower, upper = program.row_lower - effect, program.row_upper + effect
    np.nextafter(lower, -np.inf, out=lower, where=effect > 0)
    np.nextafter(upper, np.inf, out=upper, where=effect > 0)
    return replace(program, matrix=kept, row_lower=lower, row_upper=upper)


def _split(matrix: Any) -> tuple[Any, Any]:
    """The entries that a solver keeps, and the sizes of the others, if there are any."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    sizes = abs(matrix.data)
    if not sizes.max(initial=0) < LARGEST_NUMBER:
        raise UnsafeProgram("a coefficient is NaN or too large for a solver")
    small = sizes <= SMALLEST_ENTRY
    if not small.any():
        return matrix, None
    kept, dropped = matrix.copy(), abs(matrix)
    kept.data[small] = dropped.data[~small] = 0
    kept.eliminate_zeros()
    dropped.eliminate_zeros()
    return kept, dropped
