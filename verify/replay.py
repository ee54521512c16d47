"""Running a point through the user's own ONNX model, in that model's precision."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.metadata import OnnxSource
from reluproof.ir.network import Network

_sessions: WeakKeyDictionary[OnnxSource, dict[bool, Any]] = WeakKeyDictionary()


class Replay(NamedTuple):
    logits: Array  # flat float64: the counterpart of the IR's output
    outputs: tuple[Array, ...]  # the user's own, after any head


def replays(network: Network, point: Array) -> Iterator[Replay]:
    """One run for each way a user may run the model; none if it did not come from ONNX.

    Graph optimisation and the precision of the normalisation each move the outputs a little.
    """
    source = network.metadata.onnx
    if source is None:
        return
    precisions = ["float64"]
    if network.metadata.mean is not None or network.metadata.std is not None:
        precisions.append(network.metadata.dtype)
    for precision in dict.fromkeys(precisions):
        feed = _feed(source, _normalised(network, point, precision))
        optimised = _session(source, True)
        yield _run(optimised, source, feed)
        if (as_written := _session(source, False)) is not optimised:
            yield _run(as_written, source, feed)


def replay_outputs(network: Network, point: Array) -> tuple[Array, ...] | None:
    """The model's own outputs, after any head: one array for each of `metadata.onnx.outputs`."""
    return next((run.outputs for run in replays(network, point)), None)


@np.errstate(over="ignore")
def _normalised(network: Network, point: Array, precision: str) -> Array:
    values = np.asarray(point, precision).reshape(network.input_shape)
    if network.metadata.mean is not None:
        values = values - np.asarray(network.metadata.mean, precision)
    if network.metadata.std is not None:
        values = values / np.asarray(network.metadata.std, precision)
    return values.ravel()


@np.errstate(over="ignore")
def _feed(source: OnnxSource, flat: Array) -> dict[str, Array]:
    feed, start = {}, 0
    for name, shape, dtype in source.inputs:
        stop = start + math.prod(shape) // source.copies
        feed[name] = np.tile(flat[start:stop].astype(dtype), source.copies).reshape(shape)
        start = stop
    return feed


def _run(session: Any, source: OnnxSource, feed: dict[str, Array]) -> Replay:
    names = list(dict.fromkeys([*source.logits, *(tensor.name for tensor in source.outputs)]))
    values = {
        name: value if source.copies == 1 else value[: len(value) // source.copies]
        for name, value in zip(names, session.run(names, feed), strict=True)
    }
    logits = np.concatenate([np.ravel(values[name]) for name in source.logits], dtype=np.float64)
    return Replay(logits, tuple(values[tensor.name] for tensor in source.outputs))


def _session(source: OnnxSource, optimised: bool) -> Any:
    sessions = _sessions.setdefault(source, {})
    if optimised not in sessions:
        import onnxruntime
        from onnxruntime.capi import onnxruntime_pybind11_state as errors

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        if not optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            sessions[optimised] = onnxruntime.InferenceSession(
                source.model, options, providers=["CPUExecutionProvider"]
            )
        except (errors.NotImplemented, errors.Fail, errors.InvalidGraph, errors.InvalidArgument):
            # It lacks a kernel, such as Conv in float64, or the model's opset is too new for it.
            from onnx.reference import ReferenceEvaluator

            evaluator = ReferenceEvaluator(source.model)
            sessions.setdefault(not optimised, evaluator)
            sessions[optimised] = evaluator
    return sessions[optimised]
