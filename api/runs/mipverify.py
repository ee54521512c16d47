"""A run in the shape of MIPVerify.jl's batch folders: summary.csv, and a file for each solve."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.frontends.declarations import class_count
from reluproof.output import replacing, write_csv
from reluproof.runs.rows import UNTARGETED, Example, Row
from reluproof.runs.store import Store
from reluproof.runs.workload import Workload

_COLUMNS = """sample_number result_relative_path predicted_index target_indexes solve_time
    solve_status is_infeasible objective_value objective_bound tightening_approach total_time
    adversarial_example_objective witness_available witness_target_verified
    witness_perturbation_verified witness_verified witness_margin""".split()  # noqa: SIM905


def folder_name(workload: Workload) -> str:
    labels = "+".join(question.perturbation.label for question in workload.questions)
    name = f"{workload.network.name or 'network'}__{labels}__{workload.questions[0].norm_order:g}"
    return re.sub(r"[^\w.,()+-]", "_", name)


def write_summary(store: Store, folder: Path, workload: Workload) -> None:
    """A line for every attempt, in order. Files of earlier attempts are left as they are."""
    (folder / "run_results").mkdir(exist_ok=True)
    lines = _lines(store, folder, class_count(workload.network))
    write_csv(folder / "summary.csv", [*_COLUMNS, "epsilon"], lines)


def _lines(store: Store, folder: Path, classes: int) -> Iterator[list[Any]]:
    for label, predicted, objective, tightening, epsilon, attempt, _, *cells in store.sql.execute(
        """SELECT label, predicted, objective, tightening, epsilon, a.* FROM attempts AS a
        JOIN samples ON samples.id = a.sample JOIN sessions ON sessions.id = a.session
        JOIN radii ON radii.id = a.radius WHERE NOT a.pending ORDER BY a.id"""
    ):
        row, example = Row(*cells), store.example(attempt)
        skipped = row.status == "misclassified" and not row.seconds
        others = [index for index in range(classes) if index != label]
        on_target = skipped or bool(row.witness_target_verified)
        in_region = skipped or bool(row.witness_perturbation_verified)
        line: list[Any] = [
            row.sample,
            "" if skipped else f"run_results/{attempt}.npz",
            predicted,
            str(others if row.target == UNTARGETED else [row.target]),
            row.solve_time or 0.0,
            "OPTIMAL" if skipped else _solve_status(row, objective),
            row.status == "robust",
            0.0 if skipped else _number(row.objective_value),
            0.0 if skipped else _number(row.objective_bound),
            "NA" if skipped else tightening,
            row.seconds,
            objective,
            skipped or example is not None,
            on_target,
            in_region,
            on_target and in_region,
            _number(row.witness_margin),
        ]
        if not skipped and not (path := folder / line[1]).exists():
            with replacing(path) as file:
                np.savez(file, **dict(zip(_COLUMNS, line, strict=True)), **_values(example))
        yield [*line, epsilon]


def _solve_status(row: Row, objective: str) -> str:
    if row.status == "robust":
        return "INFEASIBLE"
    if row.optimal or (row.has_witness and objective == "feasibility"):
        return "OPTIMAL"
    return "TIME_LIMIT" if row.timed_out else "OTHER_ERROR"


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def _values(example: Example | None) -> dict[str, Any]:
    if example is None:
        return {}
    values = {
        "perturbed_input_value": example.perturbed_input,
        "perturbation_value": example.perturbation,
        "witness_output": example.output,
        "witness_blur_kernel": example.blur_kernel,
    }
    return {name: value for name, value in values.items() if value is not None}
