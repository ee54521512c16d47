"""The answer to a VNN-LIB query."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

from reluproof.display import Readable, Rows
from reluproof.frontends.vnnlib.assignments import Assignment
from reluproof.plain import plain
from reluproof.search.answer import Status
from reluproof.verify.witness import Witness

_MEANINGS = {
    "sat": "a counterexample exists",
    "unsat": "no counterexample exists",
    "unknown": "neither was established",
    "timed-out": "neither was established in time",
}


@dataclass(frozen=True, eq=False, repr=False)
class QueryResult(Readable):
    verdict: str  # "sat", "unsat", "unknown" or "timed-out"
    proof: str | None  # behind `unsat`: "bounds", "solver" or "certificate"
    reason: str | None
    decided_by: str | None
    assignment: Assignment | None  # after `sat`; the outputs are those of the replay
    witness: Witness | None  # after `sat`; flat, with the logits as its output
    candidate: Witness | None  # a point that failed its check, or only its replay
    question: dict[str, Any]
    certificate: Path | None  # where one was saved
    seconds: float

    @property
    def status(self) -> Status:
        return {"sat": Status.ADVERSARIAL, "unsat": Status.ROBUST}.get(self.verdict, Status.UNKNOWN)

    @property
    def competition_verdict(self) -> str:
        """The verdict as VNN-COMP spells it."""
        return "timeout" if self.verdict == "timed-out" else self.verdict

    def result_file_text(self) -> str:
        """The content of a VNN-COMP result file."""
        return "".join(f"{part}\n" for part in (self.competition_verdict, self.assignment) if part)

    def __bool__(self) -> NoReturn:
        raise TypeError("a result is not true or false; compare result.verdict")

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data."""
        data = {field.name: getattr(self, field.name) for field in fields(self)}
        data["assignment"] = self.assignment and self.assignment.values
        for name in ("witness", "candidate"):
            data[name] = data[name] and vars(data[name])
        return plain(data | {"status": self.status.value})

    def _summary(self) -> tuple[str, list[Rows]]:
        stage = f", decided by {self.decided_by}" if self.decided_by else ""
        answer = {
            "proof": self.proof,
            "certificate": self.certificate,
            "reason": self.reason,
            "time": f"{self.seconds:.2f} s{stage}",
        }
        lines = [(title, str(text)) for title, text in answer.items() if text]
        return f"{self.verdict}: {_MEANINGS[self.verdict]}", [lines, _restated(self.question)]


def _restated(question: dict[str, Any]) -> Rows:
    network = question["network"] or "unnamed"
    if question["dropped_head"]:
        network += f"; its final {question['dropped_head']} is part of the property"
    steps = [f"{key} {value}" for key, value in question["preprocessing"].items() if value]
    sizes = f"{question['cases']} case(s) in {question['boxes']} box(es) of inputs"
    return [
        ("query", f"{question['query']} (VNN-LIB {question['vnnlib_version']}): {sizes}"),
        ("network", network),
        ("preprocessing", "; ".join(steps) or "none"),
        ("arithmetic", question["arithmetic"]),
    ]
