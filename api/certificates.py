"""Saving certificates, and checking saved ones."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from reluproof.cores import one_core
from reluproof.display import Readable, Rows
from reluproof.frontends.certificate import read_certificate, write_certificate
from reluproof.frontends.limits import FilePath
from reluproof.frontends.vnnlib.batch import whole_batch
from reluproof.ir.certificate import Certificate
from reluproof.ir.network import Network
from reluproof.ir.query import Constraints, Query, Region
from reluproof.output import replacing
from reluproof.plain import plain
from reluproof.verify.certificate import fault_in

_SHOWN = 6  # boxes, cases, rows or terms of a claim in words


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult(Readable):
    valid: bool
    reason: str | None  # why it is not valid
    claim: str  # in words, drawn from the very numbers that were checked
    query: Query  # the claim in full: no case of it has a point
    arithmetic: str
    note: Any  # the question as the writer of the file described it; not checked
    seconds: float

    def __bool__(self) -> NoReturn:
        raise TypeError("a check is not true or false; read .valid")

    def to_dict(self) -> dict[str, Any]:
        boxes = [
            {"lower": box.lower, "upper": box.upper, "cases": [vars(rows) for rows in cases]}
            for box, cases in self.query.by_region().items()
        ]
        return plain(vars(self) | {"query": boxes})

    def _summary(self) -> tuple[str, list[Rows]]:
        headline = "valid" if self.valid else f"invalid: {self.reason}"
        return headline, [[(line,) for line in self.claim.splitlines()]]


def save_certificate(certificate: Certificate, path: Path, description: dict[str, Any]) -> None:
    with replacing(path) as file:
        write_certificate(certificate, file, description)


def check_certificate(path: FilePath, net: Network) -> CheckResult:
    """Re-check a saved proof against a network, loaded with the same `mean` and `std`."""
    started = time.perf_counter()
    certificate, note = read_certificate(path)
    if certificate.network != net.digest:
        net = whole_batch(net)  # what a VNN-LIB query on a model with a fixed batch is about
    with one_core():
        fault = fault_in(certificate, net)
    if certificate.network != net.digest:
        fault = f"{fault}; pass the same model, mean and std as when it was made"
    claim, seconds = _claim(certificate), time.perf_counter() - started
    return CheckResult(
        fault is None, fault, claim, certificate.query, certificate.arithmetic, note, seconds
    )


def _claim(certificate: Certificate) -> str:
    rounding = "" if certificate.arithmetic == "real" else f" or in {certificate.arithmetic}"
    lines = [f"claim: the network {certificate.network[:16]!r}, in real arithmetic{rounding}, has"]
    groups = list(certificate.query.by_region().items())
    for box, cases in groups[:_SHOWN]:
        lines.append(f"no input x with {_box(box)} whose output y has")
        lines += [
            f"  {'or ' if i else ''}{_case(rows)}" for i, rows in enumerate(cases[: 2 * _SHOWN])
        ]
        lines += [f"  or any of {len(cases) - 2 * _SHOWN} more cases"] * (len(cases) > 2 * _SHOWN)
    lines += [f"and likewise in {len(groups) - _SHOWN} more boxes"] * (len(groups) > _SHOWN)
    return "\n".join(lines if groups else [*lines, "no input in an empty region"])


@np.errstate(all="ignore")
def _box(box: Region) -> str:
    lower, upper = box.lower.ravel() * 1.0, box.upper.ravel() * 1.0
    if len(lower) <= _SHOWN or len(lower) != len(upper):
        ends = enumerate(zip(lower[:_SHOWN], upper, strict=False))
        return ", ".join(f"{low:.9g} <= x{i} <= {high:.9g}" for i, (low, high) in ends)
    radius = (upper - lower) / 2
    return (
        f"all {len(lower)} values in the stored box (in [{lower.min():.7g}, {upper.max():.7g}], "
        f"half-widths {radius.min():.7g} to {radius.max():.7g})"
    )


def _case(rows: Constraints) -> str:
    def row(index: int, limit: float) -> str:
        terms = [
            f"{'-' if weight < 0 else '+'} {f'{abs(weight):.9g} ' * (abs(weight) != 1)}{name}{at}"
            for name, matrix in (("y", rows.on_output), ("x", rows.on_input))
            if matrix is not None and matrix.ndim == 2 and index < len(matrix)
            for at in np.flatnonzero(matrix[index])[: _SHOWN + 1]
            for weight in [float(matrix[index, at])]
        ]
        left = " ".join(terms[:_SHOWN]).removeprefix("+ ") + " ..." * (len(terms) > _SHOWN)
        return f"{left or 0} <= {limit + 0.0:.9g}"

    shown = [row(index, limit) for index, limit in enumerate(rows.limit.ravel()[: 2 * _SHOWN])]
    return " and ".join(shown + ["..."] * (len(rows) > 2 * _SHOWN)) or "any value"
