"""Runs the two kinds of branch and bound, with attacks and rounds of tightening in between."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

from reluproof.search.attempt import Attempt
from reluproof.search.input_splitting import InputSplitting
from reluproof.search.problem import FEW_INPUTS
from reluproof.search.relu_splitting import ReluSplitting

_MOST_STALLS = 24  # subproblems within rounding error of a tie, before the search gives up
_FIRST_SECONDS = 0.15  # for input splitting alone
_RELU_SHARE = 0.1  # of the time, where inputs are few
_FIRST_BUDGET, _BUDGET_GROWTH = 1e9, 8  # products, for one layer of one round of tightening
_LEAST_GAIN = 0.05  # of the root's bound, for tightening to go on

Search = InputSplitting | ReluSplitting


@dataclass(frozen=True, eq=False)
class Branching:
    attempt: Attempt

    def run(self, may_tighten: bool) -> bool:
        """Whether every case is refuted. If not, some subproblem is too close to call."""
        problem = self.attempt.problem
        search: Search | None
        if problem.free_count <= FEW_INPUTS and not problem.region.balls:
            search = self._split_both_ways()
        else:
            search = self._split_relus(may_tighten)
        if search and not search.stalled:
            self.attempt.stage = search.name
            self.attempt.record(search.tree)
        return not (search and search.stalled)

    def _split_relus(self, may_tighten: bool) -> Search | None:
        attempt = self.attempt
        search, budget = self._relu_splitting(), _FIRST_BUDGET
        algorithms = ["quadratic"] * len(attempt.problem.network.layers)
        root_before = -math.inf
        while may_tighten:
            # Branch for about as long as tightening will take, in case that is enough.
            self._advance(search, work=budget)
            if _is_over(search):
                return search
            attempt.attack(lambda plans: plans.from_anywhere(attempt.relaxation, sample=False))
            if search.curved.batches and search.root_value < (1 - _LEAST_GAIN) * root_before:
                break  # the quadratic bound had already seen all that the last round found
            before, products, budget = attempt.relaxation, budget, budget * _BUDGET_GROWTH
            if not before.affords_more(algorithms, products):
                may_tighten = before.affords_more(algorithms, math.inf)
                continue
            attempt.record(search.tree)
            attempt.keep_open(before.open[search.open_slots])
            attempt.tighten(algorithms, products)
            if not len(attempt.relaxation.open):
                return None
            root_before = search.root_value
            search, algorithms = self._relu_splitting(), attempt.relaxation.still_to_run(algorithms)
        self._advance(search)
        return search

    def _split_both_ways(self) -> Search:
        """Input splitting nearly always wins here; ReLU splitting gets a share once it drags on."""
        attempt, seconds = self.attempt, _FIRST_SECONDS
        by_inputs = InputSplitting(attempt.problem, attempt.relaxation.open, attempt.context)
        by_relus = None
        while True:
            self._advance(by_inputs, seconds=seconds)
            if by_inputs.done and not by_inputs.stalled:
                return by_inputs
            attempt.attack(lambda plans: plans.from_anywhere(attempt.relaxation, sample=True))
            if _is_over(by_inputs) or seconds > 4 * _FIRST_SECONDS:
                by_relus = by_relus or self._relu_splitting()
                self._advance(by_relus, math.inf if _is_over(by_inputs) else seconds * _RELU_SHARE)
                if _is_over(by_relus):
                    return by_relus
            seconds *= 1.5

    def _relu_splitting(self) -> ReluSplitting:
        with self.attempt.context.stats.stage("reduction"):
            return ReluSplitting(self.attempt.relaxation, self.attempt.context)

    def _advance(self, search: Search, seconds: float = math.inf, work: float = math.inf) -> None:
        attempt, stop = self.attempt, time.perf_counter() + seconds
        while not _is_over(search) and time.perf_counter() < stop:
            with attempt.context.stats.stage("branching"):
                points = search.step()
            attempt.offer(points, search.name)
            if isinstance(search, ReluSplitting):
                self._attack_from(search)
                if search.work > work:
                    break

    def _attack_from(self, search: ReluSplitting) -> None:
        attempt, steps = self.attempt, search.steps
        if search.done or not (steps in (1, 4) or steps % 16 == 0):
            return
        attempt.attack(lambda plans: plans.from_subproblems(attempt.relaxation, search.starts))
        if search.curved.batches:
            attempt.attack(
                lambda p: p.from_moments(attempt.relaxation, search.moments, search.work)
            )


def _is_over(search: Search) -> bool:
    return search.done or search.stalled > _MOST_STALLS
