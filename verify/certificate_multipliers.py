"""The value of a certificate's multipliers, with or without a quadratic part, on one box."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers, Neurons
from reluproof.verify.certificate_bounds import Bounds, Given, finite, rounding

# Runs the backward pass of some objectives with the given multipliers.
Forms = Callable[[Mapping[int, Given]], tuple[Array, Array]]


class Invalid(Exception):
    """The certificate does not prove its claim; the message says where it fails."""


def require(condition: object, fault: str) -> None:
    if not np.all(condition):
        raise Invalid(fault)


def require_indexes(values: Array, stop: Array | int, what: str) -> None:
    whole = values.ndim == 1 and values.dtype.kind == "i"
    require(whole and ((values >= 0) & (values < stop)).all(), f"{what} are out of range")


def require_neurons(bounds: Bounds, neurons: Neurons, top: int) -> None:
    """Distinct ReLUs, all below the layer `top`."""
    require(neurons.layer.shape == neurons.position.shape == neurons.scale.shape, "ragged neurons")
    require_indexes(neurons.layer, top, "the layers of neurons")
    sizes = np.array([layer.size * layer.relu for layer in bounds.layers])
    require_indexes(neurons.position, sizes[neurons.layer], "the positions of ReLUs")
    names = neurons.layer * sizes.max() + neurons.position
    require(len(np.unique(names)) == len(names), "a neuron is listed twice")


def value(bounds: Bounds, neurons: Neurons, found: Multipliers, forms: Forms) -> Array:
    """`bounds` holds for the whole box; `forms` may use narrower ranges."""
    require(found.neurons.shape == (len(found), len(neurons.layer)), "multipliers are misshapen")
    parts = [part for part in vars(found).values() if part is not None]
    require(all(np.isfinite(part).all() for part in parts), "a multiplier is NaN or infinite")
    lam = found.neurons.astype(float) / neurons.scale
    given = {
        layer: Given(neurons.position[neurons.layer == layer], lam[:, neurons.layer == layer])
        for layer in np.unique(neurons.layer).tolist()
    }
    if found.curvature is None:
        return bounds.minimum(*forms(given), np.zeros(len(found), int))
    return _quadratic_value(bounds, given, neurons.scale[neurons.layer == min(given)], found, forms)


def _quadratic_value(
    bounds: Bounds, given: dict[int, Given], scale: Array, found: Multipliers, forms: Forms
) -> Array:
    """Add q (z - z0)**2 for the first listed layer, where z is affine, and take mu (x - x0)**2.

    With z - z0 = A (x - x0), that can only lower the objective if diag(mu) - A' diag(q) A is
    positive semidefinite.
    """
    first, (low, high) = min(given), bounds.ranges[0][:, 0]
    positions, free, count = given[first].positions, high > low, len(found)
    q, mu, t0 = (np.asarray(a, float) for a in (found.curvature, found.convexifier, found.anchor))
    shapes = (count, len(positions)), (count, free.sum()), (count, free.sum())
    require((q.shape, mu.shape, t0.shape) == shapes, "quadratic multipliers are misshapen")
    radius = (high - low)[free] / 2
    q, mu, x0 = q / scale**2, mu / radius**2, np.tile(low, (count, 1))
    require((q >= 0).all() and (mu > 0).all(), "a quadratic multiplier has the wrong sign")
    x0[:, free] += radius * (1 + t0)

    ones, box = np.ones(len(positions)), np.zeros(len(positions), int)
    (rows, below), (mirrored, above) = (
        bounds.neuron_forms(first, positions, sign * ones, box, {}) for sign in (1, -1)
    )
    require(np.array_equal(rows, -mirrored), "a quadratic term is on a neuron that is not affine")
    unit = rounding(len(low) + sum(layer.size for layer in bounds.layers))
    z0 = x0 @ rows.T + below
    drift = abs(above + below) + unit * (abs(x0) @ abs(rows.T) + abs(below) + abs(above))
    reach = abs(bounds.ranges[first + 1][:, 0, positions]).max(0) + abs(z0)

    slopes, constants = forms(given | {first: given[first]._replace(q=q, z0=z0)})
    squares = np.zeros((2, *x0.shape))
    squares[:, :, free] = mu * (np.stack([low, high])[:, None] - x0)[:, :, free] ** 2
    inputs = np.minimum(slopes * low - squares[0], slopes * high - squares[1]).sum(1)
    size = (q * reach**2).sum(1) + squares.sum((0, 2))
    least = constants + inputs - 2 * (q * reach * drift).sum(1) - unit * size
    convex = [_dominates(*pair, rows[:, free]) for pair in zip(mu, q, strict=True)]
    return np.where(convex, finite(least), -np.inf)


def _dominates(mu: Array, q: Array, rows: Array) -> bool:
    """If Cholesky succeeds on a matrix shifted by more than all rounding, the matrix is positive
    semidefinite (Rump, BIT 46, 2006)."""
    factor = np.sqrt(q[q > 0, None]) * rows[q > 0] / np.sqrt(mu)
    gram = factor @ factor.T
    shift = rounding(sum(factor.shape)) * (gram.trace() + len(gram))
    try:
        return bool(np.isfinite(np.linalg.cholesky((1 - shift) * np.eye(len(gram)) - gram)).all())
    except np.linalg.LinAlgError:
        return False
