"""Questions whose answers are known without the product, and the judge of its results."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

import reluproof as rp
from support.exact_plane import exact_layers, exact_output, lead, length, rational
from support.small_networks import chain

BALLS = {1: rp.L1Ball, 2: rp.L2Ball, math.inf: rp.LInfBall}
DOMAIN = (-1, 1)


@dataclass(frozen=True, eq=False)
class Subject:
    layers: list
    x: np.ndarray
    targets: list

    @cached_property
    def network(self):
        return chain(*self.layers)

    @cached_property
    def exact(self):
        return exact_layers(self.layers)

    def lead_at(self, point):
        return lead(exact_output(self.exact, point), self.targets)


@dataclass(frozen=True, eq=False)
class CutBox(rp.Perturbation):
    """The part of a box where `normal @ input <= limit`."""

    lower: np.ndarray
    upper: np.ndarray
    normal: np.ndarray
    limit: float

    def encode(self, origin):
        side = rp.Constraints(np.array([self.limit]), on_input=self.normal[None])
        return rp.Region(self.lower, self.upper, constraints=side)

    def verify_witness(self, origin, point, parameters):
        return _contains(self, origin.x, point)


def _contains(region, x, point):
    if isinstance(region, rp.Unrestricted):
        return True
    if not isinstance(region, rp.Box | CutBox):
        distance = length(rational(point) - rational(x), region.order)
        return distance <= length([Fraction(region.radius)], region.order)
    inside = bool(((region.lower <= point) & (point <= region.upper)).all())
    if isinstance(region, CutBox):
        return inside and rational(region.normal) @ rational(point) <= region.limit
    return inside


@dataclass(frozen=True, eq=False)
class Question:
    """`optima` gives, for each objective that may be asked, an interval around the optimum."""

    subject: Subject
    region: rp.Perturbation
    margin: float
    norm: float
    adversarial: bool
    optima: dict
    domain: tuple | None = DOMAIN

    def ask(self, **settings):
        return rp.find_adversarial_example(
            self.subject.network,
            self.subject.x,
            self.subject.targets,
            perturbation=self.region,
            margin=self.margin,
            norm_order=self.norm,
            domain=self.domain,
            **settings,
        )

    def fault_in(self, result):
        """What is false in a result, or None. `unknown` is never false."""
        if result.status == ("robust" if self.adversarial else "adversarial"):
            return f"a wrong {result.status} from {result.decided_by}"
        if result.status == "adversarial":
            point = result.witness.perturbed_input
            in_domain = self.domain is None or abs(point).max() <= 1
            if not (in_domain and _contains(self.region, self.subject.x, point)):
                return "the witness is outside the region"
            if self.subject.lead_at(point) < self.margin:
                return "the witness misses the target"
        if self.adversarial and result.objective != "feasibility":
            return self._fault_in_optimum(result)
        return None

    def _fault_in_optimum(self, result):
        # As a cost to lower. The gaps are those that `optimal` promises.
        sign = 1 if result.objective == "closest" else -1
        low, high = sorted(sign * end for end in self.optima[result.objective])
        size = min(abs(low), abs(high))
        if result.objective_bound is not None:
            slack = max(1e-5 * size, 1e-7) if result.proof == "solver" else 1e-12 * size
            if not sign * result.objective_bound <= high + slack:
                return f"the bound {result.objective_bound!r} is past the optimum {sign * high!r}"
        if result.optimal:
            value = sign * result.objective_value
            gap = max(1e-5 * abs(value), 1e-7) + 2e-5 * abs(value)
            if not low - gap <= value <= high + gap:
                return f"the optimum is {sign * high!r}, not {result.objective_value!r}"
            if not value - sign * result.objective_bound <= gap:
                return f"{result.objective_value!r} is optimal by {result.objective_bound!r} alone"
        return None
