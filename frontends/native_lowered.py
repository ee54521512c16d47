"""The IR as data in a native file, for networks that no list of built-in layers describes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from reluproof.frontends.builder.windows import Window
from reluproof.frontends.declarations import as_statistic, declare
from reluproof.frontends.layers import ReLU
from reluproof.frontends.layers_arguments import choice, real_array, whole_numbers
from reluproof.frontends.limits import check_tensor_size
from reluproof.ir.errors import InputError
from reluproof.ir.metadata import Metadata
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Conv, Dense, Gather, Operator, Sparse

_CONV_FIELDS = ("input_shape", "strides", "pads", "dilations")


def describe_lowered(network: Network) -> dict[str, Any]:
    metadata = network.metadata
    layers = [
        vars(layer) | {"terms": [_describe(*term) for term in layer.terms]}
        for layer in network.layers
    ]
    kept = {name: getattr(metadata, name) for name in ("dtype", "head", "mean", "std")}
    if metadata.input_range:
        kept["input_range"] = np.array(metadata.input_range)
    return kept | {"layers": layers}


def rebuild_lowered(
    lowered: dict[str, Any],
    name: str,
    input_shape: Any,
    channel_axis: Any,
    classes: Any,
    threshold: Any,
) -> Network:
    """Nothing in the file is trusted: every size and index is checked."""
    shape = whole_numbers(input_shape, "input_shape", least=1)
    sizes, layers = [math.prod(shape)], []
    for description in lowered["layers"]:
        check_tensor_size((sum(sizes),), "the network")
        layers.append(_layer(sizes, **description))
        sizes.append(layers[-1].size)
    _require(layers and (channel_axis is None or channel_axis in range(len(shape))), "its outline")
    metadata = Metadata(
        dtype=choice("dtype", lowered["dtype"], ("float16", "float32", "float64")),
        channel_axis=channel_axis and int(channel_axis),
        head=choice("head", lowered["head"], (None, "softmax", "log_softmax", "sigmoid")),
    )
    network = Network(tuple(layers), shape, metadata)
    if lowered["mean"] is not None:
        mean, std = (as_statistic(network, lowered[key], key) for key in ("mean", "std"))
        metadata = replace(metadata, mean=mean, std=std)
    if "input_range" in lowered:
        lowest, highest = np.reshape(lowered["input_range"], (2, *shape)).astype(np.float64)
        metadata = replace(metadata, input_range=(lowest, highest))
    return declare(replace(network, metadata=metadata), name, classes=classes, threshold=threshold)


def _describe(source: int, operator: Operator) -> dict[str, Any]:
    fields: dict[str, Any] = {"weight": operator.weights}
    if isinstance(operator, Sparse):
        matrix = operator.weights
        fields = {"weight": matrix.data, "index": matrix.indices, "starts": matrix.indptr}
    elif isinstance(operator, Gather):
        fields["index"] = operator.index
    elif isinstance(operator, Conv):
        fields |= {name: np.array(getattr(operator, name)).tolist() for name in _CONV_FIELDS}
        fields["groups"] = int(operator.groups)
    return {"source": int(source), "type": type(operator).__name__} | fields


def _layer(
    sizes: list[int],
    terms: list[dict[str, Any]],
    bias: Any,
    relu: Any,
    relative_error: Any,
    absolute_error: Any,
    name: Any,
    user_shape: Any,
    tightening_algorithm: Any,
    user_order: Any,
) -> Layer:
    bias, error = real_array(bias, "a bias", rank=1), real_array(absolute_error, "an error")
    _require(0 <= relative_error < 1 and error.min() >= 0, "an error bound")
    _require(error.shape in ((), bias.shape) and isinstance(relu, bool), "a layer")
    if user_shape is not None:
        user_shape = whole_numbers(user_shape, "user_shape", least=1)
        _require(relu and math.prod(user_shape) == len(bias), "a layer's shape")
    if user_order is not None:
        user_order = np.asarray(user_order).astype(np.int64, casting="same_kind")
        _require(np.array_equal(np.sort(user_order), np.arange(len(bias))), "a layer's order")
    rebuilt = []
    for term in terms:
        (source,) = whole_numbers(term["source"], "source", least=0)
        _require(source < len(sizes), "a layer's source")
        rebuilt.append(Term(source, _operator(term, (len(bias), sizes[source]))))
        _require(rebuilt[-1].operator.shape == (len(bias), sizes[source]), "an operator's shape")
    return Layer(
        tuple(rebuilt),
        bias,
        relu,
        float(relative_error),
        error if error.ndim else float(error),
        str(name),
        user_shape,
        ReLU(tightening_algorithm).tightening_algorithm,
        user_order,
    )


def _operator(term: dict[str, Any], shape: tuple[int, int]) -> Operator:
    kind = choice("an operator's type", term["type"], ("Dense", "Conv", "Gather", "Sparse"))
    if kind == "Dense":
        return Dense(real_array(term["weight"], "a matrix", rank=2))
    if kind == "Conv":
        return _conv(term)
    index = np.asarray(term["index"]).astype(np.int64, casting="same_kind")
    weights = real_array(term["weight"], "a weight", rank=1) if index.size else np.zeros(0)
    _require(index.shape == weights.shape and ((index >= 0) & (index < shape[1])).all(), "an index")
    if kind == "Gather":
        return Gather(weights, index, shape[1])
    from scipy.sparse import csr_array

    matrix = csr_array((weights, index, term["starts"]), shape=shape)
    _require((np.diff(matrix.indptr) >= 0).all() and matrix.has_canonical_format, "a sparse matrix")
    return Sparse(matrix)


def _conv(term: dict[str, Any]) -> Conv:
    kernel = real_array(term["weight"], "a kernel", rank=4)
    image, strides, pads, dilations = (whole_numbers(term[key], key, 0) for key in _CONV_FIELDS)
    (groups,) = whole_numbers(term["groups"], "groups", least=1)
    axes = zip(image[1:], kernel.shape[2:], strides, dilations, pads[:2], pads[2:], strict=True)
    windows = [Window(*axis) for axis in axes]
    _require(image[0] == kernel.shape[1] * groups and len(kernel) % groups == 0, "a convolution")
    check_tensor_size([image[0], *(w.before + w.size + w.after for w in windows)], "an image")
    check_tensor_size([image[0], *(w.count * w.kernel for w in windows)], "an image's patches")
    fields: Any = image, strides, pads, dilations, groups
    return Conv(kernel, *fields)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise InputError(f"{what} is inconsistent with the rest of the file; save it again")
