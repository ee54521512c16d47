"""Decides one bounded problem: cheap steps first, each only on the cases still open."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import InputTree, ReluTree, Round
from reluproof.ir.deadline import OutOfTime
from reluproof.passes.boxes import Boxes
from reluproof.passes.propagation import Propagation
from reluproof.passes.reduction import TooLarge
from reluproof.passes.tightening import plan, relu_statistics
from reluproof.search.attack import Attack, products, random_points
from reluproof.search.context import Context
from reluproof.search.exact import exact_points, is_tractable
from reluproof.search.input_splitting import InputSplitting
from reluproof.search.mip import MipSearch
from reluproof.search.options import Closest
from reluproof.search.outcome import TIMED_OUT, Outcome, Verdict
from reluproof.search.problem import Problem, worst_rows
from reluproof.search.relaxation import Relaxation, tighten
from reluproof.search.relu_splitting import ReluSplitting, E
from reluproof.search.witnesses import Collector

_FEW_INPUTS = 12
_MOST_STALLS = 24
_EXACT_SECONDS = 20.0
_TOO_CLOSE = (
    "the answer lies within rounding error: no witness holds, and no bound clears the target; "
    "change the radius or the margin a little"
)


class _Found(Exception):
    """The collector has taken a point."""


@dataclass(eq=False)
class Cascade:
    problem: Problem
    collector: Collector
    context: Context
    started: Propagation | None = None  # plain bounds on the model's layers, if already known
    relaxation: Relaxation = field(init=False)
    _stage: str = "linear bounds"
    _proof: list[Round | ReluTree | InputTree] = field(default_factory=list)
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def run(self, complete: bool = True) -> Outcome:
        """Unless `complete`, try only plain bounds and a short attack."""
        try:
            if is_empty(self.problem):
                return Outcome(Verdict.REFUTED, "an empty region", "the region is empty")
            if self.context.options.strategy == "mip":
                return self._reference()
            with self.context.stats.stage("bounds"):
                self.relaxation = Relaxation.plain(self.problem, self.context.deadline, self.started)
            self.context.stats.relu_layers = relu_statistics(
                self.relaxation.propagation, repeat("linear"), repeat(0.0)
            )
            if len(self.relaxation.open):
                self._first_attack()
            if not len(self.relaxation.open):
                return self._refuted()
            return self._complete() if complete else Outcome(Verdict.OPEN)
        except _Found:
            return Outcome(Verdict.FOUND, self._stage)
        except OutOfTime:
            return TIMED_OUT
        except TooLarge as error:
            return Outcome(Verdict.OPEN, reason=f"{error}, too much to search; shrink the region")

    def _reference(self) -> Outcome:
        algorithm = self.context.options.tightening_algorithm
        self._stage, cases = "tightening", np.arange(len(self.problem.cases))
        started = time.perf_counter()
        with self.context.stats.stage("tightening"):
            algorithm = "mip" if algorithm == "auto" else algorithm
            self.relaxation = tighten(self.problem, plan(self.problem.network, algorithm), self.context, [], cases)
        self.context.stats.formulation_time += time.perf_counter() - started
        return self._solve_mips() if len(self.relaxation.open) else self._refuted()

    def _complete(self) -> Outcome:
        options, region = self.context.options, self.problem.region
        few_inputs = self.problem.free_count <= _FEW_INPUTS
        # Our own bounds take one ball at a time, and no distance on a generated input.
        generated_distance = region.generator and isinstance(self.collector.objective, Closest)
        needs_mip = region.constraints or len(region.balls) > 1
        needs_mip = needs_mip or (generated_distance and not few_inputs)
        named = any(layer.tightening_algorithm for layer in self.problem.network.layers)
        chosen = options.tightening_algorithm != "auto"
        if chosen or named or options.passes or needs_mip:
            algorithm = options.tightening_algorithm if chosen else "lp" if needs_mip else "slopes"
            self._tighten(plan(self.problem.network, algorithm))
            if not len(self.relaxation.open):
                return self._refuted()
        if needs_mip:
            return self._solve_mips()
        return self._branch(may_tighten=not (chosen or named))

    def _solve_mips(self) -> Outcome:
        with self.context.stats.stage("mip"):
            search = MipSearch(self.relaxation, self.collector, self.context)
            outcome = search.run()
        if outcome.verdict is not Verdict.REFUTED or not search.doubtful:
            return outcome
        solver_word = self.relaxation.solver_word or len(search.doubtful) < len(self.relaxation.open)
        cases = np.array(sorted(search.doubtful))
        self.relaxation = replace(self.relaxation, open=cases, solver_word=solver_word)
        return self._branch(may_tighten=False)

    def _branch(self, may_tighten: bool) -> Outcome:
        if self.problem.free_count <= _FEW_INPUTS and not self.problem.region.balls:
            return self._split_both_ways()
        search, budget = self._relu_splitting(), E("B0", 3e8)
        algorithms = ["quadratic"] * len(self.problem.network.layers)
        while may_tighten and len(self.relaxation.reduced.stages) > 1:
            # Branch for about as long as tightening will take, in case that is enough.
            self._advance(search, work=E("PRE", 1.0) * budget)
            if self._is_over(search):
                break
            self._strong_attack()
            self._keep_closed(search)
            self._tighten(algorithms, budget)
            if not len(self.relaxation.open):
                return self._refuted()
            search, budget = self._relu_splitting(), budget * E("BG", 8)
            # A layer is finished once it and all before it have had the strongest algorithm.
            for index, bounds in enumerate(self.relaxation.propagation.layers):
                if algorithms[index] != self.relaxation.ran[index] and bounds.unstable.any():
                    break
                algorithms[index] = "linear"
            may_tighten = "quadratic" in algorithms
        self._advance(search)
        return self._conclude(search)

    def _split_both_ways(self) -> Outcome:
        """Input splitting nearly always wins here; ReLU splitting gets a share once it drags on."""
        by_inputs = InputSplitting(self.problem, self.relaxation.open, self.context)
        seconds = E("FIRST", 0.25)
        self._advance(by_inputs, seconds=seconds)
        by_relus = None
        while not self._is_over(by_inputs) or (by_inputs.stalled and by_relus is None):
            if by_relus is None:
                self._strong_attack()
                by_relus = self._relu_splitting()
            self._advance(by_relus, seconds=math.inf if by_inputs.stalled else seconds / 8)
            if self._is_over(by_relus):
                return self._conclude(by_relus)
            self._advance(by_inputs, seconds=seconds)
            seconds *= 1.5
        return self._conclude(by_inputs)

    def _relu_splitting(self) -> ReluSplitting:
        with self.context.stats.stage("reduction"):
            return ReluSplitting(self.relaxation, self.context)

    @staticmethod
    def _is_over(search: InputSplitting | ReluSplitting) -> bool:
        return search.done or search.stalled > _MOST_STALLS

    def _advance(
        self,
        search: InputSplitting | ReluSplitting,
        seconds: float = math.inf,
        work: float = math.inf,
    ) -> None:
        stop, steps = time.perf_counter() + seconds, 0
        while not self._is_over(search) and time.perf_counter() < stop:
            with self.context.stats.stage("branching"):
                points = search.step()
            self._offer(points, search.name)
            steps += 1
            if isinstance(search, ReluSplitting) and (steps % 16 == 0 or steps in (1, 4)):
                self._attack_reduced(search.starts, 12, 0.5)
            if isinstance(search, ReluSplitting) and search.work > work:
                break

    def _keep_closed(self, search: ReluSplitting) -> None:
        if self.context.options.certify:
            self._proof.append(search.tree())
        self.relaxation = replace(self.relaxation, open=self.relaxation.open[search.open_slots])

    def _conclude(self, search: InputSplitting | ReluSplitting) -> Outcome:
        if search.stalled:
            return self._settle_exactly()
        if self.context.options.certify:
            self._proof.append(search.tree())
        self._stage = search.name
        return self._refuted()

    def _settle_exactly(self) -> Outcome:
        problem, met = replace(self.problem, model=self.context.as_stored), False
        if is_tractable(problem) and not self.context.options.certify:
            try:
                for point in exact_points(problem, self.context.deadline.within(_EXACT_SECONDS)):
                    self._offer([point], "exact arithmetic")
                    met = True
                if not met:
                    return Outcome(Verdict.REFUTED, "exact arithmetic")
            except OutOfTime:
                self.context.deadline.check()
        return Outcome(Verdict.OPEN, reason=_TOO_CLOSE)

    def _tighten(self, algorithms: list[str], products: float = math.inf) -> None:
        self._stage = "tightening"
        with self.context.stats.stage("tightening"):
            self.relaxation = self.relaxation.tightened(algorithms, self.context, products)
        self._proof.append(Round(self.relaxation.lemmas))

    def _refuted(self) -> Outcome:
        solver_word = self.relaxation.solver_word
        return Outcome(Verdict.REFUTED, self._stage, None, False, solver_word, tuple(self._proof))

    def _offer(self, points: Iterable[Array], stage: str) -> None:
        for point in points:
            with self.context.stats.stage("witness"):
                if self.collector.offer(point, self.relaxation):
                    self._stage = stage
                    raise _Found

    @property
    def _may_attack(self) -> bool:
        options = self.context.options
        return options.attack and options.strategy == "auto" and not self.problem.region.constraints

    def _hardest(self, count: int) -> Array:
        """Open cases, those with the lowest bounds first."""
        relaxation = self.relaxation
        least = worst_rows(relaxation.least[None], self.problem.members[relaxation.open])[0]
        return relaxation.open[np.argsort(least)[:count]]

    def _first_attack(self) -> None:
        """Start from the corners that minimise the linear bounds."""
        if self._may_attack:
            members = self.problem.members[self._hardest(8)]
            starts = self.problem.boxes.minimiser(members @ self.relaxation.slopes)
            self._attack(starts, members, E("FA", 6), 1.0)

    def _strong_attack(self) -> None:
        if self._may_attack:
            count = int(np.clip(E("SA", 2e7) // products(self.problem.network), 8, 256))
            members = self.problem.members[np.resize(self._hardest(count), count)]
            self._attack(random_points(self.problem.boxes, count, self._random), members, 30, 0.6)

    def _attack(self, starts: Array, members: Array, steps: int, size: float) -> None:
        with self.context.stats.stage("attack"):
            attack = Attack(self.problem.network, self.problem.boxes, self.context.deadline)
            points, losses = attack.run(starts, members, steps, size)
        self._offer(points[_successes(losses)], "attack")

    def _attack_reduced(self, starts: Array, steps: int, size: float) -> None:
        """Restart from the minimisers of open subproblems, on the cheaper of the two forms."""
        if not (self._may_attack and len(starts)):
            return
        relaxation, reduced = self.relaxation, self.relaxation.reduced
        slots = worst_rows(reduced(starts)[1], relaxation.members).argmin(1)
        if reduced.size > 2 * products(self.problem.network):
            members = self.problem.members[relaxation.open[slots]]
            return self._attack(reduced.box.to_inputs(starts), members, steps, size)
        with self.context.stats.stage("attack"):
            ones = np.ones((1, reduced.inputs))
            boxes = Boxes(-ones, ones, reduced.box.balls)
            attack = Attack(reduced.as_network, boxes, self.context.deadline)
            points, losses = attack.run(starts, relaxation.members[slots], steps, size)
        self._offer(reduced.box.to_inputs(points[_successes(losses)]), "attack")


def _successes(losses: Array) -> Array:
    best = np.argsort(losses)[:2]
    return best[losses[best] <= 0]


def is_empty(problem: Problem) -> bool:
    region = problem.region
    return bool((region.lower > region.upper).any()) or any(
        ball.distance(np.clip(ball.distance.center, region.lower, region.upper))
        > ball.radius * (1 + 1e-9)
        for ball in region.balls
    )
