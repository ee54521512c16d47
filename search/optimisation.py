"""`closest` and `worst`: each witness narrows the problem, until nothing is left of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from reluproof.ir.deadline import OutOfTime
from reluproof.search.cascade import Cascade, is_empty
from reluproof.search.context import Context
from reluproof.search.goals import Depth, Nearness
from reluproof.search.incumbent import Incumbent
from reluproof.search.outcome import Outcome, Verdict
from reluproof.search.polishing import Polished
from reluproof.search.problem import Problem
from reluproof.search.regions import FARTHEST, decide, unbounded_outcome
from reluproof.search.relaxation import Relaxation
from reluproof.search.witnesses import FirstWitness, wins

_GROWTH = 2.0
_BISECTIONS = 3


@dataclass(eq=False)
class Optimisation:
    incumbent: Incumbent
    context: Context
    bound: float = -math.inf  # no point costs less
    solver_word: bool = False  # behind `bound`
    refuted: tuple[Problem, Outcome] | None = None  # the problem whose refutation gave `bound`
    found_by: str | None = None
    goal: Nearness | Depth = field(init=False)

    def __post_init__(self) -> None:
        self.goal = self.incumbent.goal

    def run(self) -> Outcome:
        """REFUTED means that no point beats the incumbent, or that there is no point at all."""
        if is_empty(self.goal.whole):
            return decide(self.goal.whole, self.incumbent, self.context)
        if isinstance(self.goal, Nearness):
            return self._closest(self.goal)
        if not self.goal.objective.required:
            middle = self.goal.whole.boxes.center[0]
            self.incumbent.consider(Polished(middle, middle), middle)
        self._bound_depth()
        return self._descend(self.goal.ceiling)

    def _descend(self, limit: float) -> Outcome:
        """Search below a limit, which each witness lowers."""
        while True:
            if self.incumbent.witness:
                limit = min(limit, self.incumbent.proving_limit)
                if limit < self.bound:
                    return Outcome(Verdict.REFUTED, self.found_by, solver_word=self.solver_word)
            if math.isinf(limit) and isinstance(self.goal, Depth):
                return Outcome(Verdict.OPEN, reason="the network's output is not finite")
            self.incumbent.limit, before = limit, self.incumbent.witness
            problem = self.goal.within(limit)
            outcome = decide(problem, self.incumbent, self.context)
            if self.incumbent.witness is not before:
                self.found_by = outcome.stage
            if outcome.verdict is Verdict.REFUTED:
                self._raise_bound(self.incumbent.limit, problem, outcome)
            elif outcome.bound > self.bound:
                self.bound, self.solver_word, self.refuted = outcome.bound, True, None
            if outcome.verdict is not Verdict.FOUND:
                return outcome

    def _raise_bound(self, limit: float, problem: Problem, outcome: Outcome) -> None:
        if limit >= self.bound:
            self.bound, self.solver_word, self.refuted = limit, outcome.solver_word, (problem, outcome)

    def _bound_depth(self) -> None:
        """Something to report if time runs out."""
        problem = replace(self.goal.whole, cases=self.goal.whole.cases)
        if problem.region.is_bounded and isinstance(self.goal, Depth):
            try:
                least = Relaxation.plain(problem, self.context.deadline).least_excess
            except OutOfTime:
                return
            self.bound = float(np.nextafter(least - self.goal.objective.offset, -np.inf))

    def _closest(self, goal: Nearness) -> Outcome:
        region, self.bound = goal.whole.region, 0.0
        if region.generator:
            return self._descend(goal.ceiling)
        start = np.clip(goal.distance.center, region.lower, region.upper)
        if not region.constraints and self._take_unperturbed(goal, start):
            return Outcome(Verdict.REFUTED, self.found_by)
        if self.context.options.strategy == "mip" and math.isfinite(goal.ceiling):
            return self._descend(goal.ceiling)
        radius = self._bracket(goal) if self.context.options.strategy == "auto" else 1.0
        if self.refuted and self.bound >= goal.ceiling:
            return self.refuted[1]
        while True:
            last = radius * _GROWTH > goal.ceiling
            outcome = self._descend(goal.ceiling if last else radius)
            if last or self.incumbent.witness or outcome.verdict is Verdict.OPEN:
                return outcome
            radius *= _GROWTH if region.is_bounded else _GROWTH**2
            if radius > FARTHEST and math.isinf(goal.ceiling):
                return unbounded_outcome(region)

    def _take_unperturbed(self, goal: Nearness, start: np.ndarray) -> bool:
        """No point of the region is nearer than `start`."""
        if not goal.whole.excess(start[None]).min() <= 1e-6:
            return False
        witness = self.incumbent.witnesses.at(start, snap=False)
        if witness is None:
            return False
        self.incumbent.witness, self.found_by = witness, "the unperturbed input"
        self.bound = self.incumbent.ideal = self.incumbent.cost
        if not wins(witness):
            nearby = FirstWitness(self.incumbent.witnesses, self.context.deadline)
            problem = goal.within(min(goal.ceiling, self.bound + 1e-3))
            Cascade(problem, nearby, self.context).run(complete=False)
            self.incumbent.strict = nearby.witness if nearby.witness and wins(nearby.witness) else None
        return True

    def _bracket(self, goal: Nearness) -> float:
        """Probe radii with plain bounds and short attacks; returns the one to search first.

        Polishing and proofs cost far less in a small region, so none is tried in a large one.
        """
        nearest = FirstWitness(self.incumbent.witnesses, self.context.deadline)
        found, failed = math.inf, 0.0  # radii where an attack succeeded, and where none did

        def probe(radius: float) -> Verdict:
            nonlocal found, failed
            problem = goal.within(radius)
            before = nearest.witness
            outcome = Cascade(problem, nearest, self.context).run(complete=False)
            if outcome.verdict is Verdict.REFUTED:
                self._raise_bound(radius, problem, outcome)
            if nearest.witness is not before and nearest.witness:
                found = goal.cost(nearest.witness.perturbed_input, nearest.witness.output)
            else:
                failed = max(failed, radius)
            return outcome.verdict

        radius = goal.ceiling if math.isfinite(goal.ceiling) else 1.0
        if radius <= 0:
            return radius
        while probe(radius) is not Verdict.REFUTED and radius > 1e-9:
            if self.context.deadline.expired:
                break
            radius = min(radius, found) / _GROWTH**2
            failed = 0.0
        if nearest.witness is None:
            return max(self.bound, radius) * _GROWTH
        low = max(self.bound, radius)
        for _ in range(_BISECTIONS + int(math.log2(max(math.log2(max(found / low, 2)), 1)))):
            if probe(middle := math.sqrt(low * found)) is not Verdict.FOUND:
                low = middle
        point = nearest.witness.perturbed_input.ravel()
        self.found_by = "attack"
        self.incumbent.consider(Polished(point, point), point)
        try:
            problem = goal.within(min(found, goal.ceiling))
            self.incumbent.offer(point, Relaxation.plain(problem, self.context.deadline))
        except OutOfTime:
            pass
        return goal.ceiling if self.incumbent.witness else found
