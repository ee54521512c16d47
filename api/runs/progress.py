"""Live progress on standard error: a bar for people, and now and then a line for logs."""

import math
import sys
import time
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

from reluproof.runs.schedule import Schedule
from reluproof.runs.tally import Tally, percent_range

_BAR_SECONDS, _LINE_SECONDS = 0.2, 10.0


class Progress(AbstractContextManager["Progress"]):
    def __init__(self, tally: Tally, schedule: Schedule, shown: bool) -> None:
        self._tally, self._schedule = tally, schedule
        self._live: Any = None
        self._due = time.monotonic() + _LINE_SECONDS if shown else math.inf
        if shown and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
            self._live.start()
            self._due = -math.inf

    def update(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (_BAR_SECONDS if self._live else _LINE_SECONDS)
        schedule = self._schedule
        state = f"{schedule.finished}/{schedule.total} done, {_time_left(schedule.seconds_left)}"
        if self._live is None:
            print(f"{state}; {'; '.join(self._lines())}", file=sys.stderr, flush=True)
            return
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        bar = Table.grid(padding=(0, 1))
        bar.add_row(ProgressBar(schedule.total, schedule.finished, width=30), state)
        self._live.update(Group(bar, *map(Text, self._lines())), refresh=True)

    def _lines(self) -> list[str]:
        lines, radii = [], self._tally.radii
        for position, epsilon in enumerate(radii):
            counts = self._tally.counts(position)
            lines.append(
                (f"radius {epsilon:g}: " if len(radii) > 1 else "")
                + f"robust accuracy {percent_range(*counts.robust_accuracy)} "
                + f"({counts.robust} robust, {counts.adversarial} adversarial, "
                + f"{counts.misclassified} misclassified, {counts.unknown} open)"
            )
        return lines

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()


def _time_left(seconds: float) -> str:
    if seconds > timedelta(days=365).total_seconds():
        return "time left unknown"
    return f"about {timedelta(seconds=math.ceil(seconds))} left"
