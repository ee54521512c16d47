"""Running a point through the user's own ONNX model, in that model's precision."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.metadata import OnnxSource
from reluproof.ir.network import Network

_runtimes: WeakKeyDictionary[OnnxSource, list[Any]] = WeakKeyDictionary()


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
        if source not in _runtimes:
            _runtimes[source] = _working_runtimes(source, feed)
        for runtime in _runtimes[source]:
            yield _run(runtime, source, feed)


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


def _run(runtime: Any, source: OnnxSource, feed: dict[str, Array]) -> Replay:
    names = list(dict.fromkeys([*source.logits, *(tensor.name for tensor in source.outputs)]))
    values = {
        name: value if source.copies == 1 else value[: len(value) // source.copies]
        for name, value in zip(names, runtime.run(names, feed), strict=True)
    }
    logits = np.concatenate([np.ravel(values[name]) for name in source.logits], dtype=np.float64)
    return Replay(logits, tuple(values[tensor.name] for tensor in source.outputs))


def _working_runtimes(source: OnnxSource, feed: dict[str, Array]) -> list[Any]:
    import onnxruntime

    levels, sessions = onnxruntime.GraphOptimizationLevel, []
    for level in (levels.ORT_ENABLE_ALL, levels.ORT_DISABLE_ALL):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level = level, 4
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # It lacks some kernels, such as Conv in float64, and its errors share no narrower base.
        with suppress(Exception):
            session = onnxruntime.InferenceSession(source.model, options, ["CPUExecutionProvider"])
            _run(session, source, feed)
            sessions.append(session)
    if sessions:
        return sessions
    from onnx.reference import ReferenceEvaluator

    return [ReferenceEvaluator(source.model)]
