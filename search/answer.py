"""What a search returns."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reluproof.ir.arrays import Array
from reluproof.ir.stats import Stats

if TYPE_CHECKING:
    from reluproof.ir.certificate import Certificate
    from reluproof.ir.program import Program
    from reluproof.verify.witness import Witness

# Takes a flat network input and the flat region parameters that produce it. The search believes
# nothing but `Witness.holds`, and prefers a witness whose `replayed` is not False.
Judge = Callable[[Array, Array], "Witness"]


class Status(enum.StrEnum):
    ADVERSARIAL = "adversarial"
    ROBUST = "robust"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Answer:
    status: Status
    decided_by: str | None = None  # the stage of the cascade
    proof: str | None = None  # "bounds" or "solver": behind `robust`, or behind `objective_bound`
    reason: str | None = None  # why it is unknown or not optimal, or that the region is empty
    timed_out: bool = False
    witness: Witness | None = None
    strict_witness: Witness | None = None  # one that replays, where the optimum is only a tie
    candidate: Witness | None = None  # a point that failed its check
    optimal: bool = False
    objective_value: float | None = None
    objective_bound: float | None = None  # below the least distance, or above the worst margin
    certificate: Certificate | None = None  # not yet re-checked
    program: Program | None = None  # the last MIP of the main solve
    stats: Stats = field(default_factory=Stats)
