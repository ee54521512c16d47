"""The check at load time that the IR computes what the model computes."""

import math
from typing import Any

import numpy as np

from reluproof.frontends.onnx_import.protos import one_line
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError, UnsupportedError
from reluproof.ir.metadata import OnnxSource
from reluproof.ir.network import Network

_PROBE_RANGES = ((0, 1), (-1, 1), (-8, 8))
_NOISY_RUNS = 8
_SAFETY = 16  # times the largest deviation that simulated rounding produced


def compare_with_runtime(network: Network) -> None:
    """Refuse the network if a runtime disagrees by more than the model's rounding explains."""
    source, dtype = network.metadata.onnx, np.dtype(network.metadata.dtype)
    assert source is not None
    probes = _probes(network.input_size, source.copies).astype(dtype).astype(np.float64)
    theirs = _run(source, probes)
    with np.errstate(all="ignore"):
        samples = probes.reshape(-1, network.input_size)[:: max(source.copies // 2, 1)]
        ours = network.activations(samples)[-1]
        if theirs.shape[1] != ours.shape[1]:
            raise _mismatch(f"{theirs.shape[1]} outputs where the import has {ours.shape[1]}")
        theirs = theirs[:: max(source.copies // 2, 1)]
        for sample, expected, found in zip(samples, theirs, ours, strict=True):
            # Where the model overflows its own type there is nothing to compare.
            gap = np.where(np.isfinite(expected), abs(expected - found), 0)
            plain = _SAFETY * np.finfo(dtype).eps * abs(found)
            if (gap > plain).any():
                wrong = gap > plain + _SAFETY * _rounding_spread(network, sample, dtype)
                if wrong.any():
                    i = wrong.argmax()
                    raise _mismatch(f"{expected[i]:.7g} for output {i}, the import {found[i]:.7g}")


def _probes(size: int, copies: int) -> Array:
    """(ranges, copies, size) scattered inputs. Importing numpy.random would slow start-up."""
    steps = np.arange(1, len(_PROBE_RANGES) * copies * size + 1).reshape(-1, copies, size)
    low, high = np.transpose(_PROBE_RANGES)[:, :, None, None]
    return low + (high - low) * _scatter(steps)


def _scatter(steps: Array) -> Array:
    """Numbers in [0, 1) that look unrelated for distinct whole numbers."""
    return np.sin(steps) * 43758.5453 % 1


def _rounding_spread(network: Network, sample: Array, dtype: np.dtype) -> Array:
    """How far the outputs move when each neuron is disturbed by about its own rounding error.

    A worst-case bound grows so fast with depth that it would let any import pass. Simulated errors
    follow the real sensitivity, and are large exactly where big terms cancel.
    """
    precision = np.finfo(dtype)
    summing = min(float(precision.eps), 2.0**-23)  # half precision is summed in single
    values, drawn = [np.tile(sample, (_NOISY_RUNS + 1, 1))], 0
    for layer in network.layers:
        magnitude = abs(layer.bias) + sum(
            operator.magnitude.apply(abs(values[source][:1]))[0] for source, operator in layer.terms
        )
        products = sum(operator.fan_in for _, operator in layer.terms)
        error = magnitude * (precision.eps + summing * math.sqrt(products))
        steps = np.arange(drawn, drawn := drawn + _NOISY_RUNS // 2 * layer.size)
        noise = 4 * _scatter(steps + 1).reshape(-1, layer.size) - 2
        noise = np.concatenate([np.zeros((1, layer.size)), noise, -noise])
        total = layer.preactivation(values) + noise * (error + precision.smallest_subnormal)
        values.append(np.maximum(total, 0) if layer.relu else total)
    return abs(values[-1] - values[-1][0]).max(axis=0)


def _run(source: OnnxSource, probes: Array) -> Array:
    """The logits of every sample of every probe, one row each."""
    ends = np.cumsum([math.prod(tensor.shape) // source.copies for tensor in source.inputs])
    feeds = [
        {
            tensor.name: part.reshape(tensor.shape).astype(tensor.dtype)
            for tensor, part in zip(source.inputs, np.split(probe, ends[:-1], axis=1), strict=True)
        }
        for probe in probes
    ]

    def results(runtime: Any) -> Array:
        runs = [runtime.run(list(source.logits), feed) for feed in feeds]
        return np.vstack([np.hstack([np.reshape(y, (source.copies, -1)) for y in r]) for r in runs])

    # Neither runtime's errors share a base class.
    try:
        return results(_onnxruntime(source.model))
    except Exception as error:
        refusal = InputError(f"onnxruntime cannot run it, so it is not valid: {one_line(error)}")
    try:
        from onnx.reference import ReferenceEvaluator

        with np.errstate(all="ignore"):
            return results(ReferenceEvaluator(source.model))
    except Exception:
        raise refusal from None


def _onnxruntime(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _mismatch(detail: str) -> UnsupportedError:
    return UnsupportedError(
        f"on a test input the runtime gives {detail}, so no verdict could be trusted; "
        "export it with another opset, and please report the model"
    )
