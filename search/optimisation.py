"""`closest` and `worst`: each witness narrows the problem, until nothing is left of it."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reluproof.ir.certificate import Proof
from reluproof.ir.deadline import OutOfTime
from reluproof.search.bracketing import Bracket
from reluproof.search.cascade import cascade
from reluproof.search.context import Context
from reluproof.search.goals import Depth, Nearness
from reluproof.search.incumbent import Incumbent
from reluproof.search.outcome import Outcome, Verdict
from reluproof.search.polishing import Polished
from reluproof.search.problem import FEW_INPUTS
from reluproof.search.regions import FARTHEST, decide, unbounded_outcome
from reluproof.search.relaxation import Relaxation
from reluproof.search.witnesses import FirstWitness, wins

_GROWTH = 2.0
_BISECTIONS = 40
_BACK_OFF = 1e-4, 1e-3, 1e-2, 1e-1
_NEARBY = 1e-3  # how far to look for a strict win around an input that only ties


@dataclass(eq=False)
class Optimisation:
    incumbent: Incumbent
    context: Context
    bound: float = -math.inf  # no point costs less
    solver_word: bool = False  # behind `bound`
    refuted: tuple[float, Proof] | None = None  # the highest limit refuted, and how
    found_by: str | None = None

    def run(self) -> Outcome:
        """REFUTED means that no point beats the incumbent, or that there is no point at all."""
        goal = self.incumbent.goal
        if goal.whole.is_empty:
            self.refuted = goal.ceiling, ()
            return decide(goal.whole, self.incumbent, self.context)
        return self._closest(goal) if isinstance(goal, Nearness) else self._worst(goal)

    def _descend(self, limit: float) -> Outcome:
        """Search below a limit, which each witness lowers."""
        incumbent = self.incumbent
        while True:
            if incumbent.witness:
                limit = min(limit, incumbent.proving_limit)
                if limit < self.bound:
                    return Outcome(Verdict.REFUTED, self.found_by)
            outcome = self._probe(limit)
            if outcome.verdict is Verdict.OPEN and incumbent.witness and not outcome.timed_out:
                self._back_off(incumbent.limit)
            if outcome.verdict is not Verdict.FOUND:
                return outcome

    def _back_off(self, undecided: float) -> None:
        """Raise the bound as near as can be proved to a limit that is too close to call."""
        for share in _BACK_OFF:
            if (limit := undecided - share * abs(undecided)) <= self.bound:
                return
            outcome = self._probe(limit)
            if outcome.verdict is Verdict.REFUTED or outcome.timed_out:
                return

    def _probe(self, limit: float) -> Outcome:
        """Look for one point that costs at most `limit`, and keep what that shows."""
        incumbent = self.incumbent
        incumbent.limit, before = limit, incumbent.witness
        outcome = decide(incumbent.goal.within(limit), incumbent, self.context)
        if incumbent.witness is not before:
            self.found_by = outcome.stage or "MIP"
        if outcome.verdict is Verdict.REFUTED:
            self._note_refutation(incumbent.limit, outcome)
        elif outcome.bound > self.bound:
            self.bound, self.solver_word = outcome.bound, True
        return outcome

    def _note_refutation(self, limit: float, outcome: Outcome) -> None:
        self.refuted = limit, outcome.proof
        if limit >= self.bound:
            self.bound, self.solver_word = limit, outcome.solver_word

    def _worst(self, goal: Depth) -> Outcome:
        if not goal.objective.required:
            middle = goal.whole.boxes.center[0]
            if not self.incumbent.consider(Polished(middle, middle), middle):
                return Outcome(Verdict.OPEN, reason="the network's output is not finite")
        if goal.whole.region.is_bounded:
            with suppress(OutOfTime):  # something to report if time runs out later
                least = Relaxation.plain(goal.whole, self.context.deadline).least_excess
                self.bound = float(np.nextafter(least - goal.objective.offset, -np.inf))
        return self._descend(goal.ceiling)

    def _closest(self, goal: Nearness) -> Outcome:
        region, self.bound = goal.whole.region, 0.0
        if region.generator:
            return self._bisect(goal) or self._descend(goal.ceiling)
        if self._take_unperturbed(goal):
            return Outcome(Verdict.REFUTED, self.found_by)
        radius = goal.ceiling if math.isfinite(goal.ceiling) else 1.0
        if self.context.options.strategy == "auto":
            bracket = Bracket(goal, self.incumbent.witnesses, self.context).run()
            if bracket.refutation:
                self._note_refutation(bracket.lower, bracket.refutation)
                if bracket.lower >= goal.ceiling:
                    return bracket.refutation
                radius = bracket.lower * _GROWTH
            if bracket.point is not None:
                self._start_from(goal, bracket)
        while True:
            last = radius * _GROWTH >= goal.ceiling or self.incumbent.witness is not None
            outcome = self._descend(goal.ceiling if last else radius)
            if last or outcome.timed_out:
                return outcome
            radius *= _GROWTH
            if radius > FARTHEST and math.isinf(goal.ceiling):
                return unbounded_outcome(region)

    def _bisect(self, goal: Nearness) -> Outcome | None:
        """Close in on the distance first: over few inputs, polishing moves a point only a little.

        Returns an outcome only if it ends the search.
        """
        incumbent, limit = self.incumbent, goal.ceiling
        if goal.whole.free_count > FEW_INPUTS or self.context.options.strategy == "mip":
            return None
        for _ in range(_BISECTIONS):
            outcome = self._probe(limit)
            if outcome.timed_out or not (incumbent.witness or outcome.verdict is Verdict.FOUND):
                return outcome
            if outcome.verdict is Verdict.OPEN or self.bound >= (1 - _NEARBY) * incumbent.cost:
                break
            limit = (self.bound + incumbent.cost) / 2
        return None

    def _start_from(self, goal: Nearness, bracket: Bracket) -> None:
        assert bracket.point is not None
        self.found_by = "attack"
        self.incumbent.consider(Polished(bracket.point, bracket.point), bracket.point)
        with suppress(OutOfTime):
            problem = goal.within(min(bracket.upper, goal.ceiling))
            self.incumbent.offer(bracket.point, Relaxation.plain(problem, self.context.deadline))

    def _take_unperturbed(self, goal: Nearness) -> bool:
        """Whether the point of the region's box that is nearest of all is a witness."""
        incumbent, region = self.incumbent, goal.whole.region
        start = np.clip(goal.distance.center, region.lower, region.upper)
        if not goal.whole.excess(start[None]).min() <= 1e-6:
            return False
        if (witness := incumbent.witnesses.at(start, snap=False)) is None:
            return False
        incumbent.witness, self.found_by = witness, "the unperturbed input"
        self.bound = incumbent.cost
        if not wins(witness):
            nearby = FirstWitness(incumbent.witnesses, self.context.deadline)
            problem = goal.within(min(goal.ceiling, self.bound + _NEARBY))
            if cascade(problem, nearby, self.context, complete=False).verdict is Verdict.FOUND:
                incumbent.strict = (
                    nearby.witness if nearby.witness and wins(nearby.witness) else None
                )
        return True
