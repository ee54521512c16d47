"""Operators on constants: the arithmetic of shapes, and of weights that were not folded.

Each is computed in its own element type, as a runtime would, and the result counts as stored.
"""

import math
from typing import Any

import numpy as np

from reluproof.frontends.builder.signal import broadcast_shape
from reluproof.frontends.limits import check_tensor_size
from reluproof.frontends.onnx_import.protos import one_line, type_code
from reluproof.frontends.onnx_import.rules import Node, integers, require, rule
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError, UnsupportedError

_ENTRYWISE: dict[str, Any] = {
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Floor": np.floor,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
}
_RANDOM = ("Random", "Bernoulli", "Multinomial")


@rule(*_ENTRYWISE, variable=0, folds=True)
def entrywise(node: Node, *operands: Array) -> Array:
    broadcast_shape(*operands)
    function = _ENTRYWISE[node.proto.op_type]
    return function(*operands[: function.nin])


@rule("Mod", variable=0, folds=True)
def mod(node: Node, a: Array, b: Array, *, fmod: int = 0) -> Array:
    broadcast_shape(a, b)
    return np.fmod(a, b) if fmod else np.mod(a, b)


@rule("Constant", variable=0, folds=True)
def constant(
    node: Node,
    *,
    value: Any = None,
    sparse_value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_string: Any = None,
    value_strings: Any = None,
) -> Array:
    forms = {
        None: (value, sparse_value),
        "float32": (value_float, value_floats),
        "int64": (value_int, value_ints),
        "object": (value_string, value_strings),
    }
    (result,) = (
        np.asarray(v, dtype) for dtype, pair in forms.items() for v in pair if v is not None
    )
    return result


@rule("ConstantOfShape", variable=0, folds=True)
def constant_of_shape(node: Node, shape: Array, *, value: Any = None) -> Array:
    check_tensor_size(integers(shape), "the result")
    return np.broadcast_to(np.float32(0) if value is None else value.ravel()[0], integers(shape))


@rule("Range", variable=0, folds=True)
def range_(node: Node, start: Array, limit: Array, delta: Array) -> Array:
    count = max(math.ceil((limit.item() - start.item()) / delta.item()), 0)
    check_tensor_size((count,), "the result")
    return (start + np.arange(count) * delta).astype(start.dtype)


@rule("DequantizeLinear", variable=0, folds=True)
def dequantize_linear(
    node: Node,
    x: Array,
    scale: Array,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    """Weights stored as whole numbers."""
    require("output_dtype", output_dtype, 0, type_code(scale.dtype))

    def spread(values: Array) -> Array:
        if block_size:
            return values.take(np.arange(x.shape[axis]) // block_size, axis)
        return (
            values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
            if values.size > 1
            else values.reshape(())
        )

    steps = x.astype(np.int64) - (0 if zero is None else spread(zero))
    return (steps.astype(np.float32) * spread(scale)).astype(scale.dtype)


@rule("Shape", folds=True)
def shape(node: Node, x: Any, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@rule("Size", folds=True)
def size(node: Node, x: Any) -> Array:
    return np.array(math.prod(x.shape), np.int64)


def fold_with_reference(node: Node, operands: list[Any]) -> tuple[Array, ...]:
    """Any other operator on constants, through the onnx package. It is slow to import."""
    if node.proto.op_type.startswith(_RANDOM) or any(a.HasField("g") for a in node.proto.attribute):
        raise UnsupportedError("random and looping operators are not supported; export without it")
    import onnx
    from onnx.reference import ReferenceEvaluator

    proto = onnx.NodeProto.FromString(node.proto.SerializeToString())
    named = {name: value for name, value in zip(proto.input, operands, strict=True) if name}
    outputs = [onnx.ValueInfoProto(name=name) for name in proto.output if name]
    stored = [onnx.numpy_helper.from_array(value, name) for name, value in named.items()]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([proto], "constant", [], outputs, stored),
        opset_imports=[onnx.helper.make_opsetid(proto.domain, node.opset)],
    )
    try:
        for output in onnx.shape_inference.infer_shapes(model).graph.output:
            check_tensor_size(
                [d.dim_value for d in output.type.tensor_type.shape.dim], "the result"
            )
        return tuple(np.asarray(result) for result in ReferenceEvaluator(model).run(None, {}))
    except InputError:
        raise
    except Exception as error:  # the evaluator has no error type of its own
        raise UnsupportedError(
            f"its constant result cannot be computed: {one_line(error)}"
        ) from None
