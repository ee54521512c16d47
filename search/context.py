"""What every step of one search shares."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from reluproof.ir.deadline import Deadline
from reluproof.ir.network import Network
from reluproof.ir.program import Program
from reluproof.ir.stats import Stats
from reluproof.search.options import Options


@dataclass(eq=False)
class Context:
    options: Options
    deadline: Deadline
    stats: Stats
    as_stored: Network  # the model before fusion, for exact arithmetic
    map: Callable[..., Iterable[Any]] = map  # spreads calls over `options.jobs` threads
    program: Program | None = None  # the last MIP of the main solve
