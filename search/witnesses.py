"""Turns points of a region into judged witnesses, made of values of the model's own type."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.query import Region
from reluproof.passes.reduction import TooLarge
from reluproof.search.answer import Judge
from reluproof.search.options import Feasibility, Objective
from reluproof.search.polishing import polish
from reluproof.search.problem import Problem
from reluproof.search.relaxation import Relaxation

if TYPE_CHECKING:
    from reluproof.verify.witness import Witness

_TIES_BEFORE_SETTLING = 6
_SOLVER_NOISE = 2.0**24  # in units of the last place


class Collector(Protocol):
    """Receives the points that a search believes to be in a case."""

    objective: Objective
    limit: float  # only points that cost at most this are wanted
    polished: Array | None  # where polishing took the last point

    def offer(self, parameters: Array, relaxation: Relaxation) -> bool:
        """Whether the point has made the rest of this search needless."""
        ...


def wins(witness: Witness) -> bool:
    """Whether someone who runs the model sees the result too."""
    return witness.margin != 0 if witness.replayed is None else witness.replayed


@dataclass(eq=False)
class Witnesses:
    """Judges points of the user's own region."""

    problem: Problem
    judge: Judge
    rejected: Witness | None = None

    def at(self, parameters: Array, snap: bool = True) -> Witness | None:
        """A witness that holds, at the point or as near to it as rounding allows."""
        dtype = self.problem.model.metadata.dtype
        if not snap or self.problem.region.generator:
            dtype = "float64"
        for point in _roundings(self.problem.region, parameters, np.dtype(dtype)):
            witness = self.judge(self.problem.model_input(point), point)
            if witness.holds:
                return witness
            self.rejected = witness
            if not witness.target_verified:
                break
        return None


def _roundings(region: Region, parameters: Array, dtype: np.dtype) -> Iterator[Array]:
    """A region's box is rounded outward, so a point on its edge may have to step inside."""
    lower, upper = region.lower, region.upper
    for ulps in (0, 1, 4):
        inset = ulps * np.spacing(np.abs(parameters))
        roomy = upper - lower > 2 * inset
        low = np.where(roomy & (lower != 0), lower + inset, lower)
        high = np.where(roomy & (upper != 0), upper - inset, upper)
        yield _in_balls(region, np.clip(parameters, low, high), (low, high), dtype, 1e-13 * ulps)
    # A target that is only just met is often met at round numbers, which a solver blurs.
    grid = np.spacing(abs(parameters).max(initial=0)) * _SOLVER_NOISE
    yield _snapped(np.round(parameters / grid) * grid, lower, upper, dtype)


def _in_balls(
    region: Region, point: Array, box: tuple[Array, Array], dtype: np.dtype, room: float
) -> Array:
    lower, upper = box
    snapped = _snapped(point, lower, upper, dtype)
    for attempt in range(8):
        outside = [b for b in region.balls if b.distance(snapped) > b.radius * (1 - room)]
        if not outside:
            break
        center, length = outside[0].distance.center, outside[0].distance(snapped)
        share = outside[0].radius / length * (1 - 4**attempt * max(np.finfo(dtype).eps, 1e-12))
        point = np.clip(center + max(share, 0) * (point - center), lower, upper)
        snapped = _snapped(point, lower, upper, dtype)
    return snapped


def _snapped(point: Array, lower: Array, upper: Array, dtype: np.dtype) -> Array:
    """The nearest values of the type inside the box; an interval with none keeps its real one."""
    near = point.astype(dtype)
    inward = np.where(near < lower, np.inf, np.where(near > upper, -np.inf, near))
    near = np.nextafter(near, inward.astype(dtype))
    return np.where((near >= lower) & (near <= upper), near, point)


@dataclass(eq=False)
class FirstWitness:
    """Takes the first witness that wins; after a few that only tie, it settles for one of them."""

    witnesses: Witnesses
    deadline: Deadline
    witness: Witness | None = None
    objective: Objective = field(default_factory=Feasibility)
    limit: float = math.inf
    polished: Array | None = None
    _ties: int = 0

    def offer(self, parameters: Array, relaxation: Relaxation) -> bool:
        if self._takes(parameters):
            return True
        with suppress(TooLarge):
            self.polished = parameters = polish(relaxation, parameters, self.deadline).best
            if self._takes(parameters):
                return True
        self.witness = self.witness or self.witnesses.at(parameters, snap=False)
        self._ties += self.witness is not None
        return self._ties >= _TIES_BEFORE_SETTLING

    def _takes(self, parameters: Array) -> bool:
        witness = self.witnesses.at(parameters)
        self.witness = witness or self.witness
        return witness is not None and wins(witness)
