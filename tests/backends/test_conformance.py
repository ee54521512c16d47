import math
import time
from dataclasses import replace

import pytest

from reluproof.backends import conformance
from reluproof.backends.contract import Solution, SolveStatus
from reluproof.backends.highs import HighsBackend
from reluproof.backends.registry import get_backend
from support.mock_backends import Scripted, tampered


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("name", ["highs", "cbc"])
def test_the_built_in_backends_conform(name, check):
    check(get_backend(name))


def misreading(change):
    return Scripted(lambda program, settings: HighsBackend().solve(change(program), settings))


def relabelling(before, after):
    return tampered(lambda s, _: replace(s, status=after) if s.status is before else s)


def overwriting_the_cost(solution, program):
    program.cost[:] = 0
    return solution


def sleeping(program, settings):
    time.sleep(1.05)
    return Solution(SolveStatus.TIME_LIMIT)


def ignoring_options(program, settings):
    return HighsBackend().solve(program, replace(settings, options={}))


def ignoring_cancel(program, settings):
    return HighsBackend().solve(program, replace(settings, cancel=None))


def content_with_a_near_optimum(program, settings):
    best = HighsBackend().solve(program, settings)
    worse = replace(program, upper=program.upper - (best.point.cumsum() == 1) * best.point)
    return HighsBackend().solve(worse, settings)


LIARS = {
    "timeout as infeasible": (
        relabelling(SolveStatus.TIME_LIMIT, SolveStatus.INFEASIBLE),
        conformance.keeps_the_deadline,
    ),
    "timeout as optimal": (
        relabelling(SolveStatus.TIME_LIMIT, SolveStatus.OPTIMAL),
        conformance.keeps_the_deadline,
    ),
    "late": (Scripted(sleeping), conformance.keeps_the_deadline),
    "deaf": (Scripted(ignoring_cancel), conformance.stops_when_cancelled),
    "high bound": (
        tampered(lambda s, _: replace(s, bound=s.bound + 1e-4)),
        conformance.solves_relu_encodings,
    ),
    "NaN bound": (
        tampered(lambda s, _: replace(s, bound=math.nan)),
        conformance.solves_a_linear_program,
    ),
    "dual signs": (
        tampered(lambda s, _: replace(s, duals=-s.duals)),
        conformance.solves_a_linear_program,
    ),
    "ray signs": (
        tampered(lambda s, _: replace(s, duals=-s.duals)),
        conformance.proves_infeasibility,
    ),
    "mutation": (tampered(overwriting_the_cost), conformance.solves_a_linear_program),
    "no offset": (misreading(lambda p: replace(p, offset=0.0)), conformance.keeps_integers_whole),
    "relaxation": (
        misreading(lambda p: replace(p, integer=p.integer & False)),
        conformance.keeps_integers_whole,
    ),
    "loose rows": (
        misreading(lambda p: replace(p, row_lower=p.row_lower - 1e-5)),
        conformance.tells_a_sliver_from_nothing,
    ),
    "loose gap": (Scripted(content_with_a_near_optimum), conformance.closes_the_gap),
    "idle stop": (
        Scripted(lambda *_: Solution(SolveStatus.STOPPED)),
        conformance.stops_early_only_as_asked,
    ),
    "any option": (Scripted(ignoring_options), conformance.refuses_an_unknown_option),
}


@pytest.mark.parametrize("lie", LIARS)
def test_the_suite_catches_a_lie(lie):
    backend, check = LIARS[lie]
    with pytest.raises(conformance.ConformanceError):
        check(backend)


def test_a_backend_that_always_says_infeasible_fails_by_name():
    found = conformance.failures(Scripted(lambda *_: Solution(SolveStatus.INFEASIBLE)))
    assert "feasible program infeasible" in found["solves_relu_encodings"]
    assert "proves_infeasibility" not in found


def test_the_command_reports_through_its_exit_status(capsys, monkeypatch):
    assert conformance.main(["highs"]) == 0
    assert conformance.main(["no-such-solver"]) == conformance.main([]) == 2
    monkeypatch.setattr(HighsBackend, "solve", lambda *_: None)
    assert conformance.main(["highs"]) == 1
    assert "highs fails solves_a_linear_program" in capsys.readouterr().out
