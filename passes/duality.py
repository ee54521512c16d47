"""The rigorous value of a bound on a reduced network, as a pure function of its multipliers.

For any multipliers lam, subtracting lam * (z - its definition) leaves the objective unchanged and
splits it into one term per neuron, nu * relu(z) - lam * z, and a linear term in the inputs. Each
is minimised alone. Whatever chose the multipliers, a heuristic or a solver, needs no trust.
"""

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers
from reluproof.ir.reduced import Reduced
from reluproof.passes.boxes import minimise_in_ball
from reluproof.passes.rounding import allowance


def dual_bound(reduced: Reduced, multipliers: Multipliers, lower: Array, upper: Array) -> Array:
    """A lower bound for each row of `multipliers`, given neuron bounds for each or for all."""
    on_rows = np.hstack([multipliers.neurons, multipliers.outputs], dtype=np.float64)
    lam = on_rows[:, : reduced.neurons]
    slopes, nu = np.hsplit(on_rows @ reduced.matrix, [reduced.inputs])
    bound = on_rows @ reduced.offset - np.abs(on_rows) @ reduced.error
    if multipliers.curvature is None:
        ends = (nu * np.maximum(z, 0) - lam * z for z in (lower, np.clip(0, lower, upper), upper))
        bound += np.minimum.reduce(list(ends)).sum(1) + _input_minimum(reduced, slopes)
    else:
        bound += _quadratic_terms(reduced, multipliers, slopes, nu, lam, lower, upper)
    return np.where(np.isfinite(bound), bound, -np.inf)


def _input_minimum(reduced: Reduced, slopes: Array) -> Array:
    value, ones = -np.abs(slopes).sum(1), np.ones(reduced.inputs)
    for ball in reduced.box.balls:
        value = np.fmax(value, minimise_in_ball(slopes, -ones, ones, ball)[0])
    return value


def _quadratic_terms(
    reduced: Reduced,
    multipliers: Multipliers,
    slopes: Array,
    nu: Array,
    lam: Array,
    lower: Array,
    upper: Array,
) -> Array:
    """Add q (z - z0)^2 to each neuron and subtract mu (t - t0)^2 from each input.

    That can only lower the sum if diag(mu) - A' diag(q) A is positive semidefinite.
    """
    first = reduced.stages[0]
    rows = reduced.matrix[first, : reduced.inputs]
    mu, t0 = np.asarray(multipliers.convexifier, float), np.asarray(multipliers.anchor, float)
    q, z0 = np.zeros_like(lam), np.zeros_like(lam)
    q[:, first], z0[:, first] = multipliers.curvature, t0 @ rows.T + reduced.offset[first]

    def piece(slope: Array, start: Array, stop: Array) -> Array:
        # A convex function lies above its tangent, wherever the tangent is taken.
        with np.errstate(all="ignore"):
            z = np.clip(np.where(q > 0, z0 - slope / (2 * q), start), start, stop)
        tangent = slope + 2 * q * (z - z0)
        drop = np.minimum(tangent * (start - z), tangent * (stop - z))
        return slope * z + q * (z - z0) ** 2 + drop

    kink = np.clip(0, lower, upper)
    inactive = np.where(lower <= 0, piece(-lam, lower, kink), np.inf)
    active = np.where(upper >= 0, piece(nu - lam, kink, upper), np.inf)
    inputs = -mu * (1 + t0**2) - np.abs(slopes + 2 * mu * t0)
    reach = 1 + np.abs(z0)
    drift = (2 + np.abs(t0).max(1, keepdims=True)) * reduced.error[: reduced.neurons]
    size = (q * reach**2).sum(1) + (mu * (1 + np.abs(t0)) ** 2).sum(1)
    value = np.minimum(inactive, active).sum(1) + inputs.sum(1) - 2 * (q * reach * drift).sum(1)
    convex = [_dominates(*pair, rows) for pair in zip(mu, q[:, first], strict=True)]
    return np.where(convex, value - allowance(sum(reduced.matrix.shape)) * size, -np.inf)


def _dominates(mu: Array, q: Array, rows: Array) -> bool:
    """Whether diag(mu) - rows' diag(q) rows is positive semidefinite, rounding included."""
    if not ((mu > 0).all() and (q >= 0).all()):
        return False
    factor = np.sqrt(q[q > 0, None]) * rows[q > 0] / np.sqrt(mu)
    gram = factor @ factor.T
    shift = allowance(sum(factor.shape)) * (gram.trace() + len(gram))
    try:
        return bool(np.isfinite(np.linalg.cholesky((1 - shift) * np.eye(len(gram)) - gram)).all())
    except np.linalg.LinAlgError:
        return False
