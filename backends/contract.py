"""What a solver backend provides, and what callers may conclude from it."""

import enum
import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.program import Program

POLL_SECONDS = 0.05  # how often a backend that waits for its solver looks at `Settings.cancel`


class Capability(enum.Enum):
    """What a backend offers beyond linear and mixed-integer programs."""

    DUALS = "duals"  # `Solution.duals` for a solved linear program
    QUADRATIC = "quadratic"  # `Program.quadratic`
    ANYTIME_BOUND = "anytime_bound"  # `Solution.bound` can be trusted when time has run out


class SolveStatus(enum.StrEnum):
    OPTIMAL = "optimal"  # within a gap of 1e-6 relative or 1e-9 absolute
    INFEASIBLE = "infeasible"  # proved, and never a stand-in for "unbounded" or "out of time"
    STOPPED = "stopped"  # `stop_at_value` or `stop_at_bound` was reached
    TIME_LIMIT = "time_limit"
    UNKNOWN = "unknown"  # anything else; `message` says what


@dataclass(frozen=True, eq=False)
class Settings:
    """A backend must keep `deadline`, `options` and `cancel`; the other fields are hints."""

    deadline: Deadline = field(default_factory=Deadline)
    options: Mapping[str, Any] = field(default_factory=dict)  # in the solver's own vocabulary
    start: Array | None = None  # a point that may be feasible
    stop_at_value: float | None = None  # any point at least this good will do
    stop_at_bound: float | None = None  # any proven bound at least this high will do
    # Once set, time has run out. Ctrl-C reaches the main thread alone, which passes it on so.
    cancel: threading.Event | None = None

    @property
    def cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.is_set()

    @property
    def out_of_time(self) -> bool:
        return self.cancelled or self.deadline.expired


@dataclass(frozen=True, eq=False)
class Solution:
    status: SolveStatus
    point: Array | None = None  # only a candidate until the caller has checked it
    bound: float = -math.inf  # on the minimum, offset included; valid under every status
    # One per row, positive where the lower side binds. With INFEASIBLE, a Farkas ray if known.
    duals: Array | None = None
    message: str = ""
    solver_time: float | None = None
    nodes: int | None = None
    simplex_iterations: int | None = None
    barrier_iterations: int | None = None


@runtime_checkable
class Backend(Protocol):
    """It may also have `check_options(options)`, which raises `InputError` for a bad option
    before any search, since most searches never call `solve`.
    """

    name: str
    capabilities: frozenset[Capability]

    def solve(self, program: Program, settings: Settings) -> Solution:
        """Minimise `program` without changing it, on one thread.

        `guarded.solve` passes only programs whose numbers are valid and below 1e15, whose bounds
        do not cross, and whose matrix has no duplicate entry and none of size 1e-9 or less.
        Programs that follow each other often hold the very same `matrix` object and differ only
        in cost and bounds: a backend may keep its model warm for them.
        """
        ...
