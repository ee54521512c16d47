"""Decides one bounded problem: cheap steps first, each only on the cases still open."""

from __future__ import annotations

import time
from dataclasses import replace
from itertools import repeat

import numpy as np

from reluproof.ir.deadline import OutOfTime
from reluproof.passes.propagation import Propagation
from reluproof.passes.reduction import TooLarge
from reluproof.passes.tightening import plan, relu_statistics
from reluproof.search.attempt import Attempt, Found
from reluproof.search.branching import Branching
from reluproof.search.context import Context
from reluproof.search.exact import exact_points, is_tractable
from reluproof.search.mip import MipSearch
from reluproof.search.options import Closest
from reluproof.search.outcome import TIMED_OUT, Outcome, Verdict
from reluproof.search.problem import FEW_INPUTS, Problem
from reluproof.search.relaxation import Relaxation, tighten
from reluproof.search.witnesses import Collector

_EXACT_SECONDS = 20.0
_TOO_CLOSE = (
    "the answer lies within rounding error: no witness holds, and no bound clears the target; "
    "change the radius or the margin a little"
)


def cascade(
    problem: Problem,
    collector: Collector,
    context: Context,
    started: Propagation | None = None,
    complete: bool = True,
) -> Outcome:
    """Unless `complete`, try only plain bounds and a short attack.

    `started` holds the plain bounds on the model's layers, if they are already known.
    """
    if problem.is_empty:
        return Outcome(Verdict.REFUTED, "an empty region", "the region is empty")
    try:
        if context.options.strategy == "mip":
            return _reference_pipeline(problem, collector, context)
        with context.stats.stage("bounds"):
            relaxation = Relaxation.plain(problem, context.deadline, started)
        names, seconds = repeat("linear"), repeat(0.0)
        context.stats.relu_layers = relu_statistics(relaxation.propagation, names, seconds)
        attempt = Attempt(relaxation, collector, context, "linear bounds")
        if not len(relaxation.open):
            return attempt.refuted()
        attempt.attack(lambda plans: plans.from_corners(relaxation))
        return _complete_search(attempt) if complete else Outcome(Verdict.OPEN)
    except Found as found:
        return Outcome(Verdict.FOUND, str(found))
    except OutOfTime:
        return TIMED_OUT
    except TooLarge as error:
        return Outcome(Verdict.OPEN, reason=f"{error}, too much to search; shrink the region")


def _reference_pipeline(problem: Problem, collector: Collector, context: Context) -> Outcome:
    chosen, started = context.options.tightening_algorithm, time.perf_counter()
    algorithms = plan(problem.network, "mip" if chosen == "auto" else chosen)
    with context.stats.stage("tightening"):
        relaxation = tighten(problem, algorithms, context, [], np.arange(len(problem.cases)))
    context.stats.formulation_time += time.perf_counter() - started
    attempt = Attempt(relaxation, collector, context, "tightening")
    return _solve_mips(attempt) if len(relaxation.open) else attempt.refuted()


def _complete_search(attempt: Attempt) -> Outcome:
    problem, options = attempt.problem, attempt.context.options
    # Our own bounds take one ball at a time, and a generated input's distance only through cuts.
    needs_mip = bool(problem.region.constraints) or len(problem.region.balls) > 1
    if problem.region.generator and isinstance(attempt.collector.objective, Closest):
        needs_mip |= problem.free_count > FEW_INPUTS
    chosen = options.tightening_algorithm
    named = chosen != "auto" or any(layer.tightening_algorithm for layer in problem.network.layers)
    if named or options.passes or needs_mip:
        own_choice = "lp" if needs_mip else "slopes"
        attempt.tighten(plan(problem.network, own_choice if chosen == "auto" else chosen))
        if not len(attempt.relaxation.open):
            return attempt.refuted()
    return _solve_mips(attempt) if needs_mip else _branch(attempt, may_tighten=not named)


def _solve_mips(attempt: Attempt) -> Outcome:
    with attempt.context.stats.stage("mip"):
        search = MipSearch(attempt.relaxation, attempt.collector, attempt.context)
        outcome = search.run()
    if outcome.verdict is not Verdict.REFUTED or not search.doubtful:
        return outcome
    believed_some = len(search.doubtful) < len(attempt.relaxation.open)
    attempt.keep_open(np.array(sorted(search.doubtful)), believed_some)
    return _branch(attempt, may_tighten=False)


def _branch(attempt: Attempt, may_tighten: bool) -> Outcome:
    return attempt.refuted() if Branching(attempt).run(may_tighten) else _settle_exactly(attempt)


def _settle_exactly(attempt: Attempt) -> Outcome:
    context = attempt.context
    problem, met = replace(attempt.problem, model=context.as_stored), False
    if is_tractable(problem):
        try:
            for point in exact_points(problem, context.deadline.within(_EXACT_SECONDS)):
                attempt.offer([point], "exact arithmetic")
                met = True
            if not met and not context.options.certify:  # this proof has no certificate
                return Outcome(Verdict.REFUTED, "exact arithmetic")
        except OutOfTime:
            context.deadline.check()
    return Outcome(Verdict.OPEN, reason=_TOO_CLOSE)
