"""How many samples have each verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.runs.rows import STATUSES, UNTARGETED
from reluproof.runs.store import LATEST, Store

# A sample's verdict is the highest code among its targets, so the order of STATUSES matters.
_CODES = {status: code for code, status in enumerate(STATUSES)}


@dataclass(frozen=True)
class Counts:
    """The samples at one radius. Each is in one of the four counts."""

    epsilon: float | None
    robust: int
    unknown: int
    adversarial: int
    misclassified: int

    @property
    def samples(self) -> int:
        return self.robust + self.unknown + self.adversarial + self.misclassified

    @property
    def clean_accuracy(self) -> float:
        return (self.samples - self.misclassified) / self.samples

    @property
    def robust_accuracy(self) -> tuple[float, float]:
        """The true figure lies between these two; the gap is the share that is unknown."""
        return self.robust / self.samples, (self.robust + self.unknown) / self.samples

    def to_dict(self) -> dict[str, Any]:
        accuracy = list(self.robust_accuracy)
        return {"samples": self.samples, **asdict(self), "robust_accuracy": accuracy}


def percent_range(lower: float, upper: float) -> str:
    return f"{lower:.2%}" if lower == upper else f"{lower:.2%} to {upper:.2%}"


class Tally:
    """A byte for each sample, target and radius. What has no row yet is `unknown`."""

    def __init__(self, store: Store, session: int | None = None) -> None:
        """Of all the store's samples, or of those that one session asked about."""
        chosen = "true" if session is None else f"samples.session = {session}"
        cursor = store.sql.execute(f"SELECT id, label, predicted FROM samples WHERE {chosen}")
        self.samples, self.labels, self.predicted = np.fromiter(cursor, (np.int64, 3)).T.copy()
        self.targets: list[int] = store.fact("description")["target_indexes"] or [UNTARGETED]
        self.radii = [epsilon for (epsilon,) in store.sql.execute("SELECT epsilon FROM radii")]
        asked = self.labels[:, None] != self.targets  # no sample has its label as a target
        self.unseen = np.repeat(asked[:, :, None], len(self.radii), axis=2)  # asked, with no row
        self._codes = np.where(self.unseen, _CODES["unknown"], _CODES["robust"]).astype(np.int8)
        cursor = store.sql.execute(
            f"SELECT a.sample, a.target, a.radius, a.status FROM {LATEST} "
            f"JOIN samples ON samples.id = a.sample WHERE {chosen}"
        )
        while rows := cursor.fetchmany(4096):
            self.record(rows)

    def cells(self, rows: Iterable[Sequence[Any]]) -> tuple[Any, Any, Any]:
        """Where rows that begin with their sample, target and radius lie in the grid."""
        samples, targets, radii = np.array([row[:3] for row in rows], int).reshape(-1, 3).T
        return np.searchsorted(self.samples, samples), np.searchsorted(self.targets, targets), radii

    def record(self, rows: Sequence[Sequence[Any]]) -> None:
        self.unseen[self.cells(rows)] = False
        decided = [row for row in rows if row[3] != "unknown"]
        self._codes[self.cells(decided)] = [_CODES[row[3]] for row in decided]

    def counts(self, radius: int = -1, among: Array | slice = slice(None)) -> Counts:
        verdicts = self._codes[:, :, radius].max(1)
        verdicts[self.labels != self.predicted] = _CODES["misclassified"]
        totals = np.bincount(verdicts[among], minlength=len(STATUSES))
        return Counts(self.radii[radius], *totals.tolist())
