"""A network's outputs read as classes."""

import math
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from reluproof.arguments import require_network
from reluproof.frontends.dataset_matching import match_inputs, match_labels
from reluproof.frontends.datasets import Dataset
from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.ir.query import Constraints


def require_classifier(network: Network) -> None:
    require_network(network)
    name, source = network.name or "the network", network.metadata.onnx
    pointer = "use rp.maximize for the range of an output, or `reluproof verify` for a property"
    if network.output_size == 1 and network.metadata.threshold is None:
        raise InputError(
            f"{name} has one raw output, so it is not a classifier; give it a threshold "
            f"(--threshold) if it is one, or {pointer}"
        )
    for output in source.outputs if source else ():
        shape = output.shape[1:] if source and source.copies > 1 else output.shape
        if sum(size > 1 for size in shape) > 1:
            raise InputError(
                f"{name} has an output of shape {output.shape}, not one score per class; {pointer}"
            )


def class_name(network: Network, index: int) -> Any:
    return index if network.classes is None else network.classes[index]


def predict(network: Network, batch: Array) -> Array:
    """The class index of each row of a flat batch. The first maximum wins a tie."""
    logits = network(batch.reshape(-1, *network.input_shape))
    if network.output_size == 1:
        return (logits[:, 0] > _logit_threshold(network)[0]).astype(int)
    return logits.argmax(1)


def frac_correct(
    network: Network, dataset: Dataset, num_samples: int | None = None, *, domain: Any = (0, 1)
) -> float:
    """The share of the first `num_samples` samples (or of all there are) classified correctly.

    `domain` only decides, as everywhere, whether uint8 data is divided by 255.
    """
    require_classifier(network)
    if not isinstance(dataset, Dataset):
        raise InputError("the second argument must be a dataset; get one from rp.load_dataset")
    if dataset.labels is None:
        raise InputError("the dataset has no labels, so there is no accuracy; pass labels=")
    if num_samples is not None and not (isinstance(num_samples, Integral) and num_samples >= 1):
        raise InputError(f"num_samples is {num_samples!r}; give a whole number of at least 1")
    first = dataset.inputs[:num_samples]
    inputs, divisor, _, _ = match_inputs(network, first, domain, dataset.layout)
    labels = match_labels(network, dataset.labels[:num_samples])
    return float(np.mean(predict(network, inputs.astype(np.float64) / divisor) == labels))


def target_rows(network: Network, targets: tuple[int, ...], margin: float) -> list[Constraints]:
    """For each target, the rows that put it `margin` above every class that is not a target."""
    threshold = _logit_threshold(network) if network.output_size == 1 else (0.0, 0.0)
    return _target_rows(network.output_size, *threshold, targets, margin)


@lru_cache(maxsize=256)  # samples that share these objects are screened together
def _target_rows(
    outputs: int, threshold: float, error: float, targets: tuple[int, ...], margin: float
) -> list[Constraints]:
    if len(targets) == max(outputs, 2):
        return [Constraints(np.zeros(0), np.zeros((0, outputs)))]
    if outputs == 1:
        sign = -1.0 if targets[0] else 1.0
        limit = sign * threshold - margin
        if error or (threshold and margin):
            limit += error + 4 * UNIT_ROUNDOFF * abs(limit)
        return [Constraints(np.array([limit]), np.array([[sign]]))]
    rivals = np.delete(np.eye(outputs), targets, axis=0)
    limits = np.full(len(rivals), -margin)
    return [Constraints(limits, rivals - (np.arange(outputs) == target)) for target in targets]


def _logit_threshold(network: Network) -> tuple[float, float]:
    """The logit above which a one-output network says class 1, and a bound on its rounding."""
    threshold = network.metadata.threshold
    assert threshold is not None
    if network.metadata.head != "sigmoid":
        return threshold, 0.0
    if threshold == 0.5:
        return 0.0, 0.0
    above, below = math.log(threshold), math.log1p(-threshold)
    return above - below, -8 * UNIT_ROUNDOFF * (above + below)
