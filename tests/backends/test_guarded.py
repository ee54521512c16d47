import math
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from reluproof.backends import guarded, samples
from reluproof.backends.contract import Capability, Settings, Solution, SolveStatus
from reluproof.backends.registry import get_backend
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError
from support.mock_backends import Scripted

OPTIMAL, INFEASIBLE = SolveStatus.OPTIMAL, SolveStatus.INFEASIBLE
PROGRAM = samples.program([1, 2], [1, 1], 1, integer=True)
BEST = np.array([1.0, 0.0])

both_backends = pytest.mark.parametrize("name", ["highs", "cbc"])


def answer(claim, settings=None):
    return guarded.solve(Scripted(lambda *_: claim), PROGRAM, settings or Settings())


def assert_proves_nothing(solution, status=SolveStatus.UNKNOWN):
    assert (solution.status, solution.bound, solution.duals) == (status, -math.inf, None)
    assert solution.message and "\n" not in solution.message


def test_an_honest_answer_passes():
    solution = answer(Solution("optimal", [1, 0], 1))
    assert solution.status is OPTIMAL and solution.bound == 1
    assert solution.point.tolist() == [1, 0]


@pytest.mark.parametrize(
    "claim",
    [
        None,
        "infeasible",
        Solution("solved", BEST, 1),
        Solution(OPTIMAL, BEST, math.nan),
        Solution(OPTIMAL, BEST, None),
        Solution(OPTIMAL, np.array([math.nan, 0]), 1),
        Solution(OPTIMAL, BEST[:1], 1),
        Solution(OPTIMAL, BEST, 1, duals=np.ones(2)),
        Solution(INFEASIBLE, duals=np.array([math.inf])),
        Solution(OPTIMAL, None, 1),
        Solution(OPTIMAL, np.zeros(2), 0),
        Solution(OPTIMAL, np.array([0.5, 0.5]), 1.5),
        Solution(OPTIMAL, np.array([2.0, -1]), 0),
        Solution(OPTIMAL, BEST, 1.001),
        Solution(OPTIMAL, BEST, 0.999),
        Solution(INFEASIBLE, BEST),
        Solution(SolveStatus.STOPPED, bound=math.inf),
        Solution(SolveStatus.UNKNOWN, bound=0.5),
    ],
)
def test_a_malformed_or_contradictory_answer_proves_nothing(claim):
    assert_proves_nothing(answer(claim))


def test_a_feasible_start_refutes_infeasibility():
    assert_proves_nothing(answer(Solution(INFEASIBLE), Settings(start=BEST)))


@pytest.mark.parametrize("script", [lambda *_: 1 / 0, lambda *_: sys.exit("no\nlicence")])
def test_a_failure_becomes_a_reason(script):
    solution = guarded.solve(Scripted(script), PROGRAM, Settings())
    assert_proves_nothing(solution)
    assert "scripted failed" in solution.message


@pytest.mark.parametrize("error", [InputError, KeyboardInterrupt])
def test_bad_input_and_ctrl_c_pass_through(error):
    def script(*_):
        raise error

    with pytest.raises(error):
        guarded.solve(Scripted(script), PROGRAM, Settings())


def late(claim, capabilities=frozenset()):
    def script(program, settings):
        assert not settings.options
        time.sleep(settings.deadline.remaining + 1e-3)
        return claim

    settings = Settings(options={"time_limit": 0.05})
    return guarded.solve(Scripted(script, capabilities), PROGRAM, settings)


@pytest.mark.parametrize("status", [OPTIMAL, INFEASIBLE, SolveStatus.STOPPED])
def test_a_late_proof_is_discarded(status):
    claim = Solution(status, None if status is INFEASIBLE else BEST, 1.0)
    solution = late(claim, frozenset(Capability))
    assert_proves_nothing(solution, SolveStatus.TIME_LIMIT)
    assert solution.point is claim.point


def test_a_bound_survives_a_time_limit_only_where_the_backend_vouches_for_it():
    claim = Solution(SolveStatus.TIME_LIMIT, bound=0.5)
    assert_proves_nothing(late(claim), SolveStatus.TIME_LIMIT)
    assert late(claim, frozenset({Capability.ANYTIME_BOUND})).bound == 0.5


def test_a_claim_made_after_a_cancel_is_discarded():
    def script(program, settings):
        settings.cancel.set()
        return Solution(INFEASIBLE)

    solution = guarded.solve(Scripted(script), PROGRAM, Settings(cancel=threading.Event()))
    assert_proves_nothing(solution, SolveStatus.TIME_LIMIT)


def test_no_solver_runs_after_the_deadline():
    solution = answer(Solution(INFEASIBLE), Settings(Deadline.after(0)))
    assert_proves_nothing(solution, SolveStatus.TIME_LIMIT)


@pytest.mark.parametrize("seconds", ["1", -1, math.nan])
def test_a_bad_time_limit_is_refused(seconds):
    with pytest.raises(InputError, match="time_limit"):
        answer(None, Settings(options={"time_limit": seconds}))


@pytest.mark.parametrize(
    "change",
    [
        {"lower": np.array([1 + 1e-6, 0])},
        {"row_upper": np.array([1 - 1e-6])},
        {"row_lower": np.array([math.inf])},
        {"row_lower": np.array([math.nan])},
        {"upper": np.array([1, math.nan])},
        {"cost": np.array([math.nan, 0])},
        {"cost": np.array([1e20, 0])},
        {"offset": math.nan},
        {"matrix": csr_array([[math.nan, 1]])},
        {"matrix": csr_array([[1e15, 1]])},
        {"quadratic": np.ones(2)},
    ],
)
def test_a_program_that_solvers_misread_is_never_sent(change):
    backend = Scripted(lambda *_: Solution(INFEASIBLE), frozenset(Capability))
    assert_proves_nothing(guarded.solve(backend, replace(PROGRAM, **change), Settings()))


@both_backends
@pytest.mark.parametrize("integer", [False, [False, True]])
def test_a_tiny_coefficient_still_counts(name, integer):
    out_of_reach = samples.program([0, 1], [1e-10, 0], 0.75, upper=[1e9, 1], integer=integer)
    assert guarded.solve(get_backend(name), out_of_reach, Settings()).status is INFEASIBLE
    in_reach = replace(out_of_reach, upper=np.array([1e10, 1]))
    solution = guarded.solve(get_backend(name), in_reach, Settings())
    assert solution.status is not INFEASIBLE and solution.bound <= 0


@both_backends
def test_duplicate_entries_add_up(name):
    matrix = csr_array((np.ones(2), [0, 0], [0, 2]), (1, 2))
    program = replace(samples.program([1, 0], [0, 0], 1), matrix=matrix)
    assert guarded.solve(get_backend(name), program, Settings()).bound == pytest.approx(0.5)
    assert matrix.nnz == 2
