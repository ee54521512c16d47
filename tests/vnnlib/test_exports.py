"""Queries on models as exporters write them."""

import csv

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner
from onnx.helper import make_node

import reluproof as rp
from reluproof.cli import main
from support.query_files import query_text, run_model, save_chain, save_graph, within, write


def scores(model, flat):
    output = run_model(model, flat)[-1]
    return np.array(list(output[0].values())) if isinstance(output, list) else output.ravel()


def random_input(model):
    shapes = [tensor.shape for tensor in onnxruntime.InferenceSession(model).get_inputs()]
    size = sum(np.prod([n for n in shape if isinstance(n, int)], dtype=int) for shape in shapes)
    return np.random.default_rng(0).random(size, np.float32).astype(float)


def around(x, radius):
    return [within(value - radius, value + radius, i) for i, value in enumerate(x.tolist())]


def test_every_accepted_export_is_decided_both_ways(shared, tmp_path):
    with open(shared / "exports" / "manifest.csv") as file:
        names = [row["file"] for row in csv.DictReader(file) if row["expect"] == "accept"]
    assert len(names) == 33
    for name in names:
        model = shared / "exports" / name
        x = random_input(model)
        y = scores(model, x)
        if len(y) == 1:
            true, false = f"(>= Y_0 {y[0] - 0.05})", f"(>= Y_0 {y[0] + 0.05})"
        else:
            true, false = (f"({sign} Y_{y.argmax()} Y_{y.argmin()})" for sign in ("> ", "<="))
        for assertion, verdict in (true, "sat"), (false, "unsat"):
            text = query_text(len(x), len(y), *around(x, 1e-4), assertion)
            query = write(tmp_path / "q.vnnlib", text)
            run = CliRunner().invoke(main, f"verify {query} --network {model} --jobs 1")
            first, *pairs = run.stdout.splitlines() or [run.stderr]
            assert first == verdict, name
            if verdict == "sat":
                values = np.array([float(pair.strip("() ").split()[1]) for pair in pairs])
                assert abs(values[: len(x)] - x).max() <= 1.0001e-4, name
                assert values[len(x) :] == pytest.approx(scores(model, values[: len(x)]), 1e-5)


@pytest.mark.parametrize("name", ["sklearn_pipeline_scaler.onnx", "sklearn_binary.onnx"])
def test_a_lone_output_of_scikit_learn_is_its_label(shared, tmp_path, name):
    model = shared / "exports" / name
    x = random_input(model)
    label = run_model(model, x)[0].item()

    def verify(relation):
        text = query_text(len(x), 1, *around(x, 1e-4), f"({relation} Y_0 {label})")
        return rp.verify_query(write(tmp_path / "q.vnnlib", text), model)

    assert verify("==").assignment.values["Y"].tolist() == [label]
    assert verify("!=").verdict == "unsat"


def test_a_threshold_on_either_probability_of_a_binary_classifier(shared, tmp_path):
    model = shared / "exports" / "sklearn_binary.onnx"
    x = random_input(model)
    for index, probability in enumerate(scores(model, x).tolist()):
        for factor, verdict in (0.9, "sat"), (1.1, "unsat"):
            text = query_text(len(x), 2, *around(x, 0), f"(>= Y_{index} {probability * factor})")
            assert rp.verify_query(write(tmp_path / "q.vnnlib", text), model).verdict == verdict


@pytest.mark.parametrize("batch", [2, "dynamic"])
def test_a_query_may_relate_the_samples_of_a_batch(tmp_path, batch):
    nodes = [make_node("Relu", ["a"], ["r"]), make_node("Sub", ["r", "b"], ["y"])]
    shapes = {"a": [batch, 2], "b": [batch, 1]}
    model = save_graph(tmp_path / "m.onnx", nodes, {}, shapes, {"y": [batch, 2]})
    text = """(declare-network f
        (declare-input A real [2,2]) (declare-input B real [2,1]) (declare-output Y real [2,2]))
        (assert (and (== A[0,0] 1) (== A[0,1] -2) (== A[1,0] 3) (== A[1,1] 4) (== B[0,0] 10)))
        (assert (and (>= B[1,0] {}) (<= B[1,0] 20) (>= Y[1,0] Y[0,1])))"""
    values = rp.verify_query(write(tmp_path / "q", text.format(12)), model).assignment.values
    assert np.array_equal(values["Y"], np.maximum(values["A"], 0) - values["B"])
    assert 12 <= values["B"][1, 0] <= 13
    assert rp.verify_query(write(tmp_path / "q", text.format(14)), model).verdict == "unsat"


def test_each_sample_of_a_fixed_batch_has_its_own_softmax(tmp_path):
    model = save_chain(tmp_path / "m.onnx", ([[1], [0]], [0, 0]), head="Softmax", batch=2)

    def verify(assertion):
        text = query_text(2, 4, within(1, 2), within(-2, -1, index=1), assertion)
        return rp.verify_query(write(tmp_path / "q.vnnlib", text), model).verdict

    assert (verify("(>= Y_3 0.8)"), verify("(>= Y_2 0.3)")) == ("sat", "unsat")
    with pytest.raises(rp.UnsupportedError, match="not linear in the logits"):
        verify("(>= Y_0 Y_2)")


def test_a_nnet_file_is_read_in_the_units_of_the_query(tmp_path):
    """The layer is y = 2 x, on x = (raw - 1500) / 1000; raw outputs are 10 y + 7."""
    model = write(tmp_path / "m.nnet", "1,1,1,1\n1,1\n0\n1000\n2000\n1500,7\n1000,10\n2\n0\n")
    for x, y in (1750, 12), (0.25, 0.5):
        query = write(tmp_path / "q.vnnlib", query_text(1, 1, within(x, x)))
        assert rp.verify_query(query, model).assignment.values["Y"] == pytest.approx([y])
    with pytest.raises(rp.InputError, match="raw_units=False"):
        rp.verify_query(query, rp.load_network(model))
