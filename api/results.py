"""The answer about one input, with the question that it answers."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from reluproof.display import Readable, Rows
from reluproof.ir.arrays import Array
from reluproof.ir.program import Program
from reluproof.ir.stats import Stats
from reluproof.perturbations import Perturbation
from reluproof.plain import plain
from reluproof.restate import question_lines
from reluproof.search.answer import Status
from reluproof.verify.witness import Witness

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROOFS = {
    "bounds": "our own bounds, rounding included",
    "solver": "rests on the word of a MIP solver, or of a pass of your own",
    "certificate": "saved and re-checked",
}
_NOT_JSON = ("input", "perturbation_family", "model")
_FLAGS = (
    "witness_available",
    "witness_target_verified",
    "witness_perturbation_verified",
    "witness_verified",
)


def _of_point(name: str, absent: Any = None) -> Any:
    """A field of the witness, or of the candidate if there is only that."""
    return property(lambda result: getattr(result.witness or result.candidate, name, absent))


@dataclass(frozen=True, eq=False, repr=False)
class Result(Readable):
    status: Status
    optimal: bool
    proof: str | None  # behind `robust` or `objective_bound`: "bounds", "solver" or "certificate"
    reason: str | None
    decided_by: str | None
    objective: str
    objective_value: float | None
    objective_bound: float | None
    predicted_index: int
    predicted_label: Any
    target_indexes: list[int]
    already_in_target: bool  # the unperturbed input is itself predicted as a target
    witness: Witness | None
    witness_label: Any  # the target class that leads on the witness
    candidate: Witness | None  # a point that failed its check
    question: dict[str, Any]
    certificate: Path | None  # where one was saved
    total_time: float
    tightening_approach: str | None  # None if the search was skipped
    solve_status: str | None  # these three are None if no MIP was needed
    primal_status: str | None
    solve_time: float | None
    stats: Stats | None
    input: Array  # shaped like x, in the units of the witness
    perturbation_family: Perturbation
    model: Program | None

    # The names of MIPVerify.jl.
    perturbed_input_value = _of_point("perturbed_input")
    witness_output = _of_point("output")
    witness_margin = _of_point("margin")
    witness_distance = _of_point("distance")
    witness_blur_kernel = _of_point("blur_kernel")
    witness_target_verified = _of_point("target_verified", False)
    witness_perturbation_verified = _of_point("perturbation_verified", False)
    witness_verified = _of_point("verified", False)

    @property
    def witness_available(self) -> bool:
        return self.perturbed_input_value is not None

    @property
    def perturbation_value(self) -> Array | None:
        return self.perturbed_input_value - self.input if self.witness_available else None

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a result is adversarial, robust or unknown, not true or false; compare result.status"
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data. An infinite number is the string "inf" or "-inf"."""
        names = [field.name for field in fields(self) if field.name not in _NOT_JSON]
        data = {name: getattr(self, name) for name in (*names, *_FLAGS)}
        data["stats"] = self.stats and self.stats.to_dict()
        for name in ("witness", "candidate"):
            data[name] = data[name] and vars(data[name])
        return plain(data)

    def plot(self) -> Figure:
        """The input image, the witness and their difference, side by side."""
        from reluproof.plots import plot_witness

        return plot_witness(self)

    def _summary(self) -> tuple[str, list[Rows]]:
        headline = self.status.upper()
        if self.already_in_target:
            headline += f" (the unperturbed input is ALREADY in the target: {self.predicted_label})"
        lines = [("prediction", str(self.predicted_label))]
        if self.witness:
            lines.append(("witness", f"reaches class {self.witness_label}"))
            lines += _witness_lines(self.witness)
        if self.candidate:
            part = "region" if self.candidate.target_verified else "target"
            exact = "exact " if self.candidate.verified else f"{part} "
            lines.append(("candidate", f"a point was found, but failed the {exact}check"))
        if self.objective != "feasibility" and self.status is not Status.ROBUST:
            lines.append(("optimal", self._optimality()))
        if self.proof:
            lines.append(("proof", f"{self.proof}: {_PROOFS[self.proof]}"))
        if self.certificate:
            lines.append(("certificate", str(self.certificate)))
        if self.reason:
            lines.append(("reason", self.reason))
        stage = f", decided by {self.decided_by}" if self.decided_by else ""
        lines.append(("time", f"{self.total_time:.2f} s{stage}"))
        return headline, [lines, question_lines(self.question)]

    def _optimality(self) -> str:
        if self.optimal or self.objective_bound is None:
            return "yes" if self.optimal else "no"
        side = "distance is below" if self.objective == "closest" else "margin is above"
        return f"no; no example's {side} {self.objective_bound:.7g}"


def _witness_lines(witness: Witness) -> list[tuple[str, str]]:
    lines = [("distance", f"{witness.distance:.7g}"), ("margin", f"{witness.margin:.7g}")]
    if witness.replayed:
        lines.append(("replay", "the model, in its own precision, predicts a target"))
    elif witness.replayed is not None:
        other = "" if witness.strict_input is None else "; witness.strict_input is farther but does"
        lines.append(("replay", f"the model, in its own precision, shows no strict win{other}"))
    return lines
