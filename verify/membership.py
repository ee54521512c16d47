"""Whether a point belongs to a perturbation family, decided from the user's own parameters."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.ir.arrays import Array
from reluproof.verify.enclosure import TINY, rounding_error
from reluproof.verify.tolerances import (
    WITNESS_VERIFICATION_ATOL,
    arrays_are_close,
    in_closed_interval,
)

Domain = tuple[ArrayLike, ArrayLike] | None


@dataclass(frozen=True, eq=False)
class Origin:
    """The input that is being perturbed. Arrays are flat float64, in the network's order."""

    x: Array
    shape: tuple[int, ...]  # the network's input shape
    channel_axis: int | None
    domain: tuple[Array, Array]  # lower and upper; infinite where there is no limit
    scale: Array | float  # the unit of distance of each input


@dataclass(frozen=True, eq=False)
class Membership:
    verified: bool  # within the tolerances of `verify.tolerances`
    exact: bool  # in real arithmetic; only equalities keep a tolerance
    auxiliary: dict[str, Any] = field(default_factory=dict)  # reported even if the check fails


def in_box(point: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> Membership:
    point, lower, upper = (np.asarray(part, np.float64) for part in (point, lower, upper))
    if any(end.size != 1 and end.shape != point.shape for end in (lower, upper)):
        return Membership(False, False)
    exact = bool(((lower <= point) & (point <= upper) & np.isfinite(point)).all())
    return Membership(exact or in_closed_interval(point, lower, upper), exact)


def in_domain(point: ArrayLike, domain: Domain) -> Membership:
    return in_box(point, *((-math.inf, math.inf) if domain is None else domain))


def in_domain_around(x: ArrayLike, point: ArrayLike, domain: Domain) -> Membership:
    """What every family requires: the same shape, finite values, and the point in the domain."""
    if np.shape(x) != np.shape(point) or not np.isfinite(x).all():
        return Membership(False, False)
    return in_domain(point, domain)


def in_ball(
    x: ArrayLike,
    point: ArrayLike,
    radius: float,
    order: float,
    domain: Domain,
    scale: ArrayLike | None = None,
) -> Membership:
    """Whether the point is in the domain and the norm of (point - x) / scale is within `radius`."""
    common = in_domain_around(x, point, domain)
    if not common.verified:
        return common
    units = np.broadcast_to(np.asarray(1.0 if scale is None else scale, float), np.shape(x)).ravel()
    x, point = np.asarray(x, np.float64).ravel(), np.asarray(point, np.float64).ravel()
    with np.errstate(all="ignore"):
        steps = abs(point - x) / units
        length = float(steps.max(initial=0))
        if length and order != math.inf:
            length *= float(np.linalg.norm(steps / length, order))  # no square can overflow
    # A fixed tolerance would widen a small budget.
    if not in_closed_interval(length, 0, radius, atol=0):
        return Membership(False, False)
    if not common.exact or length * (1 + rounding_error(len(x) + 8)) + TINY <= radius:
        return common
    return Membership(True, _exactly_within(x, point, units, float(radius), order))


def _exactly_within(x: Array, point: Array, units: Array, radius: float, order: float) -> bool:
    open_ = point != x
    if order == math.inf:
        # Knuth's two-sum gives what the subtraction lost, so unscaled inputs need no rationals.
        change = point - x
        share = change - point
        lost = (point - (change - share)) - (x + share)
        rounded_outward = np.sign(lost) * np.sign(change) <= 0
        inside = (abs(change) < radius) | ((abs(change) == radius) & rounded_outward)
        open_ &= ~(inside & (units == 1))
    steps = (
        abs(Fraction(after) - Fraction(before)) / Fraction(unit)
        for before, after, unit in zip(x[open_], point[open_], units[open_], strict=True)
    )
    if order == math.inf:
        return all(step <= radius for step in steps)
    return sum(step ** int(order) for step in steps) <= Fraction(radius) ** int(order)


def kernel_size_is_valid(kernel_size: Iterable[Any]) -> bool:
    size = np.asarray(kernel_size)
    return size.shape == (2,) and size.dtype.kind in "iu" and bool((size > 0).all())


def is_blur(
    x: ArrayLike,
    point: ArrayLike,
    kernel: ArrayLike,
    kernel_size: tuple[int, int],
    domain: Domain,
) -> Membership:
    """Whether `point` is the image `x` under `kernel`, and that kernel is a blur.

    Images are (channels, rows, columns); the kernel is (channels out, channels in, *kernel_size).
    """
    x, kernel = np.asarray(x, np.float64), np.array(kernel, np.float64)
    common, entries = in_domain_around(x, point, domain), in_box(kernel, 0, 1)
    verified = (
        common.verified
        and entries.verified
        and x.ndim == 3
        and kernel_size_is_valid(kernel_size)
        and kernel.shape == (len(x), len(x), *kernel_size)
        # A relative tolerance would grow with the number of channels.
        and abs(math.fsum(kernel.flat) - len(x)) <= WITNESS_VERIFICATION_ATOL
        and arrays_are_close(point, _blurred(x, kernel))
    )
    exact = verified and common.exact and entries.exact
    return Membership(verified, exact, {"blur_kernel": kernel})


def _blurred(image: Array, kernel: Array) -> Array:
    (_, rows, columns), (height, width) = image.shape, kernel.shape[2:]
    pads = (0, 0), ((height - 1) // 2, height // 2), ((width - 1) // 2, width // 2)
    padded, total = np.pad(image, pads), np.zeros(image.shape)
    for a, b in np.ndindex(height, width):
        total += np.tensordot(kernel[:, :, a, b], padded[:, a : a + rows, b : b + columns], 1)
    return total
