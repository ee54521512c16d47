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
from reluproof.passes.convexity import dominates
from reluproof.passes.lifting import Lifted
from reluproof.passes.rounding import allowance


def dual_bound(reduced: Reduced, multipliers: Multipliers, lower: Array, upper: Array) -> Array:
    """A lower bound for each row of `multipliers`, given neuron bounds for each or for all."""
    on_rows = np.hstack([multipliers.neurons, multipliers.outputs], dtype=np.float64)
    lam = on_rows[:, : reduced.neurons]
    slopes, nu = np.hsplit(reduced.coefficients(lam, multipliers.outputs), [reduced.inputs])
    bound = on_rows @ reduced.offset - np.abs(on_rows) @ reduced.error
    ends = (nu * np.maximum(z, 0) - lam * z for z in (lower, np.clip(0, lower, upper), upper))
    bound += np.minimum.reduce(list(ends)).sum(1) + _input_minimum(reduced, slopes)
    return np.where(np.isfinite(bound), bound, -np.inf)


def _input_minimum(reduced: Reduced, slopes: Array) -> Array:
    value, ones = -np.abs(slopes).sum(1), np.ones(reduced.inputs)
    for ball in reduced.box.balls:
        value = np.fmax(value, minimise_in_ball(slopes, -ones, ones, ball)[0])
    return value


def quadratic_bound(lifted: Lifted, multipliers: Multipliers, lower: Array, upper: Array) -> Array:
    """Also add q (z - z0)^2 to each neuron, and subtract mu (x - x0)^2 from each lifted input.

    That can only lower the sum if diag(mu) - A' diag(q) A is positive semidefinite.
    """
    inputs, neurons = lifted.reduced.inputs, lifted.reduced.neurons
    weights, lam, q, mu, x0 = (np.array(part, float) for part in vars(multipliers).values())
    on_rows, rows = np.hstack([lam, weights]), lifted.matrix[:neurons]
    # On [-1, 1], -mu (x - x0)^2 is at least 2 mu x0 x - mu (1 + x0^2).
    on_inputs, on_residuals = np.hsplit(on_rows @ lifted.matrix + 2 * mu * x0, [inputs])
    bound = on_rows @ lifted.offset - np.abs(on_rows) @ lifted.error - (mu * (1 + x0**2)).sum(1)
    bound -= np.abs(on_inputs).sum(1) + on_residuals.sum(1)
    ties = on_residuals / lifted.half  # a residual x is (relu(z) - slope z) / half - 1
    nu = np.hstack([ties, weights @ lifted.last])
    lam[:, : len(lifted.slope)] += ties * lifted.slope
    z0 = x0 @ rows.T + lifted.offset[:neurons]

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
    bound += np.minimum(inactive, active).sum(1)
    reach = 1 + np.abs(z0)
    drift = (2 + np.abs(x0).max(1, keepdims=True, initial=0)) * lifted.error[:neurons]
    size = (q * reach**2).sum(1) + (mu * (1 + np.abs(x0)) ** 2).sum(1) + np.abs(ties) @ lifted.half
    bound -= (
        2 * (q * reach * drift).sum(1)
        + allowance(sum(lifted.matrix.shape)) * size
        + allowance(0) * np.abs(ties).sum(1)
    )
    convex = [dominates(*pair, rows) for pair in zip(mu, q, strict=True)]
    return np.where(np.array(convex, bool) & np.isfinite(bound), bound, -np.inf)
