"""Reads ONNX's protobuf messages: models, tensors and attributes."""

import importlib.util
import math
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.frontends.companions import companion
from reluproof.frontends.limits import MAX_NESTING, check_bytes, check_tensor_size
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError, UnsupportedError

MAX_NODES = 1_000_000  # with local functions inlined

# TensorProto.DataType: the NumPy type, and the field that holds the values if `raw_data` does not.
_TYPES = {
    1: ("float32", "float_data"),
    2: ("uint8", "int32_data"),
    3: ("int8", "int32_data"),
    4: ("uint16", "int32_data"),
    5: ("int16", "int32_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    8: ("object", "string_data"),
    9: ("bool", "int32_data"),
    10: ("float16", "int32_data"),
    11: ("float64", "double_data"),
    12: ("uint32", "uint64_data"),
    13: ("uint64", "uint64_data"),
}


@cache
def messages() -> Any:
    """The module of ONNX's message classes, without the half second that `import onnx` takes.

    That generated file needs only protobuf, which lets the same schema be registered twice. It is
    kept out of `sys.modules`, so a later `import onnx` runs as usual.
    """
    if loaded := sys.modules.get("onnx.onnx_ml_pb2"):
        return loaded
    package: Any = importlib.util.find_spec("onnx")
    path = Path(package.origin).with_name("onnx_ml_pb2.py")
    spec: Any = importlib.util.spec_from_file_location("onnx_ml_pb2", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse_model(data: bytes, folder: Path | None) -> Any:
    """A self-contained ModelProto: external data is read in, and local functions are inlined."""
    from google.protobuf.message import DecodeError

    try:
        model = messages().ModelProto.FromString(data)
    except DecodeError:
        raise InputError("not an ONNX model, or a truncated one; export or copy it again") from None
    if not model.graph.output or not model.opset_import:
        raise InputError("not an ONNX model, or a truncated one; export or copy it again")
    if len(model.graph.node) > MAX_NODES or (model.functions and _expanded_size(model) > MAX_NODES):
        raise InputError(f"its graph is larger than the limit of {MAX_NODES:,} nodes")
    size = len(data)
    for tensor in _tensors(model.graph):
        if tensor.data_location == tensor.EXTERNAL:
            size += _read_external(tensor, folder, size)
    return _inlined(model) if model.functions else model


def numpy_type(code: int) -> np.dtype:
    if code not in _TYPES:
        names = dict(map(reversed, messages().TensorProto.DataType.items()))
        raise UnsupportedError(
            f"the element type {names.get(code, code)} is not supported; export in float32"
        )
    return np.dtype(_TYPES[code][0])


def type_code(dtype: Any) -> int:
    return next(code for code, (name, _) in _TYPES.items() if np.dtype(name) == dtype)


def tensor_value(tensor: Any) -> Array:
    dtype, shape = numpy_type(tensor.data_type), tuple(tensor.dims)
    check_tensor_size(shape, f"tensor {tensor.name!r}")
    listed = getattr(tensor, _TYPES[tensor.data_type][1])
    try:
        if dtype.kind == "O":
            values = np.array([text.decode() for text in listed], dtype)
        elif tensor.HasField("raw_data"):
            values = np.frombuffer(tensor.raw_data, dtype.newbyteorder("<"))
        elif dtype == np.float16:
            values = np.array(listed, np.uint16).view(dtype)
        else:
            values = np.array(listed, dtype)
        values = values.reshape(shape)
    except (ValueError, OverflowError):
        raise InputError(f"tensor {tensor.name!r} does not hold the data of {shape}") from None
    if dtype.kind == "f" and np.isnan(values).any():
        raise InputError(
            f"tensor {tensor.name!r} holds NaN; check how the network was trained and saved"
        )
    return values


def sparse_tensor_value(sparse: Any) -> Array:
    check_tensor_size(tuple(sparse.dims), f"tensor {sparse.values.name!r}")
    values, places = tensor_value(sparse.values), tensor_value(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[places if places.ndim == 1 else np.ravel_multi_index(places.T, dense.shape)] = values
    return dense


def attribute_value(attribute: Any) -> Any:
    match attribute.type:
        case attribute.FLOAT:
            return attribute.f
        case attribute.INT:
            return attribute.i
        case attribute.STRING:
            return attribute.s.decode()
        case attribute.TENSOR:
            return tensor_value(attribute.t)
        case attribute.SPARSE_TENSOR:
            return sparse_tensor_value(attribute.sparse_tensor)
        case attribute.GRAPH:
            return attribute.g
        case attribute.FLOATS:
            return list(attribute.floats)
        case attribute.INTS:
            return list(attribute.ints)
        case attribute.STRINGS:
            return [text.decode() for text in attribute.strings]
    raise UnsupportedError(f"its attribute {attribute.name!r} is of a kind that is not supported")


def _tensors(message: Any) -> Iterator[Any]:
    """Every tensor within a graph, at any depth."""
    for field, content in message.ListFields():
        kind = field.message_type and field.message_type.name
        if kind in (
            "TensorProto",
            "SparseTensorProto",
            "GraphProto",
            "NodeProto",
            "AttributeProto",
        ):
            for part in [content] if hasattr(content, "ListFields") else content:
                yield from [part] if kind == "TensorProto" else _tensors(part)


def _read_external(tensor: Any, folder: Path | None, used: int) -> int:
    """Move a tensor's bytes from their own file into the model, and count them."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if folder is None:
        raise InputError(f"its weights are in {location!r}; load the model by its path")
    check_tensor_size(tuple(tensor.dims), f"tensor {tensor.name!r}")
    length = math.prod(tensor.dims) * numpy_type(tensor.data_type).itemsize
    check_bytes(used + length, "the model with its external data")
    path = companion(folder, location)
    try:
        with path.open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            tensor.raw_data = file.read(length)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"its weights file {location!r} cannot be read: {error}") from None
    if len(tensor.raw_data) != length:
        raise InputError(f"its weights file {location!r} is truncated; copy it again")
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return length


def _inlined(model: Any) -> Any:
    import onnx.inliner

    try:
        return onnx.inliner.inline_local_functions(
            onnx.load_from_string(model.SerializeToString()), convert_version=True
        )
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"its local functions cannot be inlined: {one_line(error)}") from None


def _expanded_size(model: Any) -> int:
    """How many nodes there are once every call of a local function is replaced by its body."""
    bodies = {(body.domain, body.name, body.overload): body.node for body in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def count(nodes: Any, depth: int) -> int:
        if depth > MAX_NESTING:
            raise InputError(f"its functions nest deeper than the limit of {MAX_NESTING} levels")
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            if key in bodies and key not in sizes:
                sizes[key] = count(bodies[key], depth + 1)
            total += sizes.get(key, 1)
            total += sum(count(a.g.node, depth + 1) for a in node.attribute if a.HasField("g"))
        return total

    return count(model.graph.node, 0)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]
