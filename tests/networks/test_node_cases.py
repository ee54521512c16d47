"""The onnx package's own cases for each operator, with each float input in turn as the variable."""

import importlib
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import reluproof as rp
from reluproof.frontends.onnx_import.model import lower_model
from reluproof.frontends.onnx_import.walk import RULES
from support.onnx_models import after_head

# Its expected values count cells that overhang the padding; onnxruntime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# The only reasons for which a case of one node, with its first input as the variable, is refused.
REASONS = re.compile(
    "training mode|compares only some of the outputs|select_last_index|only its first output"
    "|takes a diagonal|tf_crop_and_resize|reduction=|jumps unless|a power is not|element type"
    "|no output depends|is empty or no tensor|NaN"
)
# These have no case that ends in numbers computed from a float input; other tests cover them.
ELSEWHERE = {
    *("ArgMax", "TopK", "Pow", "Shape", "Size", "SplitToSequence", "Trilu"),
    *("Greater", "GreaterOrEqual", "LessOrEqual"),
    *("SequenceAt", "SequenceConstruct", "ConcatFromSequence"),
}


def operators_of(model):
    return {f"{node.domain}.{node.op_type}".lstrip(".") for node in model.graph.node}


def arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


@pytest.fixture(scope="module")
def cases():
    """(name, model, inputs, outputs) of every case made of operators that have a rule."""
    with warnings.catch_warnings(action="ignore"):
        found = importlib.import_module("onnx.backend.test.case.node").collect_testcases(None)
    listed = [
        (case.name, case.model, *map(arrays, case.data_sets[0]))
        for case in found
        if operators_of(case.model) <= RULES.keys() and case.name != DISPUTED
    ]
    return [
        (name, model, inputs, outputs)
        for name, model, inputs, outputs in listed
        if all(isinstance(x, np.ndarray | np.generic) and x.size for x in inputs + outputs)
        and not ("attention" in name or "high_rank" in name)
    ]


def with_constants(model, inputs, variable):
    copy = onnx.load_from_string(model.SerializeToString())
    copy.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), declared.name)
        for position, (declared, value) in enumerate(zip(model.graph.input, inputs, strict=True))
        if position != variable
    )
    return copy


def test_each_case_gives_its_expected_values_or_a_known_refusal(cases):
    passed = set()
    for name, model, inputs, outputs in cases:
        single = len(model.graph.node) == 1 and RULES[min(operators_of(model))].variable != 0
        floats = [y.ravel() for y in outputs if y.dtype.kind == "f"]
        for position, x in enumerate(inputs):
            if x.dtype.name not in ("float16", "float32", "float64"):
                continue
            try:
                network = lower_model(with_constants(model, inputs, position), [x.shape])
            except rp.InputError as error:
                assert position or not single or REASONS.search(str(error)), (name, error)
                continue
            if floats:
                usable = np.isfinite(x.ravel())
                found = after_head(network, network(np.where(usable, x.ravel(), 0)).ravel())
                kept = slice(None) if usable.all() else usable  # casts are tried on NaN too
                expected = np.concatenate(floats)
                assert found[kept] == pytest.approx(expected[kept], rel=2e-3, abs=1e-5), name
                passed |= operators_of(model)
    wanted = {name for name, rule in RULES.items() if rule.variable != 0 and "." not in name}
    assert wanted - passed <= ELSEWHERE


def test_each_case_folds_when_all_its_inputs_are_constant(cases):
    folded = 0
    for name, model, inputs, (expected, *_) in cases:
        numeric = all(
            x.dtype.kind in "biuf" and x.dtype.isbuiltin == 1 for x in [*inputs, expected]
        )
        if len(model.graph.node) > 1 or not RULES[min(operators_of(model))].folds or not numeric:
            continue
        if not all(np.isfinite(x).all() for x in [*inputs, expected]):
            continue
        model = with_constants(model, inputs, None)
        graph, double = model.graph, onnx.TensorProto.DOUBLE
        graph.node.append(onnx.helper.make_node("Cast", [graph.output[0].name], ["c."], to=double))
        graph.node.append(onnx.helper.make_node("Add", ["x.", "c."], ["y."]))
        graph.input.append(onnx.helper.make_tensor_value_info("x.", double, [1]))
        del graph.output[:]
        graph.output.add(name="y.")
        try:
            found = lower_model(model)([0.0]).ravel()
        except rp.UnsupportedError as error:
            assert REASONS.search(str(error)), name
            continue
        assert found == pytest.approx(expected.ravel().astype(float), rel=2e-3, abs=1e-6), name
        folded += 1
    assert folded > 250
