"""What can be worked out about a program without a solver."""

import math

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.program import Program


def objective_value(program: Program, point: Array) -> float:
    curvature = 0.0 if program.quadratic is None else program.quadratic @ point**2
    return float(program.cost @ point + curvature + program.offset)


def is_feasible(program: Program, point: Array, tolerance: float) -> bool:
    """Whether all constraints hold within `tolerance`, which is relative for terms above 1."""
    whole = point[program.integer]
    if whole.size and abs(whole - whole.round()).max() > tolerance:
        return False
    excess = np.maximum(program.lower - point, point - program.upper)
    if not (excess <= tolerance * np.maximum(abs(point), 1)).all():
        return False
    activity = program.matrix @ point
    excess = np.maximum(program.row_lower - activity, activity - program.row_upper)
    return bool(
        (excess <= tolerance).all()
        or (excess <= tolerance * np.maximum(abs(program.matrix) @ abs(point), 1)).all()
    )


def dual_bound(program: Program, duals: Array) -> float:
    """The Lagrangian lower bound on the minimum. It holds for any duals, up to rounding."""
    sides = np.where(duals > 0, program.row_lower, program.row_upper)
    usable = np.isfinite(sides)
    duals = np.where(usable, duals, 0)
    slope = program.cost - program.matrix.T @ duals
    curvature = np.zeros(len(slope)) if program.quadratic is None else program.quadratic
    best = np.where(slope > 0, -math.inf, math.inf)
    np.divide(-slope, 2 * curvature, out=best, where=curvature > 0)
    best = best.clip(program.lower, program.upper)
    if not np.isfinite(best).all():
        return -math.inf
    return float(duals[usable] @ sides[usable] + (slope + curvature * best) @ best + program.offset)
