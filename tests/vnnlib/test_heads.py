"""A final softmax or sigmoid is part of the property."""

import math

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

import reluproof as rp
from reluproof.frontends.vnnlib import bind
from reluproof.frontends.vnnlib.parser import parse
from support.query_files import query_text, run_model, save_chain, within, write
from support.small_networks import random_chain

HEADS = {"softmax": softmax, "log_softmax": log_softmax, "sigmoid": expit}


def translated(head, size, assertion):
    network = random_chain([1, size], head=head)
    return bind(parse(query_text(1, size, assertion), "q"), network).query.cases


@pytest.mark.parametrize(
    ("head", "size", "assertion", "meaning"),
    [
        ("softmax", 3, "(>= Y_2 Y_0)", lambda y: y[2] >= y[0]),
        ("softmax", 3, "(> Y_2 (* 3 Y_0))", lambda y: y[2] > 3 * y[0]),
        ("softmax", 2, "(>= Y_1 0.8)", lambda y: y[1] >= 0.8),
        ("softmax", 2, "(<= (- Y_1 Y_0) 0.2)", lambda y: y[1] - y[0] <= 0.2),
        ("softmax", 3, "(<= Y_1 1)", lambda y: True),
        ("softmax", 3, "(<= Y_1 0)", lambda y: False),
        ("softmax", 3, "(<= (+ Y_0 Y_1 Y_2) 1)", lambda y: True),
        ("softmax", 3, "(< (+ Y_0 Y_1 Y_2) 1)", lambda y: False),
        ("log_softmax", 3, "(>= Y_2 (+ Y_0 0.7))", lambda y: y[2] >= y[0] + 0.7),
        ("log_softmax", 3, "(>= Y_2 0)", lambda y: False),
        ("log_softmax", 3, "(< Y_2 0)", lambda y: True),
        ("log_softmax", 2, "(>= Y_1 -0.3)", lambda y: y[1] >= -0.3),
        ("log_softmax", 2, "(<= (* 2 Y_0) -3)", lambda y: 2 * y[0] <= -3),
        ("sigmoid", 1, "(>= Y_0 0.3)", lambda y: y[0] >= 0.3),
        ("sigmoid", 1, "(< (* 2 Y_0) 1.5)", lambda y: y[0] < 0.75),
        ("sigmoid", 1, "(>= Y_0 1)", lambda y: False),
        ("sigmoid", 1, "(> Y_0 0)", lambda y: True),
        ("sigmoid", 3, "(<= Y_2 Y_1)", lambda y: y[2] <= y[1]),
        ("sigmoid", 3, "(>= (+ Y_2 Y_1) 1)", lambda y: y[2] + y[1] >= 1),
        ("sigmoid", 3, "(<= (- Y_2 Y_1) -1)", lambda y: False),
    ],
)
def test_a_translation_holds_where_the_original_does(head, size, assertion, meaning):
    rows = [case.constraints for case in translated(head, size, assertion)]
    for logits in np.random.default_rng(0).normal(0, 2, (100, size)):
        met = any((row.on_output @ logits <= row.limit).all() for row in rows)
        assert met == meaning(HEADS[head](logits))


def test_only_a_rounded_logit_carries_an_error():
    (half,) = translated("sigmoid", 1, "(<= Y_0 0.5)")
    assert (half.constraints.limit[0], half.constraints.relative_error) == (0, 0)
    (close,) = translated("sigmoid", 1, f"(<= Y_0 {math.nextafter(0.5, 1)!r})")
    assert close.constraints.limit[0] == pytest.approx(2.0**-51, rel=1e-15, abs=0)
    assert close.constraints.relative_error > 0


@pytest.mark.parametrize(
    ("head", "assertion"),
    [
        ("softmax", "(>= Y_0 0.9)"),
        ("softmax", "(>= Y_0 (+ Y_1 0.1))"),
        ("softmax", "(>= Y_0 X_0)"),
        ("log_softmax", "(>= Y_0 -1)"),
        ("sigmoid", "(>= Y_0 (+ Y_1 0.1))"),
    ],
)
def test_what_is_not_linear_in_the_logits_is_refused(head, assertion):
    with pytest.raises(rp.UnsupportedError, match="not linear in the logits"):
        translated(head, 3, assertion)


def test_a_threshold_is_on_the_probability_not_the_logit(tmp_path):
    model = save_chain(tmp_path / "m.onnx", ([[1]], [0]), head="Sigmoid")

    def verify(threshold):
        text = query_text(1, 1, within(-1, 0.5), f"(>= Y_0 {threshold})")
        return rp.verify_query(write(tmp_path / "q.vnnlib", text), model)

    assert verify(0.63).verdict == "unsat"
    values = verify(0.62).assignment.values
    assert values["Y"][0] == run_model(model, values["X"])[0].item() >= 0.62


def test_a_win_that_the_softmax_rounds_away_is_not_sat(tmp_path):
    model = save_chain(tmp_path / "m.onnx", ([[1], [0], [0]], [0, 0, 500]), head="Softmax")
    query = write(tmp_path / "q.vnnlib", query_text(1, 3, within(1, 2), "(> Y_0 Y_1)"))
    result = rp.verify_query(query, model, time_limit=10)
    assert result.verdict == "unknown" and "float32 replay" in result.reason


def test_a_tie_that_the_softmax_rounds_to_is_not_unsat_in_float32(tmp_path):
    model = save_chain(tmp_path / "m.onnx", ([[1], [0], [0]], [0, 0, 500]), head="Softmax")
    query = write(tmp_path / "q.vnnlib", query_text(1, 3, within(1, 2), "(<= Y_0 Y_1)"))
    assert rp.verify_query(query, model).verdict == "unsat"
    assert rp.verify_query(query, model, arithmetic="float32").verdict == "unknown"
