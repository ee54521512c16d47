"""Chooses multipliers for the quadratic bound, by a low-rank descent on its semidefinite program.

Treat the inputs of the lifted network as random, with a mean and a covariance of low rank, inside
the box. A neuron then has a mean and a variance, and the most that E relu(z) can be is attained on
two points (Scarf, 1958). The parabola that touches the ReLU there gives the neuron's multipliers.
Chords let every neuron swing over its whole range at once; the variances cannot all be that large.
"""

from __future__ import annotations

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers
from reluproof.ir.deadline import Deadline
from reluproof.passes.ascent import F32, Estimate, stepped_weights
from reluproof.passes.convexity import convexified
from reluproof.passes.lifting import Lifted

RANK = 6
_PACE, _PACE_FLOOR, _MEMORY = F32(2), F32(0.2), 0.5
_SLACK = F32(0.01)  # variance that a residual keeps at the end of its range
_LEAST_VARIANCE = F32(4e-4)  # keeps the parabolas from growing sharp
_TINY = F32(1e-9)


class QuadraticAscent:
    """Subproblems are rows. `moments` is (subproblems, rank, inputs): the mean of the lifted
    inputs, then the factor of their covariance."""

    def __init__(
        self,
        lifted: Lifted,
        lower: Array,
        upper: Array,
        parameters: Array,
        weights: Array,
        moments: Array | None = None,
    ) -> None:
        self.lifted, self.reduced, count = lifted, lifted.reduced, len(weights)
        neurons, width, self.tied = self.reduced.neurons, lifted.matrix.shape[1], len(lifted.slope)
        self.low, self.high, self.theta = (
            np.broadcast_to(rows, (count, neurons)).astype(F32)
            for rows in (lower, upper, parameters)
        )
        self.unstable = ((self.low < 0) & (self.high > 0)).astype(F32)
        self.active = (self.low >= 0).astype(F32)
        self.side = 2 * self.active + self.unstable - 1
        self.weights, self.offset = weights.astype(F32), lifted.offset.astype(F32)
        self.base = np.append(lifted.slope, np.zeros(neurons - self.tied)).astype(F32)
        self.half = np.maximum(lifted.half.astype(F32), _TINY)
        self.z, self.top, self.tangent, self.bend, self.nu, self.lam, self.curvature = np.zeros(
            (7, count, neurons), F32
        )
        self.spreads: list[Array] = []
        self.wanted = np.zeros((count, self.tied), F32)  # the mean that each residual would take
        self._totals, self._averaged = [np.zeros((), F32)] * 5, 0
        if moments is None:
            noise = np.random.default_rng(0).standard_normal((RANK, width), F32)
            moments = np.tile(0.2 * noise, (count, 1, 1))
            moments[:, 0] = -0.7 * np.sign(self.weights @ lifted.single[neurons:])
        self.moments = moments.astype(F32)
        self.wanted[:] = self.moments[:, 0, self.reduced.inputs :]
        self.pull = np.zeros_like(self.moments)
        self.force = np.zeros((count, width), F32)

    def _forward(self) -> None:
        """Each neuron's moments, and residuals that respect them."""
        moments, inputs = self.moments, self.reduced.inputs
        flat = moments.reshape(-1, moments.shape[2])
        self.spreads = []
        for stage in self.reduced.stages:
            known = inputs + stage.start
            spread = flat[:, :known] @ self.lifted.single[stage, :known].T
            self.spreads.append(spread := spread.reshape(*moments.shape[:2], -1))
            mean = self.z[:, stage] = spread[:, 0] + self.offset[stage]
            self._envelope(stage, mean, _squares(spread[:, 1:]))
            if stage.stop <= self.tied:
                least = np.maximum(mean, 0) * self.unstable[:, stage] + mean * self.active[:, stage]
                ends = (
                    (h - self.base[stage] * mean) / self.half[stage] - 1
                    for h in (least, self.top[:, stage])
                )
                own = moments[:, :, known : inputs + stage.stop]
                own[:, 0] = np.clip(
                    np.minimum(np.maximum(self.wanted[:, stage], next(ends)), next(ends)), -1, 1
                )
                own[:, 1:] *= np.sqrt(
                    (1 - own[:, 0] ** 2 + _SLACK) / (_squares(own[:, 1:]) + 1e-20)
                )[:, None]

    def _envelope(self, stage: slice, mean: Array, variance: Array) -> None:
        """The value, slope and curvature at the mean of the parabola above each ReLU."""
        low, high, unstable = self.low[:, stage], self.high[:, stage], self.unstable[:, stage]
        radius = np.sqrt(mean**2 + variance + _LEAST_VARIANCE)
        # The two points are -radius and radius, unless the neuron's range cuts one off.
        left = np.where(radius > high, mean - variance / np.maximum(high - mean, _TINY), -radius)
        right = np.where(radius > -low, mean + variance / np.maximum(mean - low, _TINY), radius)
        left = np.minimum(np.maximum(np.minimum(left, -radius), low), -_TINY)
        right = np.maximum(np.minimum(np.maximum(right, radius), high), _TINY)
        span = right - left
        bend = np.minimum(-left, right) / span**2 * unstable * ((left > low) | (right < high))
        chord, active = right / span * unstable, self.active[:, stage]
        self.bend[:, stage] = bend
        self.tangent[:, stage] = chord + bend * (2 * mean - left - right) + active
        self.top[:, stage] = (
            chord * (mean - left)
            + active * mean
            + bend * ((mean - left) * (mean - right) + variance)
        )

    def _backward(self, memory: float) -> None:
        """Set all multipliers for the present moments, and average the descent into `pull`."""
        reduced, inputs, tied = self.reduced, self.reduced.inputs, self.tied
        descent = np.zeros_like(self.moments)
        flat = descent.reshape(-1, descent.shape[2])
        descent[:, 0] = -self.weights @ self.lifted.single[reduced.neurons :]
        self.nu[:, tied:] = self.weights @ self.lifted.last
        self.mu = np.empty_like(self.force)
        for stage, spread in zip(reversed(reduced.stages), reversed(self.spreads), strict=True):
            known, nu = inputs + stage.start, self.nu[:, stage]
            if stage.stop <= tied:
                own = slice(known, inputs + stage.stop)
                pull = self.pull[:, :, own]
                pull += (1 - memory) * (descent[:, :, own] - pull)
                mean, sideways = self.moments[:, 0, own], _squares(pull[:, 1:]) + _TINY**2
                self.force[:, own] = np.sqrt(sideways)
                self.wanted[:, stage] = (
                    pull[:, 0] / np.sqrt(pull[:, 0] ** 2 + sideways) * np.sqrt(1 + _SLACK)
                )
                self.mu[:, own] = np.sqrt(sideways / (1 - mean**2 + _SLACK)) / 2
                nu[:] = (2 * self.mu[:, own] * mean - descent[:, 0, own]) / self.half[stage]
                descent[:, 0, own] = 2 * self.mu[:, own] * mean
            theta, unstable = self.theta[:, stage], self.unstable[:, stage]
            slope = np.where(
                nu > 0, theta * unstable + self.active[:, stage], self.tangent[:, stage]
            )
            self.lam[:, stage] = nu * (slope - self.base[stage]) - theta * self.side[:, stage]
            self.curvature[:, stage] = np.maximum(-nu, 0) * self.bend[:, stage]
            spread *= 2 * self.curvature[:, None, stage]
            spread[:, 0] = -self.lam[:, stage]
            flat[:, :known] += spread.reshape(len(flat), -1) @ self.lifted.single[stage, :known]
        pull = self.pull[:, :, :inputs]
        pull += (1 - memory) * (descent[:, :, :inputs] - pull)
        self.force[:, :inputs] = np.sqrt(_squares(pull)) + _TINY**2
        self.mu[:, :inputs] = self.force[:, :inputs] / 2

    def _accumulate(self) -> None:
        """The bound is concave in these, so their mean over the last steps damps oscillation."""
        linear = self.lam + 2 * self.curvature * (self.z - self.offset[: self.reduced.neurons])
        parts = self.weights, linear, self.curvature, self.mu, self.nu[:, : self.tied]
        self._totals = [total + part for total, part in zip(self._totals, parts, strict=True)]
        self._averaged += 1

    def _outputs(self) -> Array:
        last, neurons = slice(self.tied, None), self.reduced.neurons
        floor = self.z[:, last] * (self.theta * self.unstable + self.active)[:, last]
        values = np.where(self.nu[:, last] > 0, floor, self.top[:, last]) @ self.lifted.last.T
        return values + self.moments[:, 0] @ self.lifted.single[neurons:].T + self.offset[neurons:]

    def run(self, steps: int, rate: float, deadline: Deadline) -> Estimate:
        """The estimate's value is the relaxation's at the last iterate, and not a bound."""
        inputs, combines = self.reduced.inputs, (np.count_nonzero(self.weights, axis=1) > 1).any()
        for step in range(steps + 1):
            deadline.check()
            self._forward()
            self._backward(_MEMORY if step else 0.0)
            if 2 * step >= steps:
                self._accumulate()
            if step == steps:
                break
            if step == 0:
                size = np.abs(self.nu)
                units = np.where(self.unstable, 1, (size + size.mean(1, keepdims=True)) / 2)
                ceiling = np.where(self.unstable, F32(1), F32(np.inf))
            decay = 1 - 0.9 * step / steps
            pace = _PACE / (
                self.force + _PACE_FLOOR * self.force[:, :inputs].mean(1, keepdims=True)
            )
            self.moments += self.pull * pace[:, None]
            free = self.moments[:, :, :inputs]
            free /= np.sqrt(np.maximum(_squares(free), 1))[:, None]
            self.theta += decay * units * self.z * ((self.nu > 0) * self.unstable - self.side)
            np.clip(self.theta, 0, ceiling, out=self.theta)
            if combines:
                reach = self.reduced.output_reach.astype(F32)[:, None]
                self.weights = stepped_weights(
                    self.weights.T, self._outputs().T, reach, rate * decay
                ).T
        value = (self.weights * self._outputs()).sum(1) - (self.theta * self.side * self.z).sum(1)
        gap = (
            np.maximum(-self.nu, 0)
            * np.maximum(self.top - np.maximum(self.z, 0), 0)
            * self.unstable
        )
        found = Multipliers(self.weights, self.lam)
        return Estimate(value, found, self.theta, self.moments[:, 0, :inputs], self.z, self.nu, gap)

    def multipliers(self, chosen: Array, deadline: Deadline) -> Multipliers:
        """Complete multipliers for the `chosen` subproblems of the latest run."""
        rows = self.lifted.single[: self.reduced.neurons]
        weights, linear, q, mu, ties = (total[chosen] / self._averaged for total in self._totals)
        slopes, anchor = np.hstack([linear, weights]) @ self.lifted.single, np.empty_like(mu)
        slopes[:, self.reduced.inputs :] -= ties * self.half
        for row, slope in enumerate(slopes):
            deadline.check()
            mu[row], anchor[row] = convexified(rows, q[row], mu[row], slope)
        return Multipliers(weights, linear - 2 * q * (anchor @ rows.T), q, mu, anchor)


def _squares(vectors: Array) -> Array:
    return np.einsum("krn,krn->kn", vectors, vectors)
