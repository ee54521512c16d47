"""A point in time that every long loop checks."""

import math
import time
from dataclasses import dataclass


class OutOfTime(Exception):
    """Raised by `Deadline.check`, where no partial result is worth keeping."""


@dataclass(frozen=True)
class Deadline:
    at: float = math.inf  # on the clock of time.monotonic

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls() if seconds is None else cls(time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return max(self.at - time.monotonic(), 0.0)

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.at

    def within(self, seconds: float | None) -> "Deadline":
        """The earlier of this deadline and `seconds` from now."""
        return Deadline(min(self.at, Deadline.after(seconds).at))

    def check(self) -> None:
        if self.expired:
            raise OutOfTime
