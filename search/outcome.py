"""How the search of one problem ended."""

import enum
import math
from dataclasses import dataclass

from reluproof.ir.certificate import Proof


class Verdict(enum.Enum):
    FOUND = enum.auto()  # the collector took a point
    REFUTED = enum.auto()
    OPEN = enum.auto()


@dataclass(frozen=True, eq=False)
class Outcome:
    verdict: Verdict
    stage: str | None = None
    reason: str | None = None
    timed_out: bool = False
    solver_word: bool = False  # behind the refutation, or behind `bound`
    proof: Proof = ()
    bound: float = -math.inf  # on the cost of every point of the problem


TIMED_OUT = Outcome(Verdict.OPEN, reason="the time limit ran out; raise it", timed_out=True)
