"""What a user declares about a network: its normalisation, classes and threshold."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.builder.graph import Builder
from reluproof.frontends.builder.signal import Signal
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network, Term


def declare(
    network: Network,
    name: str,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    classes: Sequence[Any] | None = None,
    threshold: float | None = None,
) -> Network:
    if mean is not None or std is not None:
        network = _normalised(network, mean, std)
    threshold = _threshold(network, network.metadata.threshold if threshold is None else threshold)
    labels = _classes(network, network.classes if classes is None else classes, threshold)
    if (name, labels, threshold) == (network.name, network.classes, network.metadata.threshold):
        return network
    metadata = replace(network.metadata, name=name, classes=labels, threshold=threshold)
    return Network(network.layers, network.input_shape, metadata)


def class_count(network: Network) -> int:
    """One output tells two classes apart."""
    return max(network.output_size, 2)


def _threshold(network: Network, threshold: float | None) -> float | None:
    sigmoid = network.metadata.head == "sigmoid"
    if threshold is None:
        return 0.5 if sigmoid and network.output_size == 1 else None
    if network.output_size != 1:
        raise InputError(f"a threshold needs one output, but there are {network.output_size}")
    if not (0 < threshold < 1 if sigmoid else math.isfinite(threshold)):
        allowed = "a probability between 0 and 1, after the sigmoid" if sigmoid else "finite"
        raise InputError(f"the threshold is {threshold}, but it must be {allowed}")
    return float(threshold)


def _classes(
    network: Network, classes: Sequence[Any] | None, threshold: float | None
) -> tuple[Any, ...] | None:
    if classes is None:
        return None
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in classes)
    if network.output_size == 1 and threshold is None:
        raise InputError("one raw output has classes only if a threshold is given too")
    count = class_count(network)
    if len(labels) != count or len(set(labels)) != count:
        raise InputError(f"it has {count} classes, so it needs {count} distinct class names")
    return labels


def _normalised(network: Network, mean: ArrayLike | None, std: ArrayLike | None) -> Network:
    """The network with (x - mean) / std in front."""
    if network.metadata.mean is not None:
        raise InputError("it has a mean and std of its own; leave them out")
    means = as_statistic(network, 0.0 if mean is None else mean, "mean")
    deviations = as_statistic(network, 1.0 if std is None else std, "std")
    if (deviations <= 0).any():
        raise InputError("std must be positive")
    builder = Builder(network.input_size)
    builder.name = "normalisation"
    x = Signal(builder, builder.inputs.reshape(network.input_shape))
    front = builder.finish([((x - means) / deviations).cells])
    rest = tuple(
        replace(layer, terms=tuple(Term(i + len(front), operator) for i, operator in layer.terms))
        for layer in network.layers
    )
    metadata = replace(network.metadata, mean=means, std=deviations)
    return Network(front + rest, network.input_shape, metadata)


def as_statistic(network: Network, values: ArrayLike, name: str) -> Array:
    """A mean or std for all inputs, each channel or each input, shaped to broadcast."""
    shape, axis = network.input_shape, network.metadata.channel_axis
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or an array of numbers") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds NaN or infinite values")
    if numbers.size == 1:
        return numbers.reshape(())
    if network.is_sample(numbers.shape):
        return numbers.reshape(shape)
    if numbers.ndim == 1:
        if axis is not None and len(numbers) == shape[axis]:
            return numbers.reshape(-1, *[1] * (len(shape) - 1 - axis))
    else:
        numbers = numbers[0] if numbers.shape[: -len(shape)] == (1,) else numbers
        sizes = zip(numbers.shape[::-1], shape[::-1], strict=False)
        if numbers.ndim <= len(shape) and all(own in (1, size) for own, size in sizes):
            return numbers
    channels = "" if axis is None else f"one for each of {shape[axis]} channel(s), "
    raise InputError(
        f"{name} has shape {np.shape(values)}; give one number, {channels}or an array with the "
        f"axes of the input {shape}"
    )


def guess_channel_axis(shape: tuple[int, ...]) -> int | None:
    """The end of an image's shape that has one or three entries, if only one end does."""
    if len(shape) != 3 and shape[:-3] != (1,):
        return None
    ends = [axis for axis in (len(shape) - 3, len(shape) - 1) if shape[axis] in (1, 3)]
    return ends[0] if len(ends) == 1 else None
