"""Chooses multipliers by gradient ascent in float32, for many subproblems at once.

The parameters are the lower slopes of unstable ReLUs (alpha-CROWN, Xu et al. 2021), multipliers
for split ones (beta-CROWN, Wang et al. 2021) and weights on the rows of a case. Nothing here is
trusted: `dual_bound` gives the value of what it finds. Subproblems are columns inside.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers
from reluproof.ir.deadline import Deadline
from reluproof.ir.reduced import Reduced
from reluproof.passes.boxes import minimise_in_ball

F32 = np.float32
_TINY = F32(1e-12)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The outcome of an ascent. Arrays have one row per subproblem."""

    value: Array  # an estimate of the bound
    multipliers: Multipliers
    parameters: Array  # slopes and split multipliers, to start the children from
    t: Array  # near the relaxation's minimiser
    z: Array
    nu: Array  # the coefficient on each ReLU's output
    gap: Array  # what the relaxation of each ReLU costs at that point


def initial_slopes(lower: Array, upper: Array) -> Array:
    return ((lower < 0) & (upper > -lower)).astype(F32)


def stepped_weights(weights: Array, outputs: Array, reach: Array, rate: float) -> Array:
    """Exponentiated ascent on columns of weights, in units where all outputs have one reach."""
    shares, outputs = weights * reach, outputs / reach
    total = shares.sum(0)
    outputs -= (shares * outputs).sum(0) / total
    outputs *= shares > 0
    spread = np.sqrt((shares * outputs**2).sum(0) / total) + _TINY
    shares *= np.exp(F32(rate) * np.clip(outputs / spread, -3, 3))
    np.maximum(shares, 1e-4 * total * (shares > 0), out=shares)
    return (shares * (total / shares.sum(0)) / reach).astype(F32)


def _columns(rows: Array) -> Array:
    return np.ascontiguousarray(rows.T, F32)


class Ascent:
    """`weights` starts the weights on the outputs; those that are zero stay so."""

    def __init__(
        self, reduced: Reduced, lower: Array, upper: Array, parameters: Array, weights: Array
    ) -> None:
        self.reduced, count = reduced, len(weights)
        self.low, self.high = _columns(np.atleast_2d(lower)), _columns(np.atleast_2d(upper))
        self.unstable = ((self.low < 0) & (self.high > 0)).astype(F32)
        self.active = (self.low >= 0).astype(F32)
        self.side = 2 * self.active + self.unstable - 1  # +1 active, -1 inactive, 0 unstable
        width = np.maximum(self.high - self.low, _TINY)
        self.chord = self.active + self.unstable * self.high / width
        self.intercept = -self.low * self.unstable * self.chord
        self.theta = _columns(np.broadcast_to(parameters, (count, reduced.neurons))).copy()
        self.on_rows = np.zeros((len(reduced.offset), count), F32)
        self.on_rows[reduced.neurons :] = weights.T
        self.weights = self.on_rows[reduced.neurons :]
        self.combines = bool((np.count_nonzero(weights, axis=1) > 1).any())
        self.values = np.zeros((reduced.width, count), F32)  # [t; relu(z)]
        self.nu, self.z, self.slope = (np.zeros_like(self.theta) for _ in range(3))
        self.offset = reduced.offset.astype(F32)[:, None]
        self.reach = reduced.output_reach.astype(F32)[:, None]
        # Where the weights never change, only their product with the matrix is needed.
        self.objective = reduced.single[1].T @ self.weights

    def backward(self) -> Array:
        """Set the multipliers from the parameters; returns the slopes on the inputs."""
        reduced, matrix = self.reduced, self.reduced.single[0]
        inputs, neurons = reduced.inputs, reduced.neurons
        floor, self.shift = self.theta * self.unstable + self.active, self.theta * self.side
        for stage in reversed(reduced.stages):
            columns, later = (
                slice(inputs + stage.start, inputs + stage.stop),
                slice(stage.stop, neurons),
            )
            nu = self.nu[stage]
            nu[:] = self.objective[columns]
            if stage.stop < neurons:
                nu += matrix[later, columns].T @ self.on_rows[later]
            self.slope[stage] = np.where(nu > 0, floor[stage], self.chord[stage])
            np.subtract(nu * self.slope[stage], self.shift[stage], out=self.on_rows[stage])
        slopes = matrix[:neurons, :inputs].T @ self.on_rows[:neurons]
        slopes += self.objective[:inputs]
        return slopes

    def minimise_inputs(self, slopes: Array) -> None:
        t = self.values[: self.reduced.inputs]
        np.copysign(F32(1), slopes, out=t)
        np.negative(t, out=t)
        ones = np.ones(len(t))
        for ball in self.reduced.box.balls:
            point = minimise_in_ball(slopes.T, -ones, ones, ball)[1].T
            np.copyto(t, point, where=(slopes * point).sum(0) > (slopes * t).sum(0))

    def forward(self) -> Array:
        """Run the relaxed network on the inputs; returns the value of the Lagrangian."""
        reduced, matrix = self.reduced, self.reduced.single[0]
        lift = self.intercept * (self.nu <= 0)
        for stage in reduced.stages:
            known, z = reduced.inputs + stage.start, self.z[stage]
            np.matmul(matrix[stage, :known], self.values[:known], out=z)
            z += self.offset[stage]
            np.add(z * self.slope[stage], lift[stage], out=self.values[known : known + len(z)])
        value = self.offset[reduced.neurons :, 0] @ self.weights
        value += np.einsum("ij,ij->j", self.objective, self.values)
        return value - np.einsum("ij,ij->j", self.shift, self.z)

    def step_weights(self, rate: float) -> None:
        rows = self.reduced.single[1]
        outputs = rows @ self.values + self.offset[self.reduced.neurons :]
        self.weights[:] = stepped_weights(self.weights, outputs, self.reach, rate)
        np.matmul(rows.T, self.weights, out=self.objective)

    def parameter_units(self) -> tuple[Array, Array]:
        """The natural size of each parameter, and its largest value."""
        size = np.abs(self.nu)
        size += size.sum(0) / max(len(size), 1)
        return np.where(self.unstable, 1, size / 2), np.where(self.unstable, F32(1), F32(np.inf))

    def run(self, steps: int, rate: float, deadline: Deadline, goal: float = 0.0) -> Estimate:
        """Adam, keeping each subproblem's best iterate. Stops once all have passed `goal`."""
        best = np.full(self.theta.shape[1], -np.inf, F32)
        kept = [array.copy() for array in (self.on_rows, self.theta, self.nu)]
        momentum, power = np.zeros_like(self.theta), np.zeros_like(self.theta)
        mean_t, mean_z, seen = np.zeros_like(self.values[: self.reduced.inputs]), 0 * self.z, 0
        for step in range(steps + 1):
            deadline.check()
            self.minimise_inputs(self.backward())
            value = self.forward()
            better = value > best
            for store, array in zip(kept, (self.on_rows, self.theta, self.nu), strict=True):
                np.copyto(store, array, where=better)
            np.fmax(best, value, out=best)
            done = step == steps or bool((best > goal).all())
            if done or 2 * step > steps:
                mean_t += self.values[: len(mean_t)]
                mean_z += self.z
                seen += 1
            if done:
                break
            if step == 0:
                units, ceiling = self.parameter_units()
            gradient = self.z * (np.maximum(self.nu, 0) * self.unstable - self.side)
            momentum += 0.5 * (gradient - momentum)
            power += gradient**2
            size = rate * (1 - step / steps)
            self.theta += F32(size * np.sqrt(step + 1)) * units * momentum / np.sqrt(power + 1e-30)
            np.clip(self.theta, 0, ceiling, out=self.theta)
            if self.combines:
                self.step_weights(2 * size)
        on_rows, theta, nu = kept
        return self.estimate(best, on_rows, theta, nu, mean_t / seen, mean_z / seen)

    def estimate(
        self, value: Array, on_rows: Array, theta: Array, nu: Array, t: Array, z: Array
    ) -> Estimate:
        inside = np.clip(z, self.low, self.high)
        excess = self.chord * z + self.intercept - np.maximum(inside, 0)
        gap = np.maximum(-nu, 0) * np.maximum(excess, 0) * self.unstable
        neurons, outputs = np.hsplit(on_rows.T, [self.reduced.neurons])
        return Estimate(value, Multipliers(outputs, neurons), theta.T, t.T, z.T, nu.T, gap.T)
