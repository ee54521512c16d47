"""How a query is to be searched, and what for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from reluproof.backends.contract import Backend
from reluproof.ir.errors import InputError
from reluproof.ir.query import Distance

if TYPE_CHECKING:
    from reluproof.passes.analysis import Pass

STRATEGIES = ("auto", "mip")
TIGHTENING_ALGORITHMS = (
    "auto",
    "interval_arithmetic",
    "linear",
    "slopes",
    "quadratic",
    "lp",
    "mip",
)
ARITHMETICS = ("real", "float16", "float32", "float64")


@dataclass(frozen=True, eq=False)
class Options:
    strategy: str = "auto"
    attack: bool = True
    tightening_algorithm: str = "auto"
    # Solver options for each tightening solve; "time_limit" (20 s) works with every backend.
    tightening_options: Mapping[str, Any] = field(default_factory=dict)
    backend: str | Backend = "highs"
    solver_options: Mapping[str, Any] = field(default_factory=dict)
    arithmetic: str = "real"  # or the float type whose rounding `robust` must also cover
    certify: bool = False  # use only steps that yield a certificate, and return it
    passes: tuple[Pass, ...] = ()  # a user's own tightening passes
    jobs: int = 1  # cores for one query

    def __post_init__(self) -> None:
        for name, allowed in (
            ("strategy", STRATEGIES),
            ("tightening_algorithm", TIGHTENING_ALGORITHMS),
            ("arithmetic", ARITHMETICS),
        ):
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"{name} is {value!r}; choose one of {', '.join(allowed)}")


@dataclass(frozen=True)
class Feasibility:
    """Any point of the query."""


@dataclass(frozen=True)
class Closest:
    """The point of the query whose network input is nearest."""

    distance: Distance


@dataclass(frozen=True)
class Worst:
    """The point with the largest `offset` plus room left in the tightest row of its best case.

    Unless `required`, that room may be negative: the whole region competes.
    """

    offset: float = 0.0
    required: bool = True


Objective = Feasibility | Closest | Worst
