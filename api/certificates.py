"""Saving certificates, and checking saved ones."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from reluproof.arguments import require_network
from reluproof.claims import claim_in_words
from reluproof.cores import one_core
from reluproof.display import Readable, Rows
from reluproof.frontends.certificate import read_certificate, write_certificate
from reluproof.frontends.limits import FilePath
from reluproof.frontends.vnnlib.batch import whole_batch
from reluproof.ir.certificate import Certificate
from reluproof.ir.network import Network
from reluproof.ir.query import Query
from reluproof.output import replacing
from reluproof.plain import plain
from reluproof.search.answer import Answer, Status
from reluproof.verify.certificate import fault_in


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
    require_network(net)
    certificate, note = read_certificate(path)
    if certificate.network != net.digest:
        net = whole_batch(net)  # what a VNN-LIB query on a model with a fixed batch is about
    with one_core():
        fault = fault_in(certificate, net)
    if certificate.network != net.digest:
        fault = f"{fault}; pass the same model, mean and std as when it was made"
    claim, seconds = claim_in_words(certificate), time.perf_counter() - started
    return CheckResult(
        fault is None, fault, claim, certificate.query, certificate.arithmetic, note, seconds
    )


def certified(answer: Answer, network: Network, path: Path, description: dict[str, Any]) -> Answer:
    """Save the answer's certificate, and keep its proof only if the saved file checks."""
    assert answer.certificate is not None
    save_certificate(answer.certificate, path, description)
    check = check_certificate(path, network)
    if check.valid:
        return replace(answer, proof="certificate")
    return replace(
        answer,
        status=Status.ADVERSARIAL if answer.witness else Status.UNKNOWN,
        reason=f"the certificate in {path} failed its check: {check.reason}",
        proof=None,
        optimal=False,
        objective_bound=None,
        certificate=None,
    )
