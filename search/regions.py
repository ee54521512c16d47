"""Decides a problem whatever its region: an unbounded one is searched in growing boxes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from reluproof.ir.query import Region
from reluproof.passes.propagation import Propagation
from reluproof.search.cascade import cascade
from reluproof.search.context import Context
from reluproof.search.outcome import Outcome, Verdict
from reluproof.search.problem import Problem
from reluproof.search.witnesses import Collector

FARTHEST = 1e9
_RADII = np.geomspace(1, FARTHEST, 10)


def decide(
    problem: Problem, collector: Collector, context: Context, started: Propagation | None = None
) -> Outcome:
    region = problem.region
    if region.is_bounded or problem.is_empty:
        return cascade(problem, collector, context, started)
    anchor = np.clip(0, region.lower, region.upper)
    for radius in _RADII:
        lower = np.where(np.isfinite(region.lower), region.lower, anchor - radius)
        upper = np.where(np.isfinite(region.upper), region.upper, anchor + radius)
        boxed = replace(problem, region=replace(region, lower=lower, upper=upper))
        outcome = cascade(boxed, collector, context)
        if outcome.verdict is Verdict.FOUND:
            return outcome
        if outcome.timed_out:
            return replace(unbounded_outcome(region), timed_out=True)
    return unbounded_outcome(region)


def unbounded_outcome(region: Region) -> Outcome:
    """No finite box is evidence about the rest."""
    index = int(np.argmin(np.isfinite(region.lower) & np.isfinite(region.upper)))
    reason = f"input X_{index} is unbounded, so nothing can be proved; give every input a range"
    return Outcome(Verdict.OPEN, reason=reason)
