"""The value of a certificate's multipliers, with or without a quadratic part, on one box."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from reluproof.ir.arrays import LEAST_MAGNITUDE, Array
from reluproof.ir.certificate import Multipliers, Neurons
from reluproof.verify.certificate_bounds import ROWS_AT_ONCE, Bounds, Given, finite, rounding

# Runs the backward pass of some objectives with the given multipliers.
Forms = Callable[[Mapping[int, Given]], tuple[Array, Array]]


class Invalid(Exception):
    """The certificate does not prove its claim; the message says where it fails."""


def require(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise Invalid(fault)


def require_indexes(values: Array, stop: Array | int, what: str) -> None:
    whole = values.ndim == 1 and values.dtype.kind == "i"
    require(whole and ((values >= 0) & (values < stop)).all(), f"{what} are out of range")


class Listing:
    """The neurons that some multipliers are for, with bounds that hold on the whole box."""

    def __init__(self, bounds: Bounds, neurons: Neurons, top: int) -> None:
        layer, position = neurons.layer, neurons.position
        require(layer.shape == position.shape == neurons.scale.shape, "the neurons are ragged")
        require_indexes(layer, top, "the layers of neurons")
        sizes = np.array([other.size * other.relu for other in bounds.layers])
        require_indexes(position, sizes[layer], "the positions of ReLUs")
        require(np.diff(layer * sizes.max() + position) > 0, "the neurons are not in order")
        self.bounds, self.position, self.scale = bounds, position, neurons.scale.astype(float)
        self.stages = {
            index: slice(*np.searchsorted(layer, [index, index + 1]))
            for index in np.unique(layer).tolist()
        }

    def value(self, found: Multipliers, forms: Forms) -> Array:
        """A lower bound on each objective of `forms`, which may use narrower ranges."""
        require(found.neurons.shape == (len(found), len(self.scale)), "multipliers are misshapen")
        parts = [part for part in vars(found).values() if part is not None]
        require(all(np.isfinite(part).all() for part in parts), "a multiplier is NaN or infinite")
        lam = found.neurons.astype(float) / self.scale
        if found.curvature is not None:
            return self._quadratic_value(lam, found, forms)
        given = {index: Given(self.position[at], lam[:, at]) for index, at in self.stages.items()}
        return self.bounds.minimum(*forms(given), np.zeros(len(found), int))

    @cached_property
    def _lifted(self) -> tuple[Array, ...]:
        """Every listed z as `rows @ x + offset`, to within `drift`, for x in a box.

        x is the input, then r = relu(z) - slope * z for the neurons before the last layer.
        """
        bounds, stages, tied = self.bounds, self.stages, self.stages[max(self.stages)].start
        ends = np.hstack(
            [bounds.ranges[i + 1][:, 0, self.position[at]] for i, at in stages.items()]
        )
        low, high = np.minimum(ends[0], 0), np.maximum(ends[1], 0)
        slope = high / np.maximum(high - low, np.finfo(float).tiny) * (np.arange(len(low)) < tied)
        longest = np.maximum(-slope * low, (1 - slope) * high)[:tied] * (1 + rounding(0))
        box, inputs = np.hstack([bounds.ranges[0][:, 0], [0 * longest, longest]]), -tied or None
        rows, offsets = np.zeros((2, len(low), box.shape[1])), np.zeros((2, len(low)))
        for (index, at), side in product(stages.items(), (0, 1)):
            for start in range(at.start, at.stop, ROWS_AT_ONCE):
                these = slice(start, min(start + ROWS_AT_ONCE, at.stop))
                reads, ones = rows[side, these, box.shape[1] - tied :], np.ones(these.stop - start)
                given = {
                    below: Given(self.position[part], slope=slope[part], reads=reads[:, part])
                    for below, part in stages.items()
                    if below < index
                }
                rows[side, these, :inputs], offsets[side, these] = bounds.neuron_forms(
                    index, self.position[these], ones - 2 * side, 0 * ones.astype(int), given
                )
        # One side bounds z from below and the other -z, so their sum bounds the distance.
        drift = abs(offsets.sum(0)) + abs(rows.sum(0)) @ abs(box).max(0)
        return rows[0], offsets[0], drift + self._unit * abs(offsets).sum(0), box, slope, high - low

    @property
    def _unit(self) -> float:
        layers = self.bounds.layers
        return rounding(self.bounds.ranges[0].shape[2] + 2 * sum(layer.size for layer in layers))

    def _quadratic_value(self, lam: Array, found: Multipliers, forms: Forms) -> Array:
        """Add q (z - z0)**2 and subtract mu (x - x0)**2, where z - z0 is A (x - x0).

        That can only lower the objective if diag(mu) - A' diag(q) A is positive semidefinite.
        """
        rows, offset, drift, (low, high), slope, extent = self._lifted
        inputs, count = self.bounds.ranges[0].shape[2], len(found)
        free = (high > low) | (np.arange(len(low)) >= inputs)
        parts = [np.asarray(a, float) for a in (found.curvature, found.convexifier, found.anchor)]
        shapes = [lam.shape, (count, free.sum()), (count, free.sum())]
        require([part.shape for part in parts] == shapes, "quadratic multipliers are misshapen")
        require((parts[0] >= 0).all() and (parts[1] > 0).all(), "a multiplier has the wrong sign")
        q, radius = parts[0] / self.scale**2, np.maximum((high - low)[free] / 2, 1e-100)
        mu, x0 = np.zeros((count, len(low))), np.tile(low, (count, 1))
        mu[:, free], x0[:, free] = parts[1] / radius**2, low[free] + radius * (1 + parts[2])
        z0 = x0 @ rows.T + offset
        drift = drift + self._unit * (abs(x0) @ abs(rows.T))
        reach = extent + abs(z0) + LEAST_MAGNITUDE  # q can magnify the underflow of a square

        # From 0 to its end, (r - r0)**2 is at most (end - 2 r0) r + r0**2.
        tilt = np.zeros_like(lam)
        squares = mu * ((np.stack([low, high])[:, None] - x0) ** 2 + 1e-300)
        tilt[:, : len(low) - inputs] = (mu * (high - 2 * x0))[:, inputs:]
        given = {
            index: Given(self.position[at], lam[:, at], slope[at], q[:, at], z0[:, at], tilt[:, at])
            for index, at in self.stages.items()
        }
        slopes, least = forms(given)
        ends = slopes * self.bounds.ranges[0] - squares[:, :, :inputs]
        least = least + ends.min(0).sum(1) - squares[0, :, inputs:].sum(1)
        size = (q * reach**2).sum(1) + 3 * squares.sum((0, 2))
        least -= (
            2 * (q * reach * drift).sum(1) + self._unit * size + rounding(0) * abs(tilt) @ extent
        )
        convex = [_dominates(*pair, rows[:, free]) for pair in zip(mu[:, free], q, strict=True)]
        return np.where(convex, finite(least), -np.inf)


def _dominates(mu: Array, q: Array, rows: Array) -> bool:
    """If Cholesky succeeds on a matrix shifted by more than all rounding, the matrix is positive
    semidefinite (Rump, BIT 46, 2006)."""
    factor = np.sqrt(q[q > 0, None]) * rows[q > 0] / np.sqrt(mu)
    gram = factor @ factor.T if len(factor) < len(mu) else factor.T @ factor
    shift = rounding(sum(factor.shape)) * (gram.trace() + len(gram))
    try:
        return bool(np.isfinite(np.linalg.cholesky((1 - shift) * np.eye(len(gram)) - gram)).all())
    except np.linalg.LinAlgError:
        return False
