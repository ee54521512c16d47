"""Whole ONNX models: the shared exports and benchmarks, precisions, files and heads."""

import csv
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import helper

import reluproof as rp
from reluproof.cli import main
from reluproof.frontends.onnx_import.walk import supported_operators
from reluproof.passes.fusion import fuse
from support.onnx_models import assert_matches_runtime, model_of, node, normal, outline


def manifest(shared, expect):
    with open(shared / "exports" / "manifest.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["expect"] == expect]
    return [(shared / "exports" / row["file"], row["output_note"]) for row in rows]


def perceptron(dtype="float32", shape=("n", 4)):
    nodes = [node("Gemm", "x w b", "z"), node("Relu", "z", "h"), node("MatMul", "h v")]
    sizes = {"w": (4, 8), "b": (8,), "v": (8, 3)}
    return model_of(
        nodes, shape, dtype=dtype, **{k: normal(*v, dtype=dtype) for k, v in sizes.items()}
    )


def test_every_accepted_export_matches_onnxruntime_and_is_bounded(shared):
    rows = manifest(shared, "accept")
    assert len(rows) == 33
    for path, note in rows:
        network = assert_matches_runtime(path)
        head = note.split()[1].replace("logs", "log_s") if note.startswith("trailing") else None
        assert network.metadata.head == head, path
        points = np.random.default_rng(0).random((20, *network.input_shape))
        output = rp.compute_bounds(network, 0, 1, tightening_algorithm="linear").output
        assert ((output.lower <= network(points)) & (network(points) <= output.upper)).all(), path


def test_every_refused_export_names_its_node_and_a_remedy(shared):
    operators = {"dynamo_gated_product": "Mul", "legacy_gelu": "Erf"}
    operators |= {"legacy_hidden_tanh": "Tanh", "legacy_lstm": "LSTM"}
    for path, _ in manifest(shared, "refuse"):
        run, operator = CliRunner().invoke(main, ["inspect", str(path)]), operators.pop(path.stem)
        (line,) = run.stderr.splitlines()
        name = next(n.name for n in onnx.load(path).graph.node if n.op_type == operator)
        assert run.exit_code == 2 and f"{path}: node {name!r} ({operator})" in line and "; " in line
    assert not operators


def test_every_benchmark_network_matches_onnxruntime_in_few_exact_layers(shared):
    paths = sorted(shared.glob("vnncomp/*/onnx/*.onnx"))
    assert len(paths) == 61
    for path in paths:
        network = assert_matches_runtime(path, 1)
        assert all(layer.is_exact for layer in network.layers), path
        affine = [layer for layer in fuse(network).layers if not layer.relu]
        assert len(affine) == {"Convnet_avgpool": 2, "Convnet_maxpool": 5}.get(path.stem, 1), path


def test_max_pooling_takes_one_relu_for_each_comparison():
    pool = node("MaxPool", "x", kernel_shape=[3, 3], strides=[3, 3])
    assert rp.load_network(model_of([pool], [1, 2, 8, 8])).relu_count == 2 * 4 * 8


def test_transposes_and_zero_padding_between_convolutions_add_no_layer():
    nodes = [
        node("Conv", "x w", "c"),
        node("Transpose", "c", "t", perm=[0, 2, 3, 1]),
        node("Add", "t b", "z"),
        node("Relu", "z", "r"),
        node("Pad", "r p", "q"),
        node("Transpose", "q", "u", perm=[0, 3, 1, 2]),
        node("Conv", "u w"),
    ]
    pads = np.array([0, 0, 1, 0, 0, 2, 1, 0])
    model = model_of(nodes, [1, 2, 5, 6], w=normal(2, 2, 3, 3), b=normal(2), p=pads)
    assert outline(assert_matches_runtime(model)) == "relu(conv) conv"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_weights_are_kept_exactly_in_each_precision(dtype):
    network = assert_matches_runtime(perceptron(dtype))
    assert (network.metadata.dtype, outline(network)) == (dtype, "relu(dense) dense")
    assert np.array_equal(network.layers[0].terms[0].operator.weights.T, normal(4, 8, dtype=dtype))


def test_a_kernel_that_onnxruntime_lacks_is_checked_by_the_reference_evaluator():
    model = model_of([node("Conv", "x w")], [1, 1, 3], dtype="float64", w=[[[1, 10]]])
    assert rp.load_network(model)([1, 2, 3]).tolist() == [21, 32]


def test_an_inexact_coefficient_carries_its_error():
    def error(divisor):
        network = rp.load_network(model_of([node("Div", "x d")], [1, 1], d=divisor))
        return network.layers[0].relative_error

    assert error(4) == 0 < error(3) < 1e-14


@pytest.mark.parametrize("batch", ["n", None, 1, 3])
def test_any_batch_axis_gives_the_network_of_one_sample(batch):
    network = assert_matches_runtime(perceptron(shape=(batch, 4)))
    assert network.digest == rp.load_network(perceptron()).digest


def test_a_fixed_batch_whose_rows_are_mixed_stays_whole():
    network = assert_matches_runtime(model_of([node("MatMul", "w x")], [2, 3], w=normal(2, 2)))
    assert network.input_shape == (2, 3)


def test_dynamic_image_sizes_can_be_given():
    model = model_of([node("Conv", "x w")], ["n", 1, "h", "w"], w=normal(1, 1, 3, 3))
    with pytest.raises(rp.InputError, match="input_shapes"):
        rp.load_network(model)
    assert rp.load_network(model, input_shapes=[(1, 1, 4, 5)]).output_size == 6


def test_gzip_external_data_and_local_functions_give_the_same_network(tmp_path):
    model = perceptron()
    digest = rp.load_network(model).digest
    (tmp_path / "M.ONNX.GZ").write_bytes(gzip.compress(model.SerializeToString()))
    body = [node("Relu", "a", "b")]
    model.functions.append(helper.make_function("my", "Act", "a", "b", body, model.opset_import))
    model.opset_import.add(domain="my", version=1)
    model.graph.node[1].CopyFrom(node("my.Act", "z", "h"))
    onnx.save(model, tmp_path / "function.onnx")
    onnx.save(perceptron(), tmp_path / "a b.onnx", save_as_external_data=True, size_threshold=0)
    for name in "M.ONNX.GZ", "function.onnx", "a b.onnx":
        assert rp.load_network(tmp_path / name).digest == digest


def test_loading_leaves_a_model_in_memory_as_it_was():
    model = model_of([node("Neg", "x", "z"), node("Softmax", "z")], [1, 3])
    before = model.SerializeToString()
    assert rp.load_network(model).metadata.onnx.logits == ("z",)
    assert model.SerializeToString() == before


@pytest.mark.parametrize(
    ("ending", "size", "head"),
    [
        ([node("Softmax", "x", "p"), node("Log", "p")], 3, "log_softmax"),
        ([node("LogSoftmax", "x", "p"), node("Exp", "p")], 3, "softmax"),
        ([node("Sigmoid", "x", "p"), node("Gather", "p i", axis=1)], 1, "sigmoid"),
    ],
)
def test_what_follows_the_logits_is_named(ending, size, head):
    network = assert_matches_runtime(model_of(ending, [1, size], i=np.array(0)))
    assert (network.metadata.head, network.metadata.threshold) == (head, 0.5 if size == 1 else None)


@pytest.mark.parametrize(
    "ending",
    [
        [node("Softmax", "x", "p"), node("Gather", "p i", axis=2)],
        [node("Softmax", "x", "p"), node("Neg", "p")],
        [node("Softmax", "x", axis=1)],
        [node("Sigmoid", "x", "p"), node("Sub", "one p")],
        [node("Softmax", "x", "p"), node("Softmax", "p")],
    ],
)
def test_an_ending_that_changes_which_class_wins_is_refused(ending):
    with pytest.raises(rp.UnsupportedError, match=r"\((Softmax|Sigmoid)\)"):
        rp.load_network(model_of(ending, [1, 1, 2], i=np.array([1, 0]), one=1))


def test_declared_normalisation_acts_on_each_channel():
    nodes = [node("Transpose", "x", "t", perm=[0, 3, 1, 2]), node("Conv", "t w")]
    model, x = model_of(nodes, [1, 2, 2, 2], w=normal(1, 2, 1, 1)), normal(2, 2, 2).astype(float)
    network = rp.load_network(model, mean=[1, 2], std=[3, 5])
    assert network.metadata.channel_axis == 2
    assert network(x) == pytest.approx(rp.load_network(model)((x - [1, 2]) / [3, 5]))


def test_inspect_shows_layers_and_counts(tmp_path):
    onnx.save(perceptron(), path := tmp_path / "m.onnx")
    lines = [
        line.split()
        for line in CliRunner().invoke(main, ["inspect", str(path)]).stdout.splitlines()
    ]
    assert ["input", "4", "float32"] in lines and ["1", "h", "dense(input)", "8", "8"] in lines
    summary = json.loads(CliRunner().invoke(main, ["inspect", str(path), "--json"]).stdout)
    assert [(row["shape"], row["relus"]) for row in summary["layers"]] == [([8], 8), ([3], 0)]


def test_inspect_lists_every_unsupported_node(tmp_path):
    nodes = [node("Tanh", "x", "t"), node("Relu", "t", "r"), node("Elu", "r")]
    onnx.save(model_of(nodes, [1, 2]), path := tmp_path / "m.onnx")
    run = CliRunner().invoke(main, ["inspect", str(path), "--json"])
    tanh, elu = json.loads(run.stdout)["unsupported"]
    assert run.exit_code == 2 and "(Tanh)" in tanh and "(Elu)" in elu


def test_loading_imports_neither_onnx_nor_scipy():
    script = """
import sys, reluproof as rp
rp.load_network(rp.demo_files()[0])
assert not {"onnx", "scipy"} & sys.modules.keys()
import onnx
onnx.checker.check_model(onnx.load(rp.demo_files()[0]))
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def test_the_manual_lists_every_operator():
    manual = (Path(__file__).parents[2] / "docs" / "networks.md").read_text()
    assert not set(supported_operators()) - set(re.findall(r"\w+", manual))


@pytest.mark.slow
def test_every_classifier_is_evaluated_with_its_own_labels_and_other_models_are_refused(shared):
    for path, note in manifest(shared, "accept"):
        network = rp.load_network(path)
        inputs = np.random.default_rng(0).random((3, *network.input_shape), np.float32)
        outputs = network(inputs)
        picked = outputs.argmax(1) if network.output_size > 1 else (outputs[:, 0] > 0) * 1
        data = rp.Dataset(inputs, np.array(network.classes)[picked] if network.classes else picked)
        if "image output" in note or (network.output_size == 1 and not network.metadata.head):
            with pytest.raises(rp.InputError, match="maximize"):
                rp.evaluate(network, data, perturbation=rp.LInfBall(1e-5), jobs=1)
        else:
            run = rp.evaluate(network, data, perturbation=rp.LInfBall(1e-5), jobs=1)
            assert (run.clean_accuracy, *run.robust_accuracy) == (1, 1, 1), path
