"""What a run asks about each sample, and what it finds."""

from typing import Any, NamedTuple

from reluproof.ir.arrays import Array

UNTARGETED = -1  # in place of a class index: any class but the label
STATUSES = ("robust", "unknown", "adversarial", "misclassified")


class Job(NamedTuple):
    """One sample and one target, at the radii that are still open."""

    sample: int
    label: int
    target: int
    spent: dict[int, float]  # seconds so far, by the position of each open radius
    misclassified: bool = False
    last_limit: float = 0.0  # the time limit of its latest attempt
    has_failed: bool = False  # it already took a worker down, on its own


class Row(NamedTuple):
    """One attempt at one sample, target and radius. Radii are positions, smallest first."""

    sample: int
    target: int
    radius: int
    status: str
    seconds: float = 0.0
    optimal: bool = False
    distance: float | None = None
    distance_lower: float | None = None
    proof: str | None = None
    reason: str | None = None
    decided_by: str | None = None
    implied_by: int | None = None  # the radius whose answer settled this one
    objective_value: float | None = None
    objective_bound: float | None = None
    solve_status: str | None = None
    solve_time: float | None = None
    timed_out: bool = False
    certified: bool = False
    stats: str | None = None  # JSON
    pending: bool = False  # it has not had its full time, so resuming continues it
    # About the witness, or else the candidate that failed its check.
    witness_margin: float | None = None
    witness_target_verified: bool | None = None
    witness_perturbation_verified: bool | None = None
    witness_replayed: bool | None = None
    has_witness: bool = False


class Example(NamedTuple):
    """A witness or candidate with the sample that it came from."""

    original: Array
    perturbed_input: Array
    output: Array
    strict_input: Array | None = None  # changes the label where `perturbed_input` only ties
    blur_kernel: Array | None = None

    @property
    def perturbation(self) -> Array:
        return self.perturbed_input - self.original


class Finding(NamedTuple):
    row: Row
    example: Example | None = None
    certificate: Any = None
