"""Affine operators, the ReLU family and reductions."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from reluproof.frontends.builder import activations
from reluproof.frontends.builder.graph import finite
from reluproof.frontends.builder.signal import (
    ROUNDED,
    Signal,
    beside,
    broadcast_shape,
    combine,
    contract,
    matmul,
    rearrange,
    stacked,
    take,
    weighted_sum,
)
from reluproof.frontends.onnx_import.rules import Node, integers, require, require_inference, rule
from reluproof.ir.arrays import Array
from reluproof.ir.errors import UnsupportedError


def _single(number: float) -> float:
    """A default as an attribute would store it."""
    return float(np.float32(number))


def _divide(a: Any, b: Any) -> Any:
    if isinstance(b, Signal):
        raise UnsupportedError(
            "its divisor depends on the input, which is not piecewise linear; export without it"
        )
    if isinstance(a, Signal) or a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # whole numbers round towards zero


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _divide,
}


@rule(*_BINARY, variable=None, folds=True)
def binary(node: Node, a: Any, b: Any, *, broadcast: int = 0, axis: int | None = None) -> Any:
    if broadcast and axis is not None:  # before opset 7, b is aligned at `axis`
        b = b.reshape(*b.shape, *[1] * (a.ndim - axis % a.ndim - b.ndim))
    broadcast_shape(a, b)
    return _BINARY[node.proto.op_type](a, b)


@rule("Neg", folds=True)
def neg(node: Node, x: Any) -> Any:
    return -x


@rule("Sum", variable=None)
def sum_(node: Node, *operands: Any) -> Signal:
    return stacked(operands).sum(-1)


@rule("Mean", variable=None)
def mean(node: Node, *operands: Any) -> Signal:
    return stacked(operands).mean(-1)


@rule("Pow")
def pow_(node: Node, x: Signal, exponent: Array) -> Signal:
    if (exponent != 1).any():
        raise UnsupportedError("a power is not piecewise linear; export the network without it")
    return x * exponent


@rule("MatMul", variable=None)
def matmul_(node: Node, a: Any, b: Any) -> Signal:
    return matmul(a, b)


@rule("Gemm", variable=None)
def gemm(
    node: Node,
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Signal:
    a, b = a.transpose() if transA else a, b.transpose() if transB else b
    if not isinstance(a, Signal) and not isinstance(b, Signal):
        a = beside(c, a)
    product = matmul(a, b) * alpha
    if c is None:
        return product
    if isinstance(c, Signal) or (c.dtype == np.float64 and beta != 1):
        return combine([(1.0, product), (beta, beside(product, c))])
    return product + beta * finite(c)  # float64 holds the product of two float32 exactly


@rule("Einsum", variable=None)
def einsum(node: Node, *operands: Any, equation: str) -> Signal:
    if len(operands) > 2:
        raise UnsupportedError("it has more than two operands; export it as products of two")
    left, arrow, right = equation.replace(" ", "").partition("->")
    labels = [_labels(text, x.ndim) for text, x in zip(left.split(","), operands, strict=True)]
    if any(len(set(axes)) < len(axes) for axes in labels):
        raise UnsupportedError("it takes a diagonal; export that step as a Gather")
    if not arrow:
        right = "..." + "".join(sorted(a for a in left if a.isalpha() and left.count(a) == 1))
    dotted = max(sum(isinstance(a, int) for a in axes) for axes in labels)
    out = _labels(right, len(right.replace(".", "")) + dotted)
    if len(operands) == 1:
        summed = [a for a in labels[0] if a not in out]
        x = operands[0].transpose([labels[0].index(a) for a in out + summed])
        return x.sum(range(len(out), x.ndim)) if summed else x
    own = 0 if isinstance(operands[0], Signal) else 1
    return contract(operands[own], labels[own], operands[1 - own], labels[1 - own], out)


@rule("BatchNormalization")
def batch_normalization(
    node: Node,
    x: Signal,
    scale: Array,
    shift: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = _single(1e-5),
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    is_test: int = 0,
) -> Signal:
    require_inference(
        training_mode or any(node.proto.output[1:]) or (node.opset < 7 and not is_test)
    )
    scale, shift, mean, variance = (
        finite(part).reshape(*part.shape, *[1] * (x.ndim - 1 - part.ndim))
        for part in (scale, shift, mean, variance)
    )
    factor = scale / np.sqrt(variance + epsilon)
    return combine([(factor, x - mean)], shift, relative_error=ROUNDED)


@rule("ai.onnx.ml.Scaler")
def scaler(node: Node, x: Signal, *, offset: Any = 0.0, scale: Any = 1.0) -> Signal:
    return (x - offset) * scale


@rule("ai.onnx.ml.Imputer")
def imputer(
    node: Node, x: Signal, *, imputed_value_floats: Any = (), replaced_value_float: float = 0.0
) -> Signal:
    if not math.isnan(replaced_value_float):
        raise UnsupportedError("it jumps at the value that it replaces; mark gaps with NaN")
    return x  # no point of a region is missing a value


@rule("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    node: Node,
    x: Signal,
    *,
    coefficients: list[float],
    intercepts: Any = 0.0,
    targets: int = 1,
    post_transform: str = "NONE",
) -> Signal:
    require("post_transform", post_transform, "NONE")
    return x.reshape(-1, x.shape[-1]) @ np.reshape(coefficients, (targets, -1)).T + intercepts


@rule("Relu")
def relu(node: Node, x: Signal) -> Signal:
    return activations.relu(x)


@rule("LeakyRelu")
def leaky_relu(node: Node, x: Signal, *, alpha: float = _single(0.01)) -> Signal:
    return activations.leaky_relu(x, alpha)


@rule("PRelu")
def prelu(node: Node, x: Signal, slope: Array) -> Signal:
    if node.opset < 7 and slope.ndim == 1:  # one slope per channel, before broadcasting came
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    return activations.leaky_relu(x, slope)


@rule("Abs")
def abs_(node: Node, x: Signal) -> Signal:
    return activations.absolute(x)


@rule("Clip", variable=None)
def clip(node: Node, x: Any, min: Any = None, max: Any = None) -> Signal:
    def limit(value: Any, absent: float) -> Any:
        # Exporters write a missing limit as the largest float.
        largest = math.copysign(np.finfo(node.findings.dtype).max, absent)
        unset = value is None or (not isinstance(value, Signal) and np.all(value == largest))
        return absent if unset else value

    if not isinstance(x, Signal):
        x = beside(min if isinstance(min, Signal) else max, x)
    return activations.clip(x, limit(min, -math.inf), limit(max, math.inf))


@rule("HardSigmoid")
def hard_sigmoid(
    node: Node, x: Signal, *, alpha: float = _single(0.2), beta: float = 0.5
) -> Signal:
    return activations.clip(x * alpha + beta, 0.0, 1.0)


@rule("Shrink")
def shrink(node: Node, x: Signal, *, bias: float = 0.0, lambd: float = 0.5) -> Signal:
    if bias != lambd or lambd < 0:
        raise UnsupportedError("it jumps unless bias equals lambd; export a continuous activation")
    return activations.maximum(x - bias, 0.0) - activations.maximum(-bias - x, 0.0)


@rule("Max", "Min", variable=None, folds=True)
def extreme(node: Node, *operands: Any) -> Any:
    largest = node.proto.op_type == "Max"
    broadcast_shape(*operands)
    signals = [x for x in operands if isinstance(x, Signal)]
    constants = [x for x in operands if not isinstance(x, Signal)]
    if not signals:
        return reduce(np.maximum if largest else np.minimum, constants)
    best = (activations.amax if largest else activations.amin)(stacked(signals), -1)
    return reduce(activations.maximum if largest else activations.minimum, constants, best)


_REDUCTIONS: dict[str, Callable[..., Signal]] = {
    "ReduceSum": Signal.sum,
    "ReduceMean": Signal.mean,
    "ReduceMax": activations.amax,
    "ReduceMin": activations.amin,
    "ReduceL1": lambda x, **where: activations.absolute(x).sum(**where),
}


@rule(*_REDUCTIONS)
def reduction(
    node: Node, x: Signal, axes: Any = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Signal:
    chosen = integers(() if axes is None else axes) or (() if noop_with_empty_axes else None)
    return _REDUCTIONS[node.proto.op_type](x, axis=chosen, keepdims=bool(keepdims))


@rule("TopK")
def top_k(
    node: Node, x: Signal, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> Signal:
    """The values alone. With `sorted=0` their order is the runtime's own, so it is refused."""
    require("sorted", sorted, 1)
    (count,) = integers(k)
    if count == 1:
        return (activations.amax if largest else activations.amin)(x, axis, keepdims=True)
    rising = activations.sort(rearrange(partial(np.moveaxis, source=axis, destination=-1), x))
    best = rising[..., :: -1 if largest else 1][..., :count]
    return rearrange(partial(np.moveaxis, source=-1, destination=axis), best)


@rule("CumSum")
def cumsum(node: Node, x: Signal, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Signal:
    along = axis.item() % x.ndim
    count = x.shape[along]
    repeated = take(x, np.broadcast_to(np.arange(count), (count, count)), along)
    counted = np.tri(count, k=-exclusive)
    moved = rearrange(partial(np.moveaxis, source=along + 1, destination=-1), repeated)
    weights = (counted.T if reverse else counted).reshape(count, *[1] * (x.ndim - along - 1), count)
    return weighted_sum(moved, weights)


def _labels(text: str, rank: int) -> list[Any]:
    """A letter for each named axis, and a negative number for each that `...` stands for."""
    before, dots, after = text.partition("...")
    return [*before, *range(len(before) + len(after) - rank if dots else 0, 0), *after]
