import os
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import highspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reluproof.backends import guarded, highs, samples
from reluproof.backends.contract import Settings, SolveStatus
from reluproof.backends.highs_options import configured
from reluproof.backends.inspection import dual_bound, objective_value
from reluproof.backends.registry import get_backend
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError


def solve(name, program, **settings):
    return guarded.solve(get_backend(name), program, Settings(**settings))


def random_lp(seed, rows=12, columns=20):
    random = np.random.default_rng(seed)
    matrix, sides = random.normal(size=(rows, columns)), random.normal(size=rows) * 4
    return samples.program(random.normal(size=columns), matrix, sides - 1, sides + 1, -1, 1)


@given(st.integers(0, 2**32))
def test_both_solvers_prove_the_same_about_an_lp(seed):
    program = random_lp(seed)
    first, second = solve("highs", program), solve("cbc", program)
    assert first.status is second.status
    for solution in (first, second):
        if first.status is SolveStatus.OPTIMAL:
            assert dual_bound(program, solution.duals) == pytest.approx(first.bound, abs=1e-7)
        else:
            assert dual_bound(replace(program, cost=0 * program.cost), solution.duals) > 0


@pytest.mark.parametrize(
    "name, options",
    [
        ("highs", {"mip_rel_gap": 0.5, "mip_abs_gap": 10, "threads": 4}),
        ("cbc", {"gapRel": 0.5, "allowableGap": 10, "increment": 1, "threads": 4, "msg": False}),
    ],
)
def test_no_option_loosens_the_gap(name, options):
    program, minimum = samples.knapsack(0, spread=1e-3)
    solution = solve(name, program, options=options)
    assert solution.status is SolveStatus.OPTIMAL
    assert solution.bound == pytest.approx(minimum, rel=1e-6)


@pytest.mark.parametrize("seed", [51, 58])  # with its own scaling, CBC is over 1e-6 too high
@pytest.mark.parametrize("options", [{}, {"scaling": "automatic"}])
def test_small_entries_do_not_lift_cbcs_bound(seed, options):
    random, shape = np.random.default_rng(seed), (10, 60)
    matrix = random.normal(size=shape) * 10 ** random.uniform(-8.5, 0, shape)
    matrix *= random.random(shape) < 0.3
    cost = random.normal(size=60) * 10 ** random.uniform(-6, 0, 60)
    program = samples.program(cost, matrix, -0.1, 0.1, -1, 1, np.arange(60) < 4)
    reached = objective_value(program, solve("highs", program).point)
    assert solve("cbc", program, options=options).bound == pytest.approx(reached, abs=1e-8)


def test_highs_tolerances_can_only_be_tightened():
    model = configured({"mip_rel_gap": np.float64(0), "primal_feasibility_tolerance": 1e-3})
    assert model.getOptionValue("mip_rel_gap")[1] == 0
    assert model.getOptionValue("primal_feasibility_tolerance")[1] == 1e-9


@pytest.mark.parametrize(
    "name, options",
    [
        ("highs", {"presolv": "on"}),
        ("highs", {"presolve": "maybe"}),
        ("highs", {"mip_max_nodes": None}),
        ("highs", {"objective_bound": 0.9}),
        ("highs", {"solve_relaxation": True}),
        ("cbc", {"maximize": 1}),
        ("cbc", {"cutoff": 0}),
        ("cbc", {"cuts": "maybe"}),
        ("cbc", {"cuts": "-maximize"}),
        ("cbc", {"maxNodes": "many"}),
        ("cbc", {"maxNodes": -7}),
    ],
)
def test_a_bad_option_is_refused(name, options):
    with pytest.raises(InputError, match="option"):
        solve(name, samples.knapsack(0)[0], options=options)


@pytest.mark.parametrize(
    "name, options",
    [
        ("highs", {"mip_max_nodes": 2}),
        ("cbc", {"maxNodes": 2, "cuts": True, "heuristics": "off", "logLevel": 3}),
    ],
)
def test_a_node_limit_is_applied_and_proves_nothing(name, options):
    solution = solve(name, samples.market_split()[0], options=options)
    assert solution.status is SolveStatus.UNKNOWN and solution.message


@pytest.mark.parametrize("name", ["highs", "cbc"])
def test_a_good_start_or_a_high_bound_ends_a_hopeless_search(name):
    program, point = samples.market_split()
    deadline = Deadline.after(20)
    found = solve(name, program, deadline=deadline, start=point, stop_at_value=0.1)
    assert found.status is SolveStatus.STOPPED and found.point == pytest.approx(point)
    proved = solve(name, program, deadline=deadline, stop_at_bound=-100)
    assert proved.status is SolveStatus.STOPPED and -100 <= proved.bound <= 0


def test_highs_keeps_its_basis_for_the_same_matrix_alone():
    program = random_lp(1, 30, 200)
    assert solve("highs", program).simplex_iterations > 0
    assert solve("highs", replace(program, cost=2 * program.cost)).simplex_iterations == 0
    assert solve("highs", replace(program, matrix=program.matrix.copy())).simplex_iterations > 0


def test_highs_sees_a_change_made_in_place():
    program = samples.program([1, 1], [1, 1], 1)
    assert solve("highs", program).bound == 1
    program.row_lower[0], program.cost[:] = 0.25, 2
    assert solve("highs", program).bound == 0.5


def test_each_thread_keeps_its_own_warm_model():
    together = threading.Barrier(2)

    def bounds(seed, meet=lambda: None):
        program, found = random_lp(seed, 30, 200), []
        for cost in np.eye(200)[:15] + program.cost:
            meet()
            solution = solve("highs", replace(program, cost=cost))
            found.append(dual_bound(replace(program, cost=cost), solution.duals))
            meet()
            assert solve("highs", replace(program, cost=2 * cost)).simplex_iterations == 0
        meet()
        return [*found, solve("highs", samples.relu_sum(seed)[0]).bound]

    with ThreadPoolExecutor(2) as pool:
        at_once = list(pool.map(lambda seed: bounds(seed, lambda: together.wait(20)), (1, 2)))
    assert at_once == [pytest.approx(bounds(seed)) for seed in (1, 2)]


def test_a_long_lp_goes_on_under_supervision(monkeypatch):
    expected = solve("highs", random_lp(2, 30, 200)).bound
    monkeypatch.setattr(highs, "_UNSUPERVISED_SECONDS", 0.0)
    program = random_lp(2, 30, 200)
    assert solve("highs", program).bound == pytest.approx(expected)
    assert solve("highs", replace(program, cost=-program.cost)).status is SolveStatus.OPTIMAL


def test_highs_copes_with_other_code_that_used_more_threads():
    highspy.Highs.resetGlobalScheduler(True)
    other = highspy.Highs()
    other.silent()
    other.setOptionValue("threads", 2)
    other.minimize(other.addVariable(0, 1))
    program, minimum = samples.every_kind_of_row()
    assert solve("highs", program).bound == pytest.approx(minimum)


def test_highs_alone_does_not_solve_a_program_that_it_changed():
    with pytest.raises(RuntimeError, match="as given"):
        get_backend("highs").solve(samples.program([0], [1e-10], 0.75, upper=1e10), Settings())


@pytest.fixture
def leftovers(tmp_path, monkeypatch):
    """Lists the child processes, solver threads and temporary files that outlive a solve."""
    folder, children = tmp_path / "a folder with spaces", []
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            children.append(self)

    def find():
        threads = [thread for thread in threading.enumerate() if "highs" in thread.name]
        for thread in threads:
            thread.join(10)
        running = [child for child in children if child.returncode is None]
        return [*folder.iterdir(), *running, *(thread for thread in threads if thread.is_alive())]

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return find


def test_cbc_works_in_a_folder_with_spaces(leftovers):
    program, minimum = samples.knapsack(0)
    assert solve("cbc", program).bound == pytest.approx(minimum)
    assert not leftovers()


@pytest.mark.parametrize("name", ["highs", "cbc"])
@pytest.mark.parametrize("seconds", [0.02, 0.3])
def test_a_time_limit_leaves_nothing_behind(name, seconds, leftovers):
    program = replace(random_lp(0, 300, 700), integer=np.ones(700, bool))
    assert solve(name, program, deadline=Deadline.after(seconds)).status is SolveStatus.TIME_LIMIT
    assert not leftovers()


@pytest.mark.parametrize("name", ["highs", "cbc"])
def test_ctrl_c_ends_a_solve_and_leaves_nothing_behind(name, leftovers):
    small, minimum = samples.knapsack(0)
    solve(name, small)  # so that the signal does not fall in an import
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    deadline = Deadline.after(30)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            solve(name, samples.market_split()[0], deadline=deadline)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert not leftovers() and not deadline.expired
    assert solve(name, small).bound == pytest.approx(minimum)


@pytest.mark.parametrize("name", ["highs", "cbc"])
def test_one_event_cancels_the_solves_of_a_pool(name, leftovers):
    program, cancel, deadline = samples.market_split()[0], threading.Event(), Deadline.after(30)
    threading.Timer(0.2, cancel.set).start()
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(solve, name, program, deadline=deadline, cancel=cancel) for _ in "abc"]
    assert {run.result().status for run in runs} == {SolveStatus.TIME_LIMIT}
    assert not leftovers() and not deadline.expired
