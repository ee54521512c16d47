"""ONNX files of plain ReLU networks, from their weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_model(path, shape, layers):
    """`layers` are (weight, bias): first any padded 3x3 convolutions, then matrices (in, out)."""
    nodes, stored, flat = [], [], False

    def add(operator, *arrays, **attributes):
        source, name = nodes[-1].name if nodes else "x", f"v{len(nodes)}"
        names = [f"{name}_{number}" for number in range(len(arrays))]
        stored.extend(map(numpy_helper.from_array, map(np.float32, arrays), names))
        nodes.append(helper.make_node(operator, [source, *names], [name], name, **attributes))

    for weight, bias in layers:
        if nodes:
            add("Relu")
        if weight.ndim == 4:
            add("Conv", weight, bias, pads=[1] * 4)
            continue
        if not flat:
            add("Flatten")
            flat = True
        add("Gemm", weight, bias)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *sizes])]
        for name, sizes in (("x", shape), (nodes[-1].name, bias.shape))
    ]
    graph = helper.make_graph(nodes, path.stem, *ends, stored)
    opset = helper.make_opsetid("", 17)
    onnx.save(helper.make_model(graph, opset_imports=[opset], ir_version=8), path)
