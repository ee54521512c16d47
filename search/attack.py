"""Gradient attacks in float32. What they find is only a candidate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.network import Network
from reluproof.passes.boxes import Boxes

F32 = np.float32
_STEPS_AFTER_SUCCESS = 1  # a deeper point survives rounding


@dataclass(frozen=True, eq=False)
class Attack:
    """Lowers the largest output among those that `members` marks, from each start."""

    network: Network
    boxes: Boxes  # of one box
    deadline: Deadline

    def run(self, starts: Array, members: Array, steps: int, size: float) -> tuple[Array, Array]:
        """The best point of each walk, and its loss. `size` is the first step, in radii."""
        boxes = self.boxes
        lower, upper, radius = (a.astype(F32) for a in (boxes.lower, boxes.upper, boxes.radius))
        points, ignored = starts.astype(F32), np.where(members, F32(0), F32(-np.inf))
        best, losses = points.copy(), np.full(len(points), np.inf, F32)
        momentum, successes = np.zeros_like(points), 0
        for step in range(steps + 1):
            self.deadline.check()
            values = self._forward(points)
            rows = values[-1] + ignored
            loss = rows.max(1)
            better = loss < losses
            best[better], losses[better] = points[better], loss[better]
            successes += bool((losses < 0).any())
            if step == steps or successes > _STEPS_AFTER_SUCCESS:
                break
            momentum = F32(0.5) * momentum + self._backward(values, rows == loss[:, None])
            length = F32(size * (1 - step / steps) ** 2)
            if boxes.balls:  # Frank-Wolfe steps stay inside without a projection
                points += min(length, F32(1)) / 2 * (boxes.minimiser(momentum) - points)
            else:
                points -= np.sign(momentum) * (length * radius)
                np.minimum(np.maximum(points, lower, out=points), upper, out=points)
        return np.clip(best, boxes.lower, boxes.upper), losses

    def outputs(self, points: Array) -> Array:
        return self._forward(points.astype(F32))[-1]

    def _forward(self, points: Array) -> list[Array]:
        values = [points]
        for layer in self.network.layers:
            total = np.empty((len(points), layer.size), F32)
            total[:] = layer.bias
            for source, operator in layer.terms:
                total += operator.single.apply(values[source])
            values.append(np.maximum(total, 0, out=total) if layer.relu else total)
        return values

    def _backward(self, values: list[Array], chosen: Array) -> Array:
        pending = {len(values) - 1: chosen.astype(F32)}
        for index, layer in reversed(list(enumerate(self.network.layers, 1))):
            if (gradient := pending.pop(index, None)) is None:
                continue
            if layer.relu:
                gradient = gradient * (values[index] > 0)
            for source, operator in layer.terms:
                part = operator.single.apply_transposed(gradient)
                pending[source] = pending[source] + part if source in pending else part
        return pending.get(0, np.zeros_like(values[0]))


def products(network: Network) -> int:
    """The multiplications in one forward pass."""
    return sum(layer.size * op.fan_in for layer in network.layers for _, op in layer.terms)
