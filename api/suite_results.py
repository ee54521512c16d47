"""The results of an instance list, and the files that they are kept in."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from reluproof.display import Readable, Rows
from reluproof.ir.deadline import Deadline
from reluproof.output import replacing, write_csv
from reluproof.plain import plain

if TYPE_CHECKING:
    from reluproof.ir.certificate import Certificate

VERDICTS = ("sat", "unsat", "unknown", "timeout", "error")


@dataclass(frozen=True)
class SuiteRow:
    onnx: str
    vnnlib: str
    verdict: str
    seconds: float
    line: int  # of the instance list
    proof: str | None = None
    reason: str | None = None
    file: str | None = None  # the saved counterexample or certificate
    counterexample: str | None = None  # the text of a VNN-COMP result file


@dataclass(frozen=True, repr=False)
class SuiteRun(Readable):
    rows: list[SuiteRow]  # in the order of the list
    seconds: float

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(row.verdict for row in self.rows)
        return {verdict: found[verdict] for verdict in VERDICTS}

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, without the counterexamples themselves."""
        rows = [{name: getattr(row, name) for name in _DETAILS} for row in self.rows]
        totals = {"instances": len(rows), **self.counts, "seconds": self.seconds}
        return plain(totals | {"rows": rows})

    def _summary(self) -> tuple[str, list[Rows]]:
        counts = [(verdict, str(count)) for verdict, count in self.counts.items()]
        return f"{len(self.rows)} instance(s) in {self.seconds:.1f} s", [counts]


_DETAILS = [field.name for field in fields(SuiteRow) if field.name != "counterexample"]


class Outcome(NamedTuple):
    row: SuiteRow
    certificate: Certificate | None = None
    question: dict[str, Any] | None = None


class Results:
    """The finished rows, saved as they come so that an interrupted run keeps them."""

    def __init__(self, out: Path | None) -> None:
        self._out = out
        self._rows: list[SuiteRow] = []
        self._next_write = Deadline.after(1)
        if out:
            results_folder(out).mkdir(exist_ok=True)

    @property
    def rows(self) -> list[SuiteRow]:
        return sorted(self._rows, key=lambda row: row.line)

    def add(self, outcome: Outcome) -> SuiteRow:
        row = outcome.row
        if self._out:
            row = replace(row, file=_save_evidence(self._out, outcome))
        self._rows.append(row)
        if self._next_write.expired:
            self.write()
        return row

    def write(self) -> None:
        if self._out and self._rows:
            rows = [astuple(row)[: len(_DETAILS)] for row in self.rows]
            write_csv(self._out, _DETAILS[:4], (row[:4] for row in rows))
            write_csv(results_folder(self._out) / "details.csv", _DETAILS, rows)
            self._next_write = Deadline.after(1)


def results_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}_files")


def _save_evidence(out: Path, outcome: Outcome) -> str | None:
    """Save a line's counterexample or certificate, and return its path from beside `out`."""
    stems = (_stem(name) for name in (outcome.row.onnx, outcome.row.vnnlib))
    name = "-".join([f"{outcome.row.line:04}", *stems])
    counterexample = results_folder(out) / "counterexamples" / f"{name}.txt"
    certificate = results_folder(out) / "certificates" / f"{name}.cert"
    if outcome.row.counterexample:
        counterexample.parent.mkdir(exist_ok=True)
        with replacing(counterexample) as file:
            file.write(outcome.row.counterexample.encode())
        return counterexample.relative_to(out.parent).as_posix()
    if outcome.certificate:
        from reluproof.certificates import save_certificate

        certificate.parent.mkdir(exist_ok=True)
        save_certificate(outcome.certificate, certificate, outcome.question or {})
        return certificate.relative_to(out.parent).as_posix()
    return None


def _stem(name: str) -> str:
    last = re.split(r"[/\\]", name)[-1].removesuffix(".gz")
    return re.sub(r"[^A-Za-z0-9_.-]", "_", Path(last).stem)[:80]
