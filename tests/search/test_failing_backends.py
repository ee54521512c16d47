"""A solver's failure is never read as a proof."""

import math
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import reluproof as rp
from reluproof.backends.contract import Solution, SolveStatus
from support.mock_backends import Scripted, tampered
from support.small_networks import chain, random_chain


def raises(program, settings):
    raise RuntimeError("no licence")


def exits(program, settings):
    sys.exit(1)


def returns_nothing(program, settings):
    return None


def gives_a_nan_bound(program, settings):
    return Solution(SolveStatus.OPTIMAL, program.lower, math.nan)


def gives_a_nan_point(program, settings):
    rows, columns = program.matrix.shape
    return Solution(SolveStatus.OPTIMAL, np.full(columns, math.nan), 1e3, np.full(rows, math.nan))


def gives_an_infinite_bound(program, settings):
    return Solution(SolveStatus.STOPPED, bound=math.inf)


def is_infeasible_too_late(program, settings):
    time.sleep(settings.deadline.remaining + 0.001)
    return Solution(SolveStatus.INFEASIBLE, bound=math.inf)


FAILURES = [
    raises,
    exits,
    returns_nothing,
    gives_a_nan_bound,
    gives_a_nan_point,
    gives_an_infinite_bound,
    is_infeasible_too_late,
]
BRIEF = {"time_limit": 0.02}
# Class 1 has relu(|x| - 1/2), which reaches 1/2 at both ends of [-1, 1].
VALLEY = chain(([[1], [-1]], [0, 0]), ([[1, 1]], [-0.5]), ([[0], [1]], [0.25, 0]))


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("objective", ["feasibility", "closest", "worst"])
@pytest.mark.parametrize("tightening", ["linear", "mip"])
def test_a_failed_solve_is_unknown(failure, objective, tightening):
    result = rp.find_adversarial_example(
        VALLEY,
        [0.0],
        perturbation=rp.Box(-1, 1),
        objective=objective,
        strategy="mip",
        tightening_algorithm=tightening,
        backend=Scripted(failure),
        solver_options=BRIEF,
        tightening_options=BRIEF,
    )
    assert result.status == "unknown" and "scripted" in result.reason


def test_infeasible_after_the_limit_of_the_whole_call_is_unknown():
    backend = Scripted(is_infeasible_too_late)
    result = rp.find_adversarial_example(
        VALLEY, [0.0], domain=(-1, 1), strategy="mip", backend=backend, time_limit=0.2
    )
    assert result.status == "unknown" and "time" in result.reason


@pytest.mark.parametrize("failure", FAILURES)
def test_failed_tightening_leaves_the_linear_bounds(failure):
    network, options = random_chain([2, 3, 2, 1]), {"tightening_options": BRIEF}
    linear = rp.compute_bounds(network, -1, 1, "linear").output
    failed = rp.compute_bounds(network, -1, 1, "mip", backend=Scripted(failure), **options)
    assert failed.proof == "bounds"
    assert [*failed.output.lower, *failed.output.upper] == pytest.approx(
        [*linear.lower, *linear.upper]
    )


def test_false_duals_cannot_make_a_bound_wrong():
    random, network = np.random.default_rng(0), random_chain([2, 5, 5, 2])

    def invented(solution, program):
        return replace(solution, duals=solution.duals * random.uniform(0, 2, len(solution.duals)))

    found = rp.compute_bounds(network, -1, 1, "lp", backend=tampered(invented)).output
    honest = rp.compute_bounds(network, -1, 1, "lp").output
    assert (found.lower <= honest.lower + 1e-9).all() and (honest.upper <= found.upper + 1e-9).all()
    assert (found.upper - found.lower).sum() > (honest.upper - honest.lower).sum() + 1e-6
