"""The least value of a linear function on a box, or on its intersection with norm balls."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.query import Ball, Distance
from reluproof.ir.reduced import UnitBox
from reluproof.passes.rounding import allowance

Columns = Array | slice
EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Boxes:
    """A batch of bounded boxes, all cut by the same balls."""

    lower: Array  # (boxes, inputs)
    upper: Array
    balls: tuple[Ball, ...] = ()

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def center(self) -> Array:
        return (self.lower + self.upper) / 2

    @cached_property
    def radius(self) -> Array:
        return np.maximum(self.upper - self.center, self.center - self.lower)

    def minimum(self, slopes: Array, owner: Array, columns: Columns = EVERY) -> Array:
        """Bound each row of `slopes`, which reads `columns`, from below on the box `owner`.

        The caller allows for rounding relative to |slopes| @ |inputs|.
        """
        value = weighted_sums(slopes, self.center[:, columns], owner)
        value -= weighted_sums(np.abs(slopes), self.radius[:, columns], owner)
        for ball in self.balls:
            lower, upper = self.lower[:, columns][owner], self.upper[:, columns][owner]
            value = np.fmax(value, minimise_in_ball(slopes, lower, upper, ball, columns)[0])
        return value

    def minimiser(self, slopes: Array) -> Array:
        """For a batch of one box: a point that about attains the minimum of each row."""
        if self.balls:
            return minimise_in_ball(slopes, self.lower[0], self.upper[0], self.balls[-1])[1]
        return np.where(slopes > 0, self.lower, np.where(slopes < 0, self.upper, self.center))

    def unit_box(self) -> UnitBox:
        """Unit coordinates for a batch of one box."""
        center, radius = self.center[0], self.radius[0] * (1 + 4 * UNIT_ROUNDOFF)
        free = np.flatnonzero(radius)
        balls = tuple(_in_unit_terms(ball, center, free, radius[free]) for ball in self.balls)
        return UnitBox(center, free, radius[free], balls)


def weighted_sums(rows: Array, vectors: Array, owner: Array) -> Array:
    """Each row times its owner's vector."""
    if len(vectors) == 1:
        return rows @ vectors[0]
    return np.einsum("ij,ij->i", rows, vectors.take(owner, axis=0))


def _in_unit_terms(ball: Ball, center: Array, free: Array, radius: Array) -> Ball:
    distance = ball.distance
    scale = np.broadcast_to(distance.scale, center.shape)
    shift = distance.center - center
    # What the pinned inputs spend is gone from the budget; rounding is added to it.
    slack = allowance(len(center))
    spent = (np.abs(np.delete(shift / scale, free)) ** distance.order).sum() * (1 - slack)
    left = max(ball.radius**distance.order * (1 + slack) - spent, 0) ** (1 / distance.order)
    left += slack * float(np.linalg.norm(shift / scale, distance.order))
    return Ball(Distance(shift[free] / radius, distance.order, scale[free] / radius), left)


def minimise_in_ball(
    slopes: Array, lower: Array, upper: Array, ball: Ball, columns: Columns = EVERY
) -> tuple[Array, Array]:
    """A lower bound on each row over box and ball together, and a point that about attains it.

    The ball enters with a multiplier, and the bound is valid whichever one is chosen.
    """
    center = ball.distance.center[columns]
    scale = np.broadcast_to(ball.distance.scale, ball.distance.center.shape)[columns]
    minimise = _minimise_in_l1 if ball.distance.order == 1 else _minimise_in_l2
    low, high = (lower - center) / scale, (upper - center) / scale
    with np.errstate(all="ignore"):
        terms, budget, step = minimise(slopes * scale, low, high, ball.radius)
    size = np.abs(terms).sum(1) + 2 * budget + np.abs(slopes) @ np.abs(center)
    value = slopes @ center + terms.sum(1) - budget - allowance(len(center)) * size
    return value, center + step * scale


def _minimise_in_l1(slopes: Array, low: Array, high: Array, radius: float) -> tuple[Array, ...]:
    """Spend the budget on the steepest inputs first; the last one's slope is the multiplier."""
    rest = np.clip(0, low, high)
    travel = np.where(slopes > 0, low, high) - rest
    order = np.argsort(-np.abs(slopes), axis=1)
    lengths = np.take_along_axis(np.abs(travel), order, 1)
    left = radius - np.abs(rest).sum(-1, keepdims=True) - (lengths.cumsum(1) - lengths)
    share = np.empty_like(lengths)
    np.put_along_axis(share, order, np.clip(left, 0, lengths), 1)
    price = np.where(share < np.abs(travel), np.abs(slopes), 0).max(1, keepdims=True, initial=0)
    terms = np.minimum(*(slopes * end + price * np.abs(end) for end in (rest, rest + travel)))
    return terms, price[:, 0] * radius, rest + np.sign(travel) * share


def _minimise_in_l2(slopes: Array, low: Array, high: Array, radius: float) -> tuple[Array, ...]:
    """Water-filling: inputs that reach the box leave their share of the budget to the others."""
    squares = slopes**2
    floor = 1e-12 * np.sqrt(squares.sum(1, keepdims=True)) / radius + 1e-150
    price = 1e12 * floor
    for _ in range(6):
        wanted = -slopes / price
        step = np.clip(wanted, low, high)
        inside = step == wanted
        left = radius**2 - (step**2 * ~inside).sum(1, keepdims=True)
        better = np.sqrt((squares * inside).sum(1, keepdims=True) / left)
        price = np.where(left > 0, np.maximum(better, floor), 2 * price)
    step = np.clip(-slopes / price, low, high)
    return step * (slopes + price / 2 * step), price[:, 0] / 2 * radius**2, step
