"""Queries on which other verifiers have been wrong, from the file to the verdict."""

import time
from itertools import permutations

import numpy as np
import pytest
from onnx.helper import make_node

import reluproof as rp
from reluproof.backends.contract import Solution, SolveStatus
from support.mock_backends import Scripted
from support.query_files import query_text, run_model, save_chain, save_graph, within, write
from support.small_networks import random_chain

IDENTITY = [([[1]], [0])]
PINNED = [(np.eye(2), [0, 0]), ([[1, -1]], [0])]
PINS = ["(== X_0 0.5)", "(== X_1 0.25)"]
NEARLY_PINNED = [([[1]], [0]), ([[1e6]], [0])]
TINY_WEIGHT = [([[1e-10]], [0]), ([[1e10]], [0])]
SHIFTED = [([[1]], [0]), ([[1]], [-0.5])]
NEGATED = [([[1]], [0]), ([[-1]], [0])]
STEEP_GATE = [([[1]], [-0.5]), ([[-(2**40)]], [1]), ([[-1]], [1])]
CANCELLING = [([[2**54], [2**54]], [1, 0]), ([[1, -1]], [0])]
ABSORBING = [([[1]], [2**24]), ([[1]], [-(2**24)])]


def needle(path):
    nodes = [
        make_node("Gemm", ["x", "scale", "shift"], ["z"]),
        make_node("Add", ["z", "offsets"], ["three"]),
        make_node("Relu", ["three"], ["hidden"]),
        make_node("MatMul", ["hidden", "hat"], ["y"]),
    ]
    constants = {"scale": [[2**20]], "shift": [-327680], "offsets": [[1, 0, -1]]}
    constants["hat"] = [[1], [-2], [1]]
    return save_graph(path, nodes, constants, {"x": [1, 1]}, {"y": [1, 1]})


def skip_connection(path):
    nodes = [make_node("Relu", ["x"], ["hidden"]), make_node("Sub", ["hidden", "x"], ["y"])]
    return save_graph(path, nodes, {}, {"x": [1, 1]}, {"y": [1, 1]})


@pytest.fixture(
    params=[
        {"strategy": strategy, "backend": backend, "attack": attack}
        for strategy in ("auto", "mip")
        for backend in ("highs", "cbc")
        for attack in (True, False)
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def verify(request, tmp_path):
    def verify(network, *assertions, dtype="float32", **options):
        model = tmp_path / "model.onnx"
        network(model) if callable(network) else save_chain(model, *network, dtype=dtype)
        text = query_text(2 if network is PINNED else 1, 1, *assertions)
        query = write(tmp_path / "query.vnnlib", text)
        result = rp.verify_query(query, model, time_limit=10, **request.param | options)
        if result.verdict == "sat":
            values = result.assignment.values
            assert values["Y"].item() == run_model(model, values["X"])[0].item()
        return result

    return verify


def point(result):
    assert result.verdict == "sat", result
    return result.assignment.values["X"][0], result.assignment.values["Y"][0]


def test_pinned_inputs(verify):
    assert point(verify(PINNED, *PINS)) == (0.5, 0.25)
    assert point(verify(PINNED, *PINS, "(>= Y_0 0.2)")) == (0.5, 0.25)
    assert verify(PINNED, *PINS, "(>= Y_0 0.3)").verdict == "unsat"


@pytest.mark.parametrize(
    ("network", "upper", "reached"),
    [(NEARLY_PINNED, 1e-6, 0.5), (TINY_WEIGHT, 1, 0.75), (needle, 1, 0.5)],
    ids=["nearly pinned", "tiny weight", "needle"],
)
def test_badly_scaled_networks(verify, network, upper, reached):
    x, y = point(verify(network, within(0, upper), f"(>= Y_0 {reached})"))
    assert 0 <= x <= upper and y >= reached
    assert verify(network, within(0, upper), "(>= Y_0 1.5)").verdict == "unsat"


def test_a_skip_connection(verify):
    assert -1 <= point(verify(skip_connection, within(-1, 1), "(>= Y_0 0.75)"))[0] <= -0.75
    assert verify(skip_connection, within(-1, 1), "(<= Y_0 -0.1)").verdict == "unsat"


def test_sat_survives_a_larger_box_and_any_order_of_assertions(verify):
    for radius in 1, 1e3, 1e9:
        assert point(verify(SHIFTED, within(-radius, radius), "(>= Y_0 0.25)"))[1] >= 0.25
    for assertions in permutations(["(>= X_0 -1)", "(<= X_0 1)", "(>= Y_0 0)"]):
        assert point(verify(SHIFTED, *assertions))[0] >= 0.5


def test_disjuncts_keep_their_own_boxes(verify):
    assert verify(IDENTITY, within(-0.5, 0.5), "(or (>= Y_0 1) (<= Y_0 -1))").verdict == "unsat"
    either = f"(or (and {within(0, 1)} (>= Y_0 2)) (and {within(2, 3)} (<= Y_0 1)))"
    assert verify(IDENTITY, either).verdict == "unsat"


def test_the_witness_is_in_the_box_after_the_cast(verify):
    x, _ = point(verify(IDENTITY, within(0, 0.1), "(>= Y_0 0.05)"))
    assert 0.05 <= float(np.float32(x)) == x <= 0.1


def test_a_narrow_box(verify):
    assert verify(IDENTITY, within(0.002, 0.0020005), "(>= Y_0 0.00205)").verdict == "unsat"


def test_strict_inequalities(verify):
    assert point(verify(NEGATED, within(-1, 1), "(>= Y_0 0)"))[1] == 0
    assert verify(NEGATED, within(-1, 1), "(> Y_0 0)").verdict == "unsat"
    assert verify(IDENTITY, "(>= X_0 0)", "(< X_0 1)", "(>= Y_0 1)").verdict != "sat"


def test_an_empty_query_is_unsat(verify):
    assert verify(SHIFTED, within(1, 0)).verdict == "unsat"
    assert verify(SHIFTED, within(0, 1), "(<= 1 0)").verdict == "unsat"


def test_linear_constraints_between_inputs_and_outputs(verify):
    box = within(0, 1), within(0, 1, index=1), "(<= (- X_0 X_1) 0.25)"
    assert verify(PINNED, *box, "(>= Y_0 0.3)").verdict == "unsat"
    x, y = point(verify(PINNED, *box, "(>= (+ Y_0 X_0) 1.125)"))
    assert y <= 0.25 and x + y >= 1.125


def test_an_unbounded_input_gets_no_invented_bound(verify):
    assert point(verify(SHIFTED, "(>= X_0 0)", "(>= Y_0 5000)"))[1] >= 5000
    assert verify(SHIFTED, "(>= Y_0 1e30)").verdict != "unsat"


def test_a_steep_gate(verify):
    assert verify(STEEP_GATE, within(0, 1), "(>= Y_0 0.5)").verdict != "unsat"
    assert verify(STEEP_GATE, within(0, 0.5), "(>= Y_0 0.5)").verdict != "sat"


def test_cancellation(verify):
    assert verify(CANCELLING, within(1, 2), "(>= Y_0 0.5)", dtype="float64").verdict != "unsat"
    assert verify(CANCELLING, within(1, 2), "(<= Y_0 0.5)", dtype="float64").verdict != "sat"


def test_the_user_is_told_when_the_float32_replay_disagrees(verify):
    result = verify(ABSORBING, within(0.25, 1), "(>= Y_0 0.5)")
    assert result.verdict == "unknown" and "float32 replay" in result.reason
    assert result.candidate.holds and result.candidate.replayed is False


def test_float32_arithmetic_covers_what_only_the_replay_reaches(verify):
    assertions = within(0.25, 1), "(<= Y_0 0.1)"
    assert verify(ABSORBING, *assertions, arithmetic="float32").verdict != "unsat"


def raises(program, settings):
    raise RuntimeError("the solver broke")


def returns_nan(program, settings):
    return Solution(SolveStatus.OPTIMAL, np.full(len(program.lower), np.nan), np.nan)


def infeasible_too_late(program, settings):
    while not settings.out_of_time:
        time.sleep(0.01)
    return Solution(SolveStatus.INFEASIBLE)


@pytest.mark.parametrize("script", [raises, returns_nan, infeasible_too_late])
def test_a_failing_backend_never_proves_anything(script, tmp_path):
    network, calls = random_chain([2, 8, 8, 1]), []
    threshold = rp.maximize(network, -1, 1, output=0).value - 1e-7
    text = query_text(2, 1, within(-1, 1), within(-1, 1, index=1), f"(>= Y_0 {threshold})")
    backend = Scripted(lambda *arguments: calls.append(1) or script(*arguments))
    options = {"strategy": "mip", "tightening_algorithm": "lp", "attack": False, "backend": backend}
    result = rp.verify_query(write(tmp_path / "q.vnnlib", text), network, time_limit=1, **options)
    assert calls and (result.verdict == "sat" or (result.status == "unknown" and result.reason))
