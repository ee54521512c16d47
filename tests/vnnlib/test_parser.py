import gzip
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reluproof as rp
from reluproof.frontends.vnnlib import bind, read_property
from reluproof.frontends.vnnlib.parser import parse
from support.query_files import query_text, read_query, within
from support.small_networks import random_chain

NETWORK = random_chain([2, 3, 2])
HEADER = "(vnnlib-version <2.0>) (declare-network f (declare-input X real {}) {})"


def cases(*assertions, network=NETWORK):
    text = query_text(network.input_size, network.output_size, *assertions)
    return bind(parse(text, "q"), network).query.cases


def holds(found, x, y):
    for case in found:
        rows = case.constraints
        left = rows.on_output @ y + (0 if rows.on_input is None else rows.on_input @ x)
        strict = False if rows.strict is None else rows.strict
        in_box = (case.region.lower <= x).all() and (x <= case.region.upper).all()
        if in_box and np.where(strict, left < rows.limit, left <= rows.limit).all():
            return True
    return False


def sexpr(word, parts):
    return f"({word} {' '.join(text for text, _ in parts)})"


def combine(word, function):
    return lambda parts: (sexpr(word, parts), lambda v: function([f(v) for _, f in parts]))


constants = st.integers(-4, 4).map(lambda n: (str(n / 2), lambda v: n / 2))
variables = st.sampled_from(list(enumerate(["X_0", "X_1", "Y_0", "Y_1"]))).map(
    lambda named: (named[1], lambda v: v[named[0]])
)
terms = st.recursive(
    constants | variables,
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=3).map(combine("+", sum)),
        st.lists(inner, min_size=2, max_size=3).map(combine("-", lambda v: v[0] - sum(v[1:]))),
        st.tuples(inner).map(combine("-", lambda v: -v[0])),
        st.tuples(constants, inner, constants).map(combine("*", math.prod)),
    ),
    max_leaves=3,
)
RELATIONS = {"<=": "le", "<": "lt", ">=": "ge", ">": "gt", "==": "eq", "=": "eq", "!=": "ne"}
comparisons = st.one_of(
    st.tuples(terms, terms).map(combine(word, lambda v, name=name: getattr(operator, name)(*v)))
    for word, name in RELATIONS.items()
)
formulas = st.recursive(
    comparisons,
    lambda inner: st.one_of(
        st.lists(inner, min_size=1, max_size=3).map(combine("and", all)),
        st.lists(inner, min_size=1, max_size=3).map(combine("or", any)),
        st.tuples(inner).map(combine("not", lambda v: not v[0])),
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.lists(formulas, min_size=1, max_size=2))
def test_cases_hold_exactly_where_the_assertions_do(assertions):
    found = cases(*(text for text, _ in assertions))
    for point in np.random.default_rng(0).integers(-3, 4, (40, 4)) / 2:
        assert holds(found, point[:2], point[2:]) == all(f(point) for _, f in assertions)


def test_cases_with_equal_boxes_share_a_region():
    boxes = f"(or {within(0, 1)} {within(2, 3)} (and (<= 0 X_0) (<= (* 2 X_0) 2)))"
    found = cases(boxes, "(or (<= Y_0 Y_1) (>= Y_0 5))")
    assert len(found) == 6
    assert len({case.region for case in found}) == 2
    assert all(len(case.constraints) == 1 and case.constraints.on_input is None for case in found)


def test_the_tightest_bound_wins_and_other_inputs_stay_unbounded():
    (case,) = cases("(<= X_0 3)", "(<= X_0 8.1e-05)", "(<= X_0 41)", "(<= -.5 X_0)")
    assert case.region.lower.tolist() == [-0.5, -math.inf]
    assert case.region.upper.tolist() == [8.1e-05, math.inf]
    assert len(case.constraints) == 0


@pytest.mark.parametrize("factor", [3, 7, 10, -3, -10])
def test_an_inexact_bound_is_rounded_outward_and_kept_as_a_row(factor):
    (case,) = cases(f"(<= (* {factor} X_0) 1)")
    edge = (case.region.upper if factor > 0 else case.region.lower)[0]
    assert Fraction(edge) * factor > 1 > Fraction(math.nextafter(edge, 0)) * factor
    assert case.constraints.on_input.tolist() == [[factor, 0]]
    assert case.constraints.relative_error == 0


def test_only_results_that_are_not_floats_carry_an_error():
    assert cases("(<= (* 0.1 0.3 Y_0) 1)")[0].constraints.relative_error > 0
    (case,) = cases("(<= (+ 1e30 (* 0.1 Y_0) -1e30) 0.3)")
    assert (case.constraints.limit[0], case.constraints.relative_error) == (0.3, 0)


def test_constant_comparisons_are_folded():
    assert cases("(< (- X_0 X_0) 0)") == ()
    assert len(cases("(or (<= 1 2) (<= Y_0 0))")[0].constraints) == 0


def test_tensors_are_numbered_row_major():
    text = HEADER.format("[1, 2,3]", "(declare-output out Real [2])")
    text += "(assert (<= X[0, 1, 0] 5))(assert (> out[1] X [0,0,2]))"
    network = random_chain([6, 2], input_shape=(2, 3))
    (case,) = bind(parse(text, "q"), network).query.cases
    assert np.flatnonzero(np.isfinite(case.region.upper)).tolist() == [3]
    assert case.constraints.on_input.tolist() == [[0, 0, 1, 0, 0, 0]]
    assert case.constraints.on_output.tolist() == [[0, -1]]


def test_gzip_and_windows_text_give_the_same_query(tmp_path):
    text = "\ufeff; caf\xe9 (\n" + query_text(2, 2, within(-1, 2), "(<= Y_0 Y_1)")
    path = tmp_path / "q.vnnlib.gz"
    path.write_bytes(gzip.compress(text.replace("\n", "\r\n").encode()))
    (case,) = read_query(path, NETWORK).query.cases
    assert (case.region.lower[0], case.region.upper[0]) == (-1, 2)
    assert case.constraints.on_output.tolist() == [[1, -1]]


OUTPUT = "(declare-output Y real [2])"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (query_text(2, 8, "(<= Y_7 0)"), "Y_7 is declared, but the network has 2 outputs"),
        (query_text(2, 2, "(<= Y_7 0)"), "line 5: 'Y_7' is neither"),
        (query_text(1, 2), "X_1 is not declared"),
        (query_text(3, 2), "X_2 is declared"),
        (query_text(2, 2, "(<= (* X_0 X_1) 0)"), "not linear"),
        (query_text(2, 2, "(or true (<= (/ 1 X_1) 0))"), "not linear"),
        (query_text(2, 2, "(<= (/ X_0 0) 0)"), "divisor"),
        (query_text(2, 2, "(<= X_0 1e999)"), "range of float64"),
        (query_text(2, 2, "(<= (* 1e-200 1e-200 Y_0) 0)"), "range of float64"),
        (query_text(2, 2, "(<= (* 1e-200 X_0) 1e200)"), "range of float64"),
        (query_text(2, 2, "(<= X_0 nan)"), "'nan' is neither"),
        (query_text(2, 2, "(<= X_0)"), "two terms"),
        (query_text(2, 2, "(or)"), "not a comparison"),
        (query_text(2, 2, "(<= X_0 1)")[:-3], "line 5: a bracket is never closed"),
        (query_text(2, 2) + ")", "check the brackets"),
        ("(declare-const X_0 Int)", "declare it as Real"),
        ("", "declares no variables"),
        (HEADER.format("[2]", OUTPUT) + "(assert (<= X[2] 0))", r"not an element of X"),
        (HEADER.format("[2]", OUTPUT) + "(assert (<= X 0))", r"not an element of X"),
        (HEADER.format("[3]", OUTPUT), r"shape \[3\], but the model's has \[2\]"),
        (HEADER.format("[2]", "(declare-output Y float32 [2])"), "the model's is float64"),
        (HEADER.format("[2]", OUTPUT + "(declare-output Z real [])"), "declares 2 outputs"),
    ],
)
def test_a_faulty_query_is_refused_in_one_line(text, message):
    with pytest.raises(rp.InputError, match=message) as caught:
        bind(parse(text, "q.vnnlib"), NETWORK)
    assert str(caught.value).startswith("q.vnnlib") and "\n" not in str(caught.value)


def test_the_standards_samples_parse_or_name_their_feature(shared):
    refused = {
        "initialized": "initialized inputs",
        "intermediate_nodes": "hidden nodes",
        "multiple_networks": "several networks",
    }
    paths = list((shared / "vnnlib2").glob("*.vnnlib"))
    assert len(paths) == 11
    for path in paths:
        if path.stem in refused:
            with pytest.raises(rp.UnsupportedError, match=refused[path.stem]):
                read_property(path)
            continue
        written = read_property(path)
        (x,), (y,) = written.declarations.inputs, written.declarations.outputs
        network = random_chain([math.prod(x.shape), math.prod(y.shape)])
        assert bind(written, network).query.cases
