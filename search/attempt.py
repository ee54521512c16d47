"""The state of the work on one bounded problem, which the steps of the cascade move on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import InputTree, ReluTree, Round
from reluproof.search.attack_plans import AttackPlans
from reluproof.search.context import Context
from reluproof.search.outcome import Outcome, Verdict
from reluproof.search.problem import Problem
from reluproof.search.relaxation import Relaxation
from reluproof.search.witnesses import Collector


class Found(Exception):
    """The collector has taken a point from the named stage, which ends the attempt."""


@dataclass(eq=False)
class Attempt:
    relaxation: Relaxation
    collector: Collector
    context: Context
    stage: str  # the latest that closed cases
    _proof: list[Round | ReluTree | InputTree] = field(default_factory=list)
    _plans: AttackPlans | None = None

    @property
    def problem(self) -> Problem:
        return self.relaxation.problem

    def offer(self, points: Iterable[Array], stage: str) -> None:
        for point in points:
            with self.context.stats.stage("witness"):
                if self.collector.offer(point, self.relaxation):
                    raise Found(stage)

    def attack(self, plan: Callable[[AttackPlans], Array]) -> None:
        if self.context.options.attack and self.context.options.strategy == "auto":
            self._plans = self._plans or AttackPlans(self.problem, self.context.deadline)
            with self.context.stats.stage("attack"):
                points = plan(self._plans)
            self.offer(points, "attack")

    def tighten(self, algorithms: list[str], products: float = math.inf) -> None:
        with self.context.stats.stage("tightening"):
            self.relaxation = self.relaxation.tightened(algorithms, self.context, products)
        self.stage = "tightening"
        self.record(lambda: Round(self.relaxation.lemmas))

    def keep_open(self, cases: Array, solver_word: bool = False) -> None:
        """The other cases are refuted, perhaps on a solver's word."""
        solver_word |= self.relaxation.solver_word
        self.relaxation = replace(self.relaxation, open=cases, solver_word=solver_word)

    def record(self, step: Callable[[], Round | ReluTree | InputTree]) -> None:
        if self.context.options.certify:
            self._proof.append(step())

    def refuted(self) -> Outcome:
        solver_word, proof = self.relaxation.solver_word, tuple(self._proof)
        return Outcome(Verdict.REFUTED, self.stage, solver_word=solver_word, proof=proof)
