"""Brackets the least distance by plain bounds and short attacks at a few radii.

Polishing and proofs cost far less in a small region, so this comes before either.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from reluproof.ir.arrays import Array
from reluproof.search.cascade import cascade
from reluproof.search.context import Context
from reluproof.search.goals import Nearness
from reluproof.search.outcome import Outcome, Verdict
from reluproof.search.witnesses import FirstWitness, Witnesses

_SHRINK = 4.0
_SMALLEST_RADIUS = 1e-9
_NEAR_ENOUGH = 1.15  # the ratio between a radius where an attack works and one where none did


@dataclass(eq=False)
class Bracket:
    goal: Nearness
    witnesses: Witnesses
    context: Context
    lower: float = 0.0
    refutation: Outcome | None = None  # of the radius `lower`
    upper: float = math.inf
    point: Array | None = None  # a witness at the distance `upper`

    def run(self) -> Bracket:
        radius = self.goal.ceiling if math.isfinite(self.goal.ceiling) else 1.0
        while self._probe(radius) is not Verdict.REFUTED and radius > _SMALLEST_RADIUS:
            radius = min(radius, self.upper) / _SHRINK
        failed = max(radius, _SMALLEST_RADIUS)
        while _NEAR_ENOUGH * failed < self.upper < math.inf:
            middle = math.sqrt(failed * self.upper)
            if self._probe(middle) is not Verdict.FOUND or self.upper > middle * 1.01:
                failed = middle
        return self

    def _probe(self, radius: float) -> Verdict:
        collector = FirstWitness(self.witnesses, self.context.deadline)
        outcome = cascade(self.goal.within(radius), collector, self.context, complete=False)
        if outcome.verdict is Verdict.REFUTED:
            self.lower, self.refutation = radius, outcome
        if witness := collector.witness:
            self.point = witness.perturbed_input.ravel()
            self.upper = self.goal.cost(self.point, witness.output)
        return outcome.verdict
