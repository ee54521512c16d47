"""A dataset matched to a network and to the questions about it, before anything is solved."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.classifiers import class_name, predict
from reluproof.cores import one_core
from reluproof.frontends.dataset_matching import as_samples, match_inputs, match_labels
from reluproof.frontends.datasets import Dataset
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.perturbations import NormBall
from reluproof.plain import plain
from reluproof.question import Question

_CHUNK_VALUES = 1 << 18  # the data is converted to float64 in pieces that stay in the cache
_CLIPPING_SAMPLES = 32


@dataclass(frozen=True, eq=False)
class Workload:
    network: Network
    questions: list[Question]  # one for each radius, smallest first
    dataset: Dataset
    inputs: Array  # of the whole dataset: flat, in its own type, not yet divided
    divisor: float
    notes: Sequence[str]
    restore: Callable[[Array], Array]
    targets: list[int]  # class indexes; none for an untargeted run
    samples: Array  # the chosen indexes in order, and for each of them:
    labels: Array  # the predictions, if the data has no labels
    predicted: Array

    @classmethod
    def match(
        cls,
        network: Network,
        questions: list[Question],
        dataset: Dataset,
        samples: Iterable[int] | slice | None,
        target_labels: Any,
        threads: int,
    ) -> "Workload":
        dataset, domain = as_samples(network, dataset), questions[0].domain
        chosen = _indexes(samples, len(dataset))
        inputs, divisor, notes, restore = match_inputs(
            network, dataset.inputs, domain, dataset.layout
        )
        width = network.input_size + sum(layer.size for layer in network.layers)
        step = max(_CHUNK_VALUES // width, 16)
        chunks = np.split(chosen, range(step, len(chosen), step))
        least = most = inputs[chosen[0]]
        for chunk in chunks:
            part = inputs[chunk]
            least, most = np.minimum(least, part.min(0)), np.maximum(most, part.max(0))
        questions[0].check_domain(network, np.array([least, most], np.float64) / divisor)
        labels = None if dataset.labels is None else match_labels(network, dataset.labels[chosen])
        targets = _target_indexes(network, target_labels)

        def classify(chunk: Array) -> Array:
            return predict(network, inputs[chunk].astype(np.float64) / divisor)

        with one_core(), ThreadPoolExecutor(threads) as pool:
            predicted = np.concatenate(list(pool.map(classify, chunks)))
        labels = predicted if labels is None else labels
        asked = labels != targets[0] if len(targets) == 1 else np.ones(len(chosen), bool)
        if not asked.any():
            raise InputError("every chosen sample has the target as its label; choose others")
        columns = chosen[asked], labels[asked], predicted[asked]
        return cls(network, questions, dataset, inputs, divisor, notes, restore, targets, *columns)

    def describe(self, radius: int = -1) -> dict[str, Any]:
        """The question at one radius as JSON data, by default at the largest."""
        network, question = self.network, self.questions[radius]
        description = question.describe(network)
        description["preprocessing"]["notes"] = list(self.notes)
        typical = self.samples[:: -(-len(self.samples) // _CLIPPING_SAMPLES)]
        points = self.inputs[typical].astype(np.float64) / self.divisor
        clipped = [question.clipped_count(network, x) for x in points]
        ball = question.perturbation
        description |= {
            "ball_norm": f"{ball.order:g}" if isinstance(ball, NormBall) else None,
            "input_count": network.input_size,
            "input_shape": network.input_shape,
            "channel_axis": network.metadata.channel_axis,
            "feature_names": self.dataset.feature_names,
            "mean_clipped_inputs": None if None in clipped else np.mean(np.array(clipped)),
            "dataset": self.dataset.source and Path(self.dataset.source).name,
            "has_labels": self.dataset.labels is not None,
            "target_indexes": self.targets,
            "target_labels": [class_name(network, index) for index in self.targets] or None,
        }
        return plain(description)

    def data_digests(self) -> dict[str, str]:
        """SHA-256 of all the inputs and of all the labels, whichever samples were chosen."""
        digest = hashlib.sha256(f"{self.inputs.dtype} {self.inputs.shape} {self.divisor}".encode())
        step = max(_CHUNK_VALUES // self.network.input_size, 1)
        for start in range(0, len(self.inputs), step):
            digest.update(self.inputs[start : start + step].tobytes())
        labels = self.dataset.labels
        text = repr(None if labels is None else labels.tolist())
        return {"data": digest.hexdigest(), "labels": hashlib.sha256(text.encode()).hexdigest()}


def _indexes(samples: Iterable[int] | slice | None, count: int) -> Array:
    if samples is None or isinstance(samples, slice):
        samples = range(count)[samples or slice(None)]
    if not isinstance(samples, Iterable):
        raise InputError(f"samples is {samples!r}; pass indexes, such as range(500)")
    if isinstance(samples, range):
        samples = samples[: count + 1]  # enough to find one that is out of range
    indexes = np.array(list(samples))
    if not indexes.size:
        raise InputError(f"no sample is chosen; the data has {count}, and ranges are half-open")
    if indexes.dtype.kind not in "iu" or indexes.ndim != 1:
        raise InputError("samples must be whole numbers, such as range(500)")
    if (outside := indexes[(indexes < 0) | (indexes >= count)]).size:
        raise InputError(f"there is no sample {outside[0]}; indexes run from 0 to {count - 1}")
    return np.unique(indexes, return_index=True)[0]  # the plain call imports numpy.ma: 20 ms


def _target_indexes(network: Network, target_labels: Any) -> list[int]:
    if target_labels is None:
        return []
    labels = np.ravel(list(target_labels) if isinstance(target_labels, set) else target_labels)
    if not labels.size:
        raise InputError("target_labels is empty; pass labels, or None for any class")
    return sorted(set(match_labels(network, labels).tolist()))
