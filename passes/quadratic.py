"""Chooses multipliers for the quadratic bound, by a low-rank descent on its semidefinite program.

Treat the inputs as random, with mean t and a covariance of low rank, inside the box. A first-layer
neuron then has a mean and a variance, and the most that E relu(z) can be is attained on two points
(Scarf, 1958). The parabola that touches the ReLU at those points gives the neuron's multipliers.
Chords let every neuron swing over its whole range at once; the variances cannot all be that large.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers
from reluproof.ir.deadline import Deadline
from reluproof.ir.reduced import Reduced
from reluproof.passes.ascent import F32, Ascent, Estimate

RANK = 8
_TINY = F32(1e-9)
_STRETCHES = 1 + np.geomspace(1e-4, 1, 24)


class QuadraticAscent(Ascent):
    """`moments` is (subproblems, rank, inputs): the mean, then the factor of the covariance."""

    def __init__(
        self,
        reduced: Reduced,
        lower: Array,
        upper: Array,
        parameters: Array,
        weights: Array,
        moments: Array | None = None,
    ) -> None:
        lower, upper = (np.broadcast_to(b, (len(weights), reduced.neurons)) for b in (lower, upper))
        super().__init__(reduced, lower, upper, parameters, weights)
        self.first = reduced.stages[0]
        self.rows = np.ascontiguousarray(reduced.single[self.first, : reduced.inputs])
        if moments is None:
            noise = np.random.default_rng(0).standard_normal((RANK - 1, reduced.inputs), F32)
            moments = np.empty((len(weights), RANK, reduced.inputs), F32)
            moments[:, 0], moments[:, 1:] = -0.7 * np.sign(self.backward().T), 0.2 * noise
        self.moments = moments.astype(F32)
        self.pull = np.zeros_like(self.moments)

    def _envelope(self, mean: Array, variance: Array) -> Array:
        """Replace the first layer's chords by tangents to the parabolas; returns their curvature."""
        first = self.first
        low, high, unstable = self.low[first], self.high[first], self.unstable[first]
        radius = np.sqrt(mean**2 + variance) + _TINY
        # The two points are -radius and radius, unless the neuron's range cuts one off.
        left = np.where(radius > high, mean - variance / np.maximum(high - mean, _TINY), -radius)
        right = np.where(radius > -low, mean + variance / np.maximum(mean - low, _TINY), radius)
        left = np.minimum(np.maximum(np.minimum(left, -radius), low), -_TINY)
        right = np.maximum(np.minimum(np.maximum(right, radius), high), _TINY)
        span = right - left
        curvature = np.minimum(-left, right) / span**2 * unstable * ((left > low) | (right < high))
        tangent = right / span + curvature * (2 * mean - left - right)
        self.chord[first] = tangent * unstable + self.active[first]
        self.intercept[first] = (right / span * (mean - left) - tangent * mean) * unstable
        return curvature

    def _gradient(self) -> Array:
        """Set all multipliers for the present moments; returns minus the objective's gradient."""
        count, rank, inputs = self.moments.shape
        spread = (self.moments.reshape(-1, inputs) @ self.rows.T).reshape(count, rank, -1)
        mean = spread[:, 0].T + self.offset[self.first]
        curvature = self._envelope(mean, np.einsum("krm,krm->mk", spread[:, 1:], spread[:, 1:]))
        slopes = self.backward()
        self.curvature = (np.maximum(-self.nu[self.first], 0) * curvature).T
        spread *= 2 * self.curvature[:, None]
        descent = (spread.reshape(count * rank, -1) @ self.rows).reshape(self.moments.shape)
        descent[:, 0] = -slopes.T
        self.values[:inputs] = self.moments[:, 0].T
        return descent

    def run(self, steps: int, rate: float, deadline: Deadline, goal: float = 0.0) -> Estimate:
        """The estimate's value is the relaxation's at the last iterate, and not a bound."""
        for step in range(steps + 1):
            deadline.check()
            descent = self._gradient()
            value = self.forward()
            if step == 0:
                self.pull[:] = descent
                units, ceiling = self.parameter_units()
            self.pull += descent
            self.pull *= 0.5
            self.force = np.sqrt(np.einsum("krn,krn->kn", self.pull, self.pull)) + _TINY**2
            if step == steps:
                break
            self.moments += self.pull / self.force.mean(1)[:, None, None]
            length = np.sqrt(np.einsum("krn,krn->kn", self.moments, self.moments))
            self.moments /= np.maximum(length, 1)[:, None]
            self.theta += 2 * units * self.z * ((self.nu > 0) * self.unstable - self.side)
            np.clip(self.theta, 0, ceiling, out=self.theta)
            if self.combines:
                self.step_weights(rate * (1 - step / steps))
        self.slopes = -descent[:, 0]
        t = self.values[: self.reduced.inputs]
        return self.estimate(value, self.on_rows.copy(), self.theta, self.nu, t, self.z)

    def convexified(self, estimate: Estimate, chosen: Array) -> Multipliers:
        """Complete multipliers for the `chosen` subproblems of the latest run."""
        linear = estimate.multipliers[chosen]
        q, old = self.curvature[chosen], self.moments[chosen, 0]
        mu, anchor = self.force[chosen] / 2, np.empty_like(old)
        mu += 1e-4 * mu.mean(1, keepdims=True)
        pulls = self.slopes[chosen] + 2 * (q * (old @ self.rows.T)) @ self.rows
        for row, pull in enumerate(pulls):
            stretch, anchor[row] = _convexify(self.rows, q[row], mu[row], pull)
            mu[row] *= stretch
        linear.neurons[:, self.first] += 2 * q * ((old - anchor) @ self.rows.T)
        return replace(linear, curvature=q, convexifier=mu, anchor=anchor)


def _convexify(rows: Array, q: Array, mu: Array, slopes: Array) -> tuple[float, Array]:
    """The best multiple s of mu, and the minimiser, of slopes t - q (rows t)^2 + s mu (t^2 - 1)."""
    root = np.sqrt(mu)
    factor, pull = np.sqrt(q[q > 0, None]) * rows[q > 0] / root, slopes / root
    gram = factor @ factor.T
    if not np.isfinite(gram).all():
        return 1.0, np.zeros_like(mu)
    eigenvalues, vectors = np.linalg.eigh(gram)
    along = (factor @ pull) @ vectors
    stretches = max(eigenvalues.max(initial=0), 0.5) * _STRETCHES
    inverse_form = (pull @ pull + (along**2 / (stretches[:, None] - eigenvalues)).sum(1)) / stretches
    stretch = stretches[np.argmin(stretches * mu.sum() + inverse_form / 4)]
    correction = (vectors @ (along / (stretch - eigenvalues))).astype(F32) @ factor
    return float(stretch), -(pull + correction) / (2 * stretch * root)
