"""Small ONNX graphs, and the comparison of an imported network with onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import reluproof as rp
from reluproof.passes.fusion import fuse

DTYPES = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}


def node(operator, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and `_` is a skipped input."""
    domain, _, name = operator.rpartition(".")
    inputs = [part.strip("_") for part in inputs.split()]
    return helper.make_node(name, inputs, outputs.split(), domain=domain, **attributes)


def model_of(nodes, shape, opset=17, dtype="float32", outputs="y", **constants):
    """A graph from `x` to `y`. Constants that are not arrays take the type of `x`."""
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    stored = [
        numpy_helper.from_array(v if isinstance(v, np.ndarray) else np.array(v, dtype), name)
        for name, v in constants.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", code, shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        stored,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if hasattr(model, "graph") else model
    return onnxruntime.InferenceSession(source, options)


def after_head(network, logits):
    """What the model makes of the network's outputs."""
    if network.metadata.head == "sigmoid":
        return 1 / (1 + np.exp(-logits))
    logs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    return {None: logits, "log_softmax": logs, "softmax": np.exp(logs)}[network.metadata.head]


def assert_matches_runtime(model, samples=4):
    """Load an untouched model, and compare its last output with the network's, fused or not."""
    network, runtime = rp.load_network(model), session(model)
    random = np.random.default_rng(0)
    for _ in range(samples):
        feed = {
            tensor.name: random.normal(
                size=[n if isinstance(n, int) else 1 for n in tensor.shape]
            ).astype(DTYPES[tensor.type])
            for tensor in runtime.get_inputs()
        }
        batch = sum(x.size for x in feed.values()) // network.input_size
        rows = np.hstack([x.reshape(batch, -1) for x in feed.values()])
        last = runtime.run(None, feed)[-1]
        if isinstance(last, list):
            last = [list(row.values()) for row in last]
        expected = np.reshape(last, (batch, -1)).astype(float)
        if network.output_size == 1:
            expected = expected[:, -1:]  # p of [1 - p, p]
        tolerance = 64 * np.finfo(network.metadata.dtype).eps * max(abs(expected).max(), 1)
        for form in network, fuse(network):
            found = after_head(network, np.array([form(row).ravel() for row in rows]))
            assert found.shape == expected.shape
            assert abs(found - expected).max() <= tolerance
    return network


def outline(network):
    """One word a layer: its operators, inside `relu()` if it has one."""
    sums = (
        "+".join(type(op).__name__.lower() for _, op in layer.terms) for layer in network.layers
    )
    pairs = zip(network.layers, sums, strict=True)
    return " ".join(f"relu({text})" if layer.relu else text for layer, text in pairs)
