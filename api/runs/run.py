"""The results of a run, finished or not."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reluproof.display import Readable, Rows
from reluproof.ir.errors import InputError
from reluproof.restate import question_lines
from reluproof.runs.curve import Curve, accuracy_curve
from reluproof.runs.rows import Example
from reluproof.runs.store import STORE_NAME, Store
from reluproof.runs.tally import Counts, Tally, percent_range

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run(Readable):
    """A snapshot: later work in the same folder does not change it.

    With several radii, `counts` and `robust_accuracy` are those of the largest; see `by_radius`.
    """

    def __init__(self, store: Store, path: Path | None, seconds: float) -> None:
        self.store, self.path, self.seconds = store, path, seconds
        self.question: dict[str, Any] = store.fact("description")
        self.tally = Tally(store)
        self.by_radius = [self.tally.counts(radius) for radius in range(len(self.tally.radii))]

    @property
    def counts(self) -> Counts:
        return self.by_radius[-1]

    @property
    def clean_accuracy(self) -> float | None:
        """None for data without labels, where each prediction stands in for its label."""
        return self.counts.clean_accuracy if self.question["has_labels"] else None

    @property
    def robust_accuracy(self) -> tuple[float, float]:
        return self.counts.robust_accuracy

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The lines of results.csv with their types, ready for `pandas.DataFrame(run.rows)`."""
        return self._records("results")

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """Every attempt in order, also those that a later one replaced."""
        return self._records("history")

    @property
    def sessions(self) -> list[dict[str, Any]]:
        """The settings, versions and duration of each call that worked on this run."""
        cursor = self.store.sql.execute("SELECT settings, seconds FROM sessions")
        return [json.loads(settings) | {"seconds": seconds} for settings, seconds in cursor]

    @property
    def pending(self) -> int:
        """How many rows are missing or short of their time limit. Resuming continues them."""
        begun = self.store.value("SELECT count(*) FROM latest WHERE pending")
        return begun + int(self.tally.unseen.sum())

    def example(self, index: int, epsilon: float | None = None, target: Any = None) -> Example:
        """A row's witness, or else its rejected candidate, with the original sample."""
        epsilon = self.counts.epsilon if epsilon is None else epsilon
        attempt = self.store.value(
            """SELECT attempt FROM latest JOIN radii ON radii.id = radius
            JOIN classes ON classes.id = target WHERE sample = ? AND epsilon IS ? AND name IS ?""",
            int(index),
            epsilon,
            target,
        )
        if (example := self.store.example(attempt)) is None:
            raise InputError(f"the run has no example for sample {index} at that radius and target")
        return example

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain JSON data."""
        return self.counts.to_dict() | {
            "clean_accuracy": self.clean_accuracy,
            "pending": self.pending,
            "seconds": self.seconds,
            "radii": [counts.to_dict() for counts in self.by_radius],
            "question": self.question,
            "out": self.path and str(self.path),
        }

    def accuracy_curve(self) -> Curve:
        """Radii from 0 to the largest, with the bounds on robust accuracy at each."""
        return accuracy_curve(self)

    def plot_accuracy(self) -> Figure:
        """The bounds on robust accuracy against the radius."""
        from reluproof.runs.plots import plot_accuracy

        return plot_accuracy(self)

    def plot_times(self) -> Figure:
        """How long rows took, by verdict."""
        from reluproof.runs.plots import plot_times

        return plot_times(self)

    def plot_stages(self) -> Figure:
        """How many rows each stage of the search decided, and the time that they took."""
        from reluproof.runs.plots import plot_stages

        return plot_stages(self)

    def plot_examples(self, count: int = 6) -> Figure:
        """Samples beside their adversarial examples; for tabular data, the changed features."""
        from reluproof.runs.gallery import plot_examples

        return plot_examples(self, count)

    def report(self, path: str | Path | None = None) -> Path:
        """Write one self-contained HTML page, by default report.html in the run's folder."""
        from reluproof.runs.report import write_report

        if path is None and self.path is None:
            raise InputError("this run has no folder, so say where its report should go")
        return write_report(self, Path(path) if path else Path(self.path or "", "report.html"))

    def _records(self, view: str) -> list[dict[str, Any]]:
        columns, rows = self.store.table(view)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _summary(self) -> tuple[str, Sequence[Rows]]:
        counts = self.counts
        headline = f"Robust accuracy {percent_range(*counts.robust_accuracy)}"
        if counts.epsilon is not None:
            headline += f" at radius {counts.epsilon:g}"
        table = [["radius", "robust accuracy", "robust", "adversarial", "misclassified", "unknown"]]
        for each in self.by_radius:
            numbers = each.robust, each.adversarial, each.misclassified, each.unknown
            radius = "-" if each.epsilon is None else f"{each.epsilon:g}"
            table.append([radius, percent_range(*each.robust_accuracy), *map(str, numbers)])
        lines = [*restate(self.question, self.by_radius), ("time", f"{self.seconds:.1f} s")]
        if self.path:
            lines.append(("folder", str(self.path)))
        if advice := self.advice:
            lines.append(("next", advice))
        return headline, [table, lines]

    @property
    def advice(self) -> str | None:
        """What would settle the samples that are still open."""
        if self.pending and self.path:
            return f"{self.pending} rows are unfinished; the same command continues them"
        if any(counts.unknown for counts in self.by_radius):
            rerun = " and --rerun resolve_ambiguous_cases" if self.path else ""
            return f"for the unknown samples, try a larger --time-limit{rerun}"
        return None


def restate(question: dict[str, Any], by_radius: Sequence[Counts]) -> list[tuple[str, str]]:
    """Titled lines with the run's question and its clean accuracy."""
    labels, counts = question["target_labels"], by_radius[-1]
    lines = dict(question_lines(question | {"target_labels": labels or "any class but the label"}))
    if labels:
        lines["targets"] += ", each on its own"
    if len(by_radius) > 1:
        radii = ", ".join(f"{each.epsilon:g}" for each in by_radius)
        lines["region"] = f"{question['region']['family']} with radii {radii}"
    if question["domain"] and (clipped := question["mean_clipped_inputs"]) is not None:
        lines["domain"] += (
            f", which clips the range of about {clipped:.0f} of {question['input_count']} inputs"
        )
    data = ", ".join(filter(None, [question["dataset"], f"{counts.samples} samples"]))
    accuracy = f"{counts.clean_accuracy:.2%} ({counts.misclassified} misclassified)"
    if not question["has_labels"]:
        accuracy = "unknown: the data has no labels, so each prediction stands in for its label"
    return [*lines.items(), ("data", data), ("clean accuracy", accuracy)]


def load_run(folder: str | Path) -> Run:
    """Read a run folder, even one that is unfinished or still being written."""
    path = Path(folder)
    if not (path / STORE_NAME).is_file():
        raise InputError(f"{path}: holds no {STORE_NAME}; pass the --out folder of an evaluation")
    store = Store.read(path / STORE_NAME)
    if store is None:
        raise InputError(f"{path}: the run stopped before it began; run the evaluation again")
    return Run(store, path, store.value("SELECT sum(seconds) FROM sessions"))
