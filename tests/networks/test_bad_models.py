"""A file that cannot be verified gets one line that names it and the cause."""

import gzip
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper

import reluproof as rp
from reluproof.cli import main
from reluproof.frontends.onnx_import.walk import RULES
from support.onnx_models import model_of, node, normal


def refusal(path):
    run = CliRunner().invoke(main, ["inspect", str(path)])
    (line,) = run.stderr.splitlines()
    assert run.exit_code == 2 and str(path) in line
    return line


def product(weights, **others):
    return model_of([node("MatMul", "x w")], [1, 2], w=weights, **others)


MODELS = {
    "holds NaN": product([[1], [np.nan]]),
    "NaN or infinite": product([[1], [np.inf]]),
    "infinite": model_of([node("Pad", "x p v")], [2], p=np.array([1, 0]), v=-np.inf),
    "cannot be multiplied": product(normal(3, 2)),
    "float input": product([[1], [2]], dtype="int64"),
    "(Tanh)": model_of([node("Tanh", "x")], [1, 2]),
    "(Mystery)": model_of([node("com.example.Mystery", "x")], [1, 2]),
    "only at the end": model_of([node("Sigmoid", "x", "s"), node("Relu", "s")], [1, 2]),
    "attribute 'leak' is unknown": model_of([node("Relu", "x", leak=0.1)], [1, 2]),
    "attribute 'scale' is unknown": model_of(
        [node("Softmax", "x", "p"), node("Log", "p", scale=2)], [1, 2]
    ),
    "auto_pad='FULL'": model_of([node("Conv", "x w", auto_pad="FULL")], [1, 1, 2], w=[[[1]]]),
    "both depend on the input": model_of([node("Mul", "x x")], [1, 2]),
    "divides by zero": model_of([node("Div", "x d")], [1, 2], d=[1, 0]),
    "training mode": model_of([node("Dropout", "x _ t")], [1, 2], t=np.array(True)),
    "before any node makes it": model_of([node("Add", "x lost")], [1, 2]),
    "(Reshape) is malformed": model_of([node("Reshape", "x s")], [1, 2], s=np.array([3])),
    "has no shape": model_of([node("Relu", "x")], None),
    "random": model_of([node("RandomNormal", "", "r", shape=[2]), node("Add", "x r")], [1, 2]),
    "rounding to int32": model_of([node("Cast", "x", to=TensorProto.INT32)], [1, 2]),
}


@pytest.mark.parametrize("cause", MODELS)
def test_bad_model(tmp_path, cause):
    onnx.save(MODELS[cause], tmp_path / "m.onnx")
    assert cause in refusal(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", None, "No such file"),
        ("m.onnx", b"", "truncated"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX model"),
        ("m.onnx.gz", gzip.compress(b"x" * 99, mtime=0)[:-9], "cut short"),
        ("m.pt", b"PK", "export the network to ONNX"),
        ("m.json", b'{"format": "relu', "not valid JSON"),
        ("m.nnet", b"1,1,1,1\n", "ends inside the header"),
    ],
)
def test_bad_file(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)


def test_a_damaged_model_loads_or_is_refused(tmp_path):
    nodes = [node("Conv", "x w b", "c", pads=[1, 1]), node("MaxPool", "c", "p", kernel_shape=[2])]
    nodes += [node("Reshape", "p s", "r"), node("Softmax", "r")]
    model = model_of(nodes, [1, 1, 3], w=normal(1, 1, 2), b=[1], s=np.array([1, -1]))
    whole, path = model.SerializeToString(), tmp_path / "m.onnx"
    damaged = [whole[:end] for end in range(0, len(whole), 3)]
    for place, byte in enumerate(whole):
        damaged += [whole[:place] + bytes([byte ^ bit]) + whole[place + 1 :] for bit in (1, 128)]
    refused = 0
    for content in damaged:
        path.write_bytes(content)
        try:
            assert np.isfinite(rp.load_network(path).layers[0].bias).all()
        except rp.InputError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            refused += 1
    assert refused > len(damaged) / 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_rule_that_is_slightly_wrong_is_caught_on_load(monkeypatch, dtype):
    rule = RULES["LeakyRelu"]
    wrong = replace(rule, lower=lambda node, x: rule.lower(node, x, alpha=0.011))
    monkeypatch.setitem(RULES, "LeakyRelu", wrong)
    nodes = [node("MatMul", "x w", "z"), node("LeakyRelu", "z", "h"), node("MatMul", "h w")]
    with pytest.raises(rp.UnsupportedError, match="the runtime gives"):
        rp.load_network(model_of(nodes, [1, 9], dtype=dtype, w=normal(9, 9, dtype=dtype)))


def test_cancellation_in_the_model_is_not_taken_for_a_wrong_import():
    nodes = [node("Add", "x c", "z"), node("Relu", "z", "h"), node("Sub", "h c")]
    assert rp.load_network(model_of(nodes, [1, 1], c=2**24))([0.25]) == 0.25


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("../outside.data", "outside the model's folder"),
        ("{}/outside.data", "outside the model's folder"),
        ("link.data", "outside the model's folder"),
        ("absent.data", "missing"),
        ("short.data", "truncated"),
    ],
)
def test_external_data_must_be_whole_and_beside_the_model(tmp_path, location, cause):
    (folder := tmp_path / "model").mkdir()
    (tmp_path / "outside.data").write_bytes(bytes(8))
    (folder / "short.data").write_bytes(bytes(7))
    (folder / "link.data").symlink_to(tmp_path / "outside.data")
    model = product([[1], [2]])
    onnx.external_data_helper.set_external_data(
        model.graph.initializer[0], location.format(tmp_path)
    )
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    assert cause in refusal(folder / "m.onnx")
    with pytest.raises(rp.InputError, match="load the model by its path"):
        rp.load_network(model)


def oversized_models():
    def image(*nodes, **constants):
        return model_of(nodes, [1, 1, 8, 8], **constants)

    huge, many = np.array([1, 1, 10**5, 10**5]), np.array([1, 1, 1000, 2000])
    declared = product([[1], [2]])
    declared.graph.initializer[0].dims[:] = huge
    doubling = model_of([node("my.F40", "x")], [1, 2])
    for level in range(41):
        inner = f"my.F{level - 1}" if level else "Relu"
        body = [node(inner, "a", "m"), node(inner, "m", "b")]
        doubling.functions.append(helper.make_function("my", f"F{level}", "a", "b", body, []))
    chain = [node("Relu", f"h{i}" if i else "x", f"h{i + 1}") for i in range(300)]
    added = [node("Add", f"c{i} c0", f"c{i + 1}") for i in range(300)]
    return {
        "input": model_of([node("Relu", "x")], huge.tolist()),
        "wide": model_of([node("Expand", "x s", "e"), node("Relu", "e")], [1], s=np.array([10**8])),
        "declared": declared,
        "doubling": doubling,
        "expanded": model_of([node("Expand", "x s")], [1, 1], s=huge),
        "tiled": image(node("Tile", "x s"), s=huge),
        "padded": image(node("Pad", "x p"), p=np.tile(huge, 2)),
        "resized": image(node("Resize", "x _ _ s"), s=huge),
        "filled": image(node("ConstantOfShape", "s", "c"), node("Add", "x c"), s=huge),
        "convolved": image(node("Conv", "x w", pads=[10**5] * 4), w=[[[[1]]]]),
        "spread": image(node("ConvTranspose", "x w", strides=[10**5] * 2), w=[[[[1]]]]),
        "pooled": image(node("MaxPool", "x", kernel_shape=[10**9, 1], pads=[10**9 - 1, 0] * 2)),
        "sorted": model_of([node("TopK", "x k", "y i")], [1, 10**5], k=np.array([2])),
        "deep": model_of(chain, many.tolist(), outputs="h300"),
        "folded": model_of(
            [node("ConstantOfShape", "s", "c0"), *added, node("Add", "x c300")], [1], s=many
        ),
    }


UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import reluproof as rp
for path in sys.argv[1:]:
    try:
        print(rp.load_network(path).relu_count)
    except rp.InputError as error:
        print(error)
"""


def load_under_a_cap(folder, models):
    for name, model in models.items():
        (folder / name).write_bytes(model.SerializeToString())
    command = [sys.executable, "-c", UNDER_A_CAP, *models]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return dict(zip(models, run.stdout.splitlines(), strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_a_small_file_cannot_ask_for_more_than_the_limits(tmp_path):
    for name, line in load_under_a_cap(tmp_path, oversized_models()).items():
        assert line.startswith(name) and "limit" in line, line


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_a_large_convolutional_network_needs_no_dense_matrix(tmp_path):
    """One matrix between its layers would take 34 GB, and the cap is 2."""
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("Relu", "c", "r")]
    nodes += [node("Conv", "r v", "d", pads=[1] * 4), node("Relu", "d", "s")]
    nodes += [node("GlobalAveragePool", "s")]
    model = model_of(nodes, [1, 3, 32, 32], w=normal(64, 3, 3, 3), v=normal(64, 64, 3, 3))
    assert load_under_a_cap(tmp_path, {"large": model}) == {"large": "131072"}
