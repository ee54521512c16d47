"""An ONNX model as a Network: its inputs, its outputs and what they mean."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.frontends.builder.graph import Builder, NotABatch
from reluproof.frontends.builder.signal import Signal, beside
from reluproof.frontends.declarations import guess_channel_axis
from reluproof.frontends.onnx_import.comparison import compare_with_runtime
from reluproof.frontends.onnx_import.heads import Scores
from reluproof.frontends.onnx_import.protos import numpy_type, parse_model
from reluproof.frontends.onnx_import.rules import Findings
from reluproof.frontends.onnx_import.walk import Walk
from reluproof.ir.errors import InputError, UnsupportedError
from reluproof.ir.metadata import Metadata, OnnxSource, Tensor
from reluproof.ir.network import Layer, Network

Shapes = Sequence[Sequence[int]]


def import_onnx(data: bytes, folder: Path | None, input_shapes: Shapes | None = None) -> Network:
    """Lower a serialised model, and check the result against a runtime."""
    network = lower_model(parse_model(data, folder), input_shapes)
    compare_with_runtime(network)
    return network


def lower_model(model: Any, input_shapes: Shapes | None = None) -> Network:
    """One sample of the model, or with `input_shapes` exactly those tensors."""
    inputs = _inputs(model.graph, input_shapes)
    leading = {tensor.shape[0] if len(tensor.shape) > 1 else None for tensor in inputs}
    batch = leading.pop() if len(leading) == 1 else None
    try:
        if batch == 1 or (batch and input_shapes is None):
            with suppress(NotABatch):
                return _lower(model, inputs, batch)
        return _lower(model, inputs, None)
    except InputError as error:
        inner = (d for value in model.graph.input for d in value.type.tensor_type.shape.dim[1:])
        if (
            type(error) is InputError
            and input_shapes is None
            and any(d.dim_value < 1 for d in inner)
        ):
            raise InputError(
                f"{error}; the input's dynamic axes were taken as 1, so give their sizes with "
                "input_shapes (--input-shape)"
            ) from None
        raise


def _inputs(graph: Any, shapes: Shapes | None) -> list[Tensor]:
    stored = {tensor.name for tensor in graph.initializer}
    stored |= {tensor.values.name for tensor in graph.sparse_initializer}
    declared = [value for value in graph.input if value.name not in stored]
    if not declared:
        raise InputError("the model has no input")
    if shapes is not None and len(shapes) != len(declared):
        raise InputError(f"the model has {len(declared)} input(s), but {len(shapes)} are given")
    inputs = []
    for position, value in enumerate(declared):
        kind = value.type.tensor_type
        if (dtype := numpy_type(kind.elem_type)).kind != "f":
            raise UnsupportedError(
                f"input {value.name!r} is of type {dtype}; export the network with a float input"
            )
        sizes = [max(dim.dim_value, 0) for dim in kind.shape.dim]  # 0 for a dynamic axis
        if shapes is None and not kind.HasField("shape"):
            raise InputError(f"input {value.name!r} has no shape; export the network with one")
        shape = tuple(size or 1 for size in sizes) if shapes is None else tuple(shapes[position])
        fits = len(shape) == len(sizes) and all(
            n in (0, m) for n, m in zip(sizes, shape, strict=True)
        )
        if (kind.HasField("shape") and not fits) or min(shape, default=1) < 1:
            raise InputError(f"input {value.name!r} cannot take the shape {shape}")
        inputs.append(Tensor(value.name, shape, dtype.name))
    return inputs


def _lower(model: Any, inputs: list[Tensor], batch: int | None) -> Network:
    copies = batch or 1
    sizes = [math.prod(tensor.shape) // copies for tensor in inputs]
    builder = Builder(sum(sizes), batch)
    pieces = np.split(builder.inputs, np.cumsum(sizes)[:-1], axis=1)
    signals = {
        tensor.name: Signal(builder, cells.reshape(tensor.shape))
        for tensor, cells in zip(inputs, pieces, strict=True)
    }
    dtypes = {np.dtype(tensor.dtype) for tensor in inputs}
    findings = Findings(min(dtypes), widened=len(dtypes) > 1)
    values = Walk(model, builder, findings).outputs(model.graph, signals)

    results = [
        _as_scores(value, declared, signals[inputs[0].name], findings)
        for value, declared in zip(values, model.graph.output, strict=True)
        # Lists of class names and dropout masks are no part of the function.
        if not isinstance(value, np.ndarray) or value.dtype.kind == "f"
    ]
    if not results:
        raise UnsupportedError("no output depends on the input; export the network's scores")
    _check_excerpts(results)
    outputs = _distinct_outputs(results, copies)
    layers = builder.finish([scores.logits.cells for scores in outputs])
    if findings.needs_opposite_logits and not _are_opposites(layers[-1]):
        raise UnsupportedError(
            f"{findings.needs_opposite_logits}: it divides sigmoids by their total, which is not "
            "piecewise linear; export the raw scores"
        )
    numeric = [scores.numeric for scores in outputs if scores.numeric]
    logits = [scores.logits_name for scores in outputs]

    model.graph.node.extend(findings.extra_nodes)
    for name in dict.fromkeys([*logits, *(tensor.name for tensor in numeric)]):
        if all(name != output.name for output in model.graph.output):
            model.graph.output.add(name=name)
    source = OnnxSource(
        model.SerializeToString(), tuple(inputs), tuple(numeric), tuple(logits), copies
    )
    shape = inputs[0].shape[bool(batch) :] if len(inputs) == 1 else ()
    metadata = Metadata(
        dtype=findings.dtype.name,
        channel_axis=_channel_axis(shape, findings),
        classes=next((scores.classes for scores in results if scores.classes), None),
        head=outputs[0].head,
        onnx=source,
    )
    return Network(layers, shape or (sum(sizes),), metadata)


def _as_scores(value: Any, declared: Any, some_input: Signal, findings: Findings) -> Scores:
    """Any output of the graph as scores, with the numeric tensor that stands for it."""
    if isinstance(value, np.ndarray):
        value = beside(some_input, value)
    if isinstance(value, Signal):
        value = Scores(value, declared.name, f"output {declared.name!r}", None, value.shape)
    if not isinstance(value, Scores) or not value.logits.size:
        raise UnsupportedError(f"output {declared.name!r} is empty or no tensor; export without it")
    if value.complement:
        raise UnsupportedError(
            f"{value.origin}: output {declared.name!r} is one minus its value; export the logit"
        )
    if value.numeric:
        return value
    code = declared.type.tensor_type.elem_type
    dtype = numpy_type(code) if code else findings.dtype
    return replace(value, numeric=Tensor(declared.name, value.shape, dtype.name))


def _check_excerpts(results: list[Scores]) -> None:
    """Whole scores may stand in for a part only if the model's answer is the label they pick."""
    answer = results[0]
    for scores in results:
        if scores.excerpt and not (answer.is_label and answer.logits is scores.logits):
            raise UnsupportedError(
                f"{scores.origin}: only some of its scores reach the output, so dropping it would "
                "change the question; export all of them"
            )


def _are_opposites(last: Layer) -> bool:
    if last.size != 2 or last.relu or not last.is_exact:
        return False
    parts = [last.bias, *(operator.rows(np.arange(2)) for _, operator in last.terms)]
    return not any(np.any(np.ones(2) @ part) for part in parts)


def _distinct_outputs(results: list[Scores], copies: int) -> list[Scores]:
    """The outputs that say something new. A label, its scores and their logits count once."""
    outputs: list[Scores] = []
    for scores in sorted(results, key=lambda scores: scores.is_label):
        twins = (
            earlier.logits.size == scores.logits.size
            and np.array_equal(earlier.logits.cells.ravel(), scores.logits.cells.ravel())
            and (earlier.head or scores.head or scores.is_label)
            for earlier in outputs
        )
        if not any(twins):
            outputs.append(scores)
    count = sum(scores.logits.size for scores in outputs)
    for scores in [*outputs, *results] if len(outputs) == 1 else outputs:
        if scores.group and scores.group * copies != count:
            if copies > 1:
                raise NotABatch
            raise UnsupportedError(
                f"{scores.origin}: it compares only some of the outputs with each other, so "
                "dropping it would change the question; export the network without it"
            )
    if len({scores.head for scores in outputs}) > 1:
        origin = next(scores.origin for scores in outputs if scores.head)
        raise UnsupportedError(
            f"{origin}: it acts on only some of the outputs; export the network without it"
        )
    return outputs


def _channel_axis(shape: tuple[int, ...], findings: Findings) -> int | None:
    """The end of the shape that is as long as the first convolution has channels."""
    ends = [axis for axis in (0, len(shape) - 1) if shape[1:] and shape[axis] == findings.channels]
    if len(ends) == 2:
        return ends[findings.transposed]
    return ends[0] if ends else guess_channel_axis(shape)
