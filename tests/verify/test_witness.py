import csv
import gc
import math
import subprocess
import sys
import weakref
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from onnx import helper, numpy_helper

import reluproof as rp
from reluproof.ir.metadata import Metadata
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Conv, Dense
from reluproof.ir.query import Case, Constraints, Query, Region
from reluproof.verify import (
    Membership,
    judge_classification,
    judge_query,
    judge_value,
    replay_outputs,
)
from reluproof.verify.replay import replays

INSIDE = Membership(True, True)


def chain(*steps, **metadata):
    """Dense layers, as (weights, bias), with a ReLU between each two."""
    layers = tuple(
        Layer((Term(i, Dense(np.array(w, float))),), np.array(b, float), i + 1 < len(steps))
        for i, (w, b) in enumerate(steps)
    )
    return Network(layers, (1,), Metadata(**metadata))


def onnx_chain(*steps, head=None, dtype=np.float32, batch=1, **options):
    """The same as an ONNX model, loaded."""
    nodes, weights, last = [], [], "x"
    for i, (w, b) in enumerate(steps):
        weights += [
            numpy_helper.from_array(np.array(v, dtype), n + str(i)) for v, n in ((w, "w"), (b, "b"))
        ]
        nodes.append(helper.make_node("Gemm", [last, f"w{i}", f"b{i}"], [f"z{i}"], transB=1))
        last = f"z{i}"
        if operator := "Relu" if i + 1 < len(steps) else head:
            nodes.append(helper.make_node(operator, [last], [last := f"h{i}"]))
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    first = helper.make_tensor_value_info("x", kind, [batch, 1])
    final = helper.make_tensor_value_info(last, kind, [batch, len(steps[-1][1])])
    graph = helper.make_graph(nodes, "chain", [first], [final], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return rp.load_network(model, **options)


def classify(network, x, targets=(1,), margin=0.0, membership=INSIDE):
    point = np.atleast_1d(np.asarray(x, float))
    return judge_classification(network, point, point, membership, targets, margin, 0.0)


def ask(network, x, *cases):
    return judge_query(network, Query(cases), np.array([x], float))


def case(lower, upper, weight, limit, strict=False, **more):
    """lower <= x <= upper and weight * y <= limit."""
    rows = Constraints(
        np.array([limit], float), np.array([[weight]], float), strict=np.array([strict])
    )
    return Case(Region(np.array([lower], float), np.array([upper], float)), replace(rows, **more))


SEESAW = [[1], [-1]], [0, 1]  # x and 1 - x
IDENTITY = [[1]], [0]
CANCELLING = ([[2**54], [2**54]], [1, 0]), ([[1, -1]], [0])  # 1 exactly, 0 in float64


def test_a_tie_holds_and_the_next_number_does_not():
    network = chain(SEESAW)
    assert classify(network, 0.5).holds
    beyond = classify(network, math.nextafter(0.5, 1))
    assert beyond.verified and not beyond.holds
    assert classify(network, 0.25, margin=0.5).holds
    assert not classify(network, 0.25, margin=math.nextafter(0.5, 1)).holds


def test_one_target_must_beat_every_other_class():
    network = chain(([[1], [-1], [0]], [0, 1, 0.6]))
    assert not classify(network, 0.45).target_verified
    assert classify(network, 0.45, targets=[1, 2]).holds
    everything = classify(network, 0.45, targets=[0, 1, 2], margin=9)
    assert everything.holds and everything.margin == math.inf


@pytest.mark.parametrize("verified, exact", [(True, False), (False, False), (False, True)])
def test_a_point_outside_the_region_never_holds(verified, exact):
    membership = Membership(verified, exact, {"blur_kernel": np.ones(1)})
    witness = classify(chain(SEESAW), 0.1, membership=membership)
    assert witness.target_verified and witness.verified is verified and not witness.holds
    assert witness.blur_kernel.tolist() == [1]
    assert not judge_value(chain(SEESAW), np.zeros(1), membership, np.ones(2)).holds


def test_a_witness_does_not_change_with_the_callers_array():
    point = np.array([0.25])
    witness = classify(chain(SEESAW), point)
    point[0] = 1
    assert witness.perturbed_input.tolist() == [0.25]


def test_a_tie_behind_an_inexact_layer_fails_closed():
    network = chain(SEESAW)
    for error in ({"relative_error": 1e-16}, {"absolute_error": 1e-300}):
        inexact = replace(network, layers=(replace(network.layers[0], **error),))
        assert not classify(inexact, 0.5).holds
        assert classify(inexact, 0.5 - 1e-15).holds


def test_cancellation_is_seen_through():
    network = chain(*CANCELLING)
    assert network([1.5])[0] == 0
    witness = ask(network, 1.5, case(1, 2, -1, -0.5))
    assert witness.holds and witness.output.tolist() == [1]
    assert not ask(network, 1.5, case(1, 2, 1, 0.5)).holds
    assert judge_value(network, np.array([1.5]), INSIDE, np.ones(1)).margin == 1


@pytest.mark.parametrize("x", [math.nan, math.inf, 1e300, -1e300])
def test_overflow_and_nan_fail(x):
    network = chain(([[1e300]], [0]), ([[0], [1]], [0, 1]))
    witness = classify(network, x)
    assert not (witness.holds or witness.target_verified)
    assert not judge_value(network, np.array([x]), INSIDE, np.ones(2)).holds


def test_strict_rows_exclude_a_tie():
    network = chain(IDENTITY, ([[-1]], [0]))
    assert ask(network, -0.5, case(-1, 1, -1, 0)).holds
    assert not ask(network, -0.5, case(-1, 1, -1, 0, strict=True)).holds


def test_a_region_and_rows_must_come_from_one_case():
    cases = case(0, 1, -1, -2), case(2, 3, 1, 1)
    assert not ask(chain(IDENTITY), 0.5, *cases).verified
    assert not ask(chain(IDENTITY), 0.5).verified
    witness = ask(chain(IDENTITY), 0.5, *cases, case(0, 1, 1, 0.75))
    assert witness.holds and witness.margin == 0.25


def test_a_point_just_outside_a_narrow_box_is_rejected():
    witness = ask(chain(IDENTITY), 0.00205, case(0.002, 0.0020005, -1, -0.00205))
    assert witness.target_verified and not (witness.perturbation_verified or witness.holds)


def test_rows_on_inputs_rounded_rows_and_no_rows():
    network = chain(([[2]], [0]))
    assert ask(network, 1, case(0, 1, 1, 0, on_input=np.array([[-2.0]]))).holds
    assert not ask(network, 1, case(0, 1, 1, 0, on_input=np.array([[-1.9]]))).holds
    assert not ask(network, 1, case(0, 1, 1, 2, relative_error=2**-53)).holds
    assert ask(network, 1, Case(Region(np.ones(1), np.ones(1)), Constraints(np.zeros(0)))).holds


def test_one_logit_competes_with_its_threshold():
    raw = chain(IDENTITY, threshold=2.0)
    assert classify(raw, 2).holds and classify(raw, 2, targets=[0]).holds
    assert classify(raw, 3).margin == 1 and not classify(raw, 3, targets=[0]).holds
    assert classify(chain(IDENTITY, head="sigmoid", threshold=0.5), 0).holds


def test_an_irrational_threshold_is_never_crossed_by_rounding():
    network, cut = chain(IDENTITY, head="sigmoid", threshold=0.75), Decimal(3).ln()
    for x in float(cut) + 2.0**-52 * np.arange(-40, 41):
        assert not classify(network, x, targets=[int(Decimal(x) < cut)]).holds
    assert classify(network, float(cut) + 1e-13).holds


def test_replayed_needs_an_onnx_model_and_a_witness_that_holds():
    assert classify(chain(SEESAW), 0.25).replayed is None
    assert replay_outputs(chain(SEESAW), np.zeros(1)) is None
    assert classify(onnx_chain(SEESAW), 0.75).replayed is None


@pytest.mark.parametrize("batch", [1, 4])
def test_replayed_means_a_strict_win_in_the_models_precision(batch):
    network = onnx_chain(SEESAW, batch=batch)
    assert classify(network, 0.25).replayed is True
    for x in (0.5, 0.5 - 1e-12):
        witness = classify(network, x)
        assert witness.holds and witness.replayed is False
    assert classify(onnx_chain(SEESAW, dtype=np.float64), 0.5 - 1e-12).replayed


def test_replayed_needs_the_margin_too():
    network = onnx_chain(SEESAW)
    assert classify(network, 0.25, margin=0.5).replayed
    assert classify(network, 0.25 - 1e-12, margin=0.5 + 1e-12).replayed is False
    assert classify(network, 0.6, margin=-0.5).replayed


@pytest.mark.parametrize("head, step", [("Softmax", ([[0], [1]], [0, 0])), ("Sigmoid", IDENTITY)])
def test_a_win_that_the_head_rounds_away_does_not_replay(head, step):
    network = onnx_chain(step, head=head)
    assert classify(network, 1e-3).replayed and classify(network, -1e-3, targets=[0]).replayed
    assert classify(network, 1e-10).replayed is False
    assert replay_outputs(network, np.zeros(1))[0].ravel()[-1] == 0.5


def test_declared_normalisation_is_applied_before_the_model():
    network = onnx_chain(SEESAW, mean=10, std=4)
    assert classify(network, 11).replayed
    assert replay_outputs(network, np.array([11.0]))[0].tolist() == [[0.25, 0.75]]


def test_a_query_that_float32_loses_holds_but_does_not_replay():
    network = onnx_chain(([[1]], [2**24]), ([[1]], [-(2**24)]))
    witness = ask(network, 0.75, case(0.25, 1, -1, -0.5))
    assert witness.holds and witness.replayed is False
    assert ask(onnx_chain(IDENTITY), 0.5, case(0, 1, -1, -0.5)).replayed is True


def test_the_caches_do_not_keep_a_network_alive():
    network = onnx_chain(SEESAW)
    assert classify(network, 0.25).replayed
    held = [weakref.ref(network.metadata.onnx), weakref.ref(network.layers[0].terms[0].operator)]
    del network
    gc.collect()
    assert [reference() for reference in held] == [None, None]


def test_the_checker_runs_none_of_the_irs_arithmetic(monkeypatch):
    conv = Layer((Term(0, Conv(np.ones((1, 1, 1, 1)), (1, 1, 1))),), np.zeros(1))
    network = Network((conv, Layer((Term(1, Dense(np.ones((2, 1)))),), np.zeros(2))), (1,))
    for kind in (Conv, Dense):
        for method in ("apply", "apply_transposed", "rows", "magnitude", "fan_in"):
            monkeypatch.setattr(kind, method, None)
    monkeypatch.setattr(Network, "activations", None)
    assert classify(network, 0.3).holds


def test_every_export_replays_as_the_checker_evaluates_it(shared):
    with (shared / "exports" / "manifest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "accept" in row.values()]
    paths = [shared / "exports" / row["file"] for row in rows]
    assert paths
    for path in [*paths, shared / "reference_cases" / "conv_pool_fc.onnx"]:
        network = rp.load_network(path)
        point = np.random.default_rng(0).random(network.input_size, np.float32)
        output = judge_value(network, point, INSIDE, np.ones(network.output_size)).output
        for run in replays(network, point):
            assert run.logits == pytest.approx(output, rel=1e-3, abs=1e-3), path
        if network.output_size > 1:
            assert classify(network, point, [output.argmax()]).replayed, path


def test_judging_a_convolutional_network_never_imports_scipy(shared, tmp_path):
    script = """
import sys, numpy as np, reluproof as rp
from reluproof.verify import in_ball, judge_classification
network, x = rp.load_network(sys.argv[1]), np.zeros(784)
inside = in_ball(x, x, 0.1, np.inf, (0, 1))
assert judge_classification(network, x, x, inside, [network(x).argmax()], 0, 0).replayed
assert "scipy" not in sys.modules
"""
    model = shared / "mnist" / "wk17a.onnx"
    subprocess.run([sys.executable, "-c", script, model], cwd=tmp_path, check=True)
