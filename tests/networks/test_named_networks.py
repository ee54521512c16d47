"""The example networks, served from a loopback port in place of the real host."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import onnx
import pooch
import pytest
from onnx import numpy_helper
from scipy.io import savemat

import reluproof as rp
from reluproof.frontends import downloads
from support.onnx_models import normal


@pytest.fixture
def publish(tmp_path, monkeypatch):
    def write(word, **layers):
        (path,) = (path for path in downloads.SHA256 if word in path)
        (file := tmp_path / "host" / path).parent.mkdir(parents=True)
        entries = {"beta1_power": 0.9}
        for name, (weight, bias) in layers.items():
            entries |= {f"{name}/weight": weight, f"{name}/bias": bias[None]}
        savemat(file, entries)
        monkeypatch.setitem(downloads.SHA256, path, hashlib.sha256(file.read_bytes()).hexdigest())
        return file

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("RELUPROOF_DATA", raising=False)
        yield write
        server.shutdown()


def test_a_network_is_checked_and_downloaded_once(publish):
    sizes = {"fc1": (784, 40), "fc2": (40, 20), "logits": (20, 10)}
    layers = {name: (normal(*size), normal(size[1])) for name, size in sizes.items()}
    file = publish("n1", **layers)
    whole = file.read_bytes()
    file.write_bytes(whole[:-1])
    with pytest.raises(rp.InputError, match="SHA-256 is wrong"):
        rp.example_network("MNIST.n1")
    file.write_bytes(whole)
    rp.example_network("MNIST.n1")
    file.unlink()
    network, y = rp.example_network(" mnist.N1 "), np.ones(784)
    for weight, bias in layers.values():
        y = np.maximum(y, 0) @ weight + bias
    assert network(np.ones((28, 28, 1))) == pytest.approx(y)
    assert network.name == "MNIST.n1"
    assert [layer.tightening_algorithm for layer in network.layers] == [
        "interval_arithmetic",
        None,
        None,
    ]


def test_an_unknown_name_lists_the_known_ones(publish):
    with pytest.raises(rp.InputError, match=r"choose one of MNIST\.n1"):
        rp.example_network("MNIST.n2")


@pytest.mark.parametrize(
    ("word", "names", "accuracy"),
    [("WK17a", "conv1 conv2 fc1 logits", 0.98), ("RSL18a", "fc1 logits", 0.953)],
)
def test_the_published_weights_give_the_published_accuracy(shared, publish, word, names, accuracy):
    path = shared / "mnist" / f"{word.lower()}.onnx"
    graph = onnx.load(path).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers = []
    for step in graph.node:
        if step.op_type in ("Conv", "Gemm"):
            weight, bias = (stored[name] for name in step.input[1:])
            flipped = any(a.name == "transB" and a.i for a in step.attribute)
            order = (2, 3, 1, 0) if weight.ndim == 4 else (1, 0) if flipped else (0, 1)
            layers.append((weight.transpose(order), bias))
    publish(word, **dict(zip(names.split(), layers, strict=True)))
    network = rp.example_network(f"MNIST.{word}_linf0.1_authors")
    assert network.digest == rp.load_network(path).digest
    data = rp.load_dataset(shared / "mnist" / "mnist_test.npz")
    assert rp.frac_correct(network, data, 1000) == accuracy
