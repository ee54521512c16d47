"""Small VNN-LIB queries and ONNX models, written to files."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from reluproof.frontends.vnnlib import bind, read_property


def read_query(path, network):
    return bind(read_property(path), network)


def query_text(inputs, outputs, *assertions):
    declarations = [f"(declare-const X_{i} Real)" for i in range(inputs)]
    declarations += [f"(declare-const Y_{i} Real)" for i in range(outputs)]
    return "\n".join(declarations + [f"(assert {body})" for body in assertions]) + "\n"


def within(lower, upper, index=0):
    return f"(and (>= X_{index} {lower!r}) (<= X_{index} {upper!r}))"


def write(path, text):
    path.write_text(text)
    return path


def save_graph(path, nodes, constants, inputs, outputs, dtype="float32"):
    """`inputs` and `outputs` map names to shapes."""
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, code, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, code, shape) for name, shape in outputs.items()],
        [numpy_helper.from_array(np.array(v, dtype), name) for name, v in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    onnx.save(model, path)
    return path


def save_chain(path, *layers, head=None, dtype="float32", batch=1):
    """Each layer is (weights as outputs x inputs, bias); ReLUs stand between them."""
    nodes, constants, last = [], {}, "x"
    for i, (weights, bias) in enumerate(layers):
        constants |= {f"w{i}": weights, f"b{i}": bias}
        nodes.append(helper.make_node("Gemm", [last, f"w{i}", f"b{i}"], [f"z{i}"], transB=1))
        last = f"z{i}"
        if after := "Relu" if i < len(layers) - 1 else head:
            nodes.append(helper.make_node(after, [last], [last := f"a{i}"]))
    inputs, outputs = {"x": [batch, len(layers[0][0][0])]}, {last: [batch, len(layers[-1][1])]}
    return save_graph(path, nodes, constants, inputs, outputs, dtype)


def run_model(path, flat):
    """Every output of onnxruntime, for a flat input that is cut into the model's inputs."""
    session = onnxruntime.InferenceSession(path)
    feed, flat = {}, np.ravel(flat)
    for tensor in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in tensor.shape]
        part, flat = np.split(flat, [int(np.prod(shape))])
        feed[tensor.name] = part.reshape(shape).astype("f8" if "double" in tensor.type else "f4")
    return session.run(None, feed)
