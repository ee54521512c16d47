"""One input as the user passed it, matched to the network and the question."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.arguments import require_network
from reluproof.classifiers import class_name, predict, require_classifier
from reluproof.frontends.dataset_matching import match_inputs, match_labels
from reluproof.frontends.declarations import class_count
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.plain import plain
from reluproof.question import Question
from reluproof.verify.tolerances import target_mask


@dataclass(frozen=True, eq=False)
class Sample:
    network: Network
    question: Question
    x: Array  # flat float64, in the network's order and the domain's units
    notes: tuple[str, ...]  # what was done to get there
    restore: Callable[[Array], Array]  # a flat point, back in the user's shape and layout

    @classmethod
    def match(
        cls, network: Network, question: Question, x: ArrayLike, layout: str | None = None
    ) -> "Sample":
        require_network(network)
        try:
            given = np.asarray(x)[None]
        except ValueError:
            raise InputError("x must be one array of numbers, such as data.inputs[0]") from None
        inputs, divisor, notes, restore = match_inputs(network, given, question.domain, layout)
        flat = inputs[0].astype(np.float64) / divisor
        question.check_domain(network, flat)
        return cls(network, question, flat, tuple(notes), restore)

    @property
    def predicted_index(self) -> int:
        require_classifier(self.network)
        return int(predict(self.network, self.x[None])[0])

    def targets(self, selection: Any, label: Any, invert: bool = False) -> tuple[int, ...]:
        """The class indexes to reach, in order: `selection`, or else all but the label."""
        require_classifier(self.network)
        classes = set(range(class_count(self.network)))
        if selection is not None:
            chosen = _indexes(selection, len(classes))
        elif label is None:
            chosen = classes - {self.predicted_index}
        elif np.size(label) != 1:
            raise InputError(f"the label has shape {np.shape(label)}; pass one class label")
        else:
            chosen = classes - {int(match_labels(self.network, np.ravel(label))[0])}
        if invert and chosen == classes:
            raise InputError("inverting a selection of every class leaves no target")
        return tuple(sorted(classes - chosen if invert else chosen))

    def describe(self, targets: tuple[int, ...] = ()) -> dict[str, Any]:
        """The question about this sample, as JSON data."""
        description = self.question.describe(self.network)
        description["preprocessing"]["notes"] = list(self.notes)
        description["input_count"] = self.x.size
        description["clipped_inputs"] = self.question.clipped_count(self.network, self.x)
        if targets:
            description["target_indexes"] = list(targets)
            description["target_labels"] = plain([class_name(self.network, i) for i in targets])
        return description


def _indexes(selection: Any, count: int) -> set[int]:
    indexes = np.ravel(list(selection) if isinstance(selection, set | frozenset) else selection)
    return set(np.flatnonzero(target_mask(indexes, count)).tolist())
