"""Robust accuracy as a function of the radius."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.runs.store import LATEST

if TYPE_CHECKING:
    from reluproof.runs.run import Run

_STEPS = 400


class Curve(NamedTuple):
    """At each radius, the true robust accuracy lies between `lower` and `upper`."""

    radii: Array
    lower: Array
    upper: Array


def accuracy_curve(run: Run) -> Curve:
    """For a region that is no ball, the radius limits the distance within that region."""
    safe, broken = _known_radii(run)
    asked = [epsilon for epsilon in run.tally.radii if epsilon is not None]
    largest = max(asked) if asked else broken[np.isfinite(broken)].max(initial=0) or 1
    radii = np.union1d(np.linspace(0, largest, _STEPS), asked)
    lower = len(safe) - np.searchsorted(np.sort(safe), radii, "left")
    upper = len(safe) - np.searchsorted(np.sort(broken), radii, "right")
    return Curve(radii, lower / len(safe), upper / len(safe))


def _known_radii(run: Run) -> tuple[Array, Array]:
    """For each sample, the largest radius proved robust and the smallest with a witness."""
    tally = run.tally
    # Distances in another norm than the ball's say nothing about its radius.
    measured = tally.radii == [None] or run.question["ball_norm"] == run.question["norm"]
    safe = np.where(tally.labels[:, None] == tally.targets, math.inf, -math.inf)
    broken = np.full(safe.shape, math.inf)
    cursor = run.store.sql.execute(
        f"SELECT a.sample, a.target, a.radius, a.status, a.distance, a.distance_lower FROM {LATEST}"
    )
    while rows := cursor.fetchmany(4096):
        for row, *cell, _ in zip(rows, *tally.cells(rows), strict=True):
            (_, _, radius, status, distance, bound), at = row, tuple(cell)
            reach = math.inf if tally.radii[radius] is None else tally.radii[radius]
            if status == "robust":
                safe[at] = max(safe[at], reach)
            elif measured and bound is not None:
                safe[at] = max(safe[at], min(math.nextafter(bound, -math.inf), reach))
            if status == "adversarial":
                broken[at] = min(broken[at], distance if measured else math.inf, reach)
    wrong = tally.labels != tally.predicted
    return np.where(wrong, -math.inf, safe.min(1)), np.where(wrong, 0.0, broken.min(1))
