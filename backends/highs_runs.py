"""Long HiGHS runs that still keep the deadline and answer Ctrl-C.

HiGHS holds signals back until it returns, and reads its clock only now and then. So it runs on a
thread of its own, while the caller waits where a signal can reach it.
"""

import atexit
import math
import threading
from typing import Any

import numpy as np

from reluproof.backends.contract import POLL_SECONDS, Settings
from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline

_GRACE_SECONDS = 0.25  # to stop by itself before it is left behind
_THREAD_NAME = "reluproof-highs"


@atexit.register
def _let_runs_wind_down() -> None:
    """A callback into an interpreter that is shutting down would crash it."""
    deadline = Deadline.after(1)
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME:
            thread.join(deadline.remaining)


class SupervisedRun:
    """After `finish` returns False or raises, HiGHS is still winding down: drop the object."""

    def __init__(self, highs: Any, settings: Settings) -> None:
        self._highs, self._settings = highs, settings
        self._cancelled = False
        self._error: BaseException | None = None
        self.bound = -math.inf  # the last that a MIP reported
        self.point: Array | None = None  # and its last incumbent

    def finish(self) -> bool:
        highs, done = self._highs, threading.Event()
        highs.cbSimplexInterrupt.subscribe(self._on_iteration)
        highs.cbIpmInterrupt.subscribe(self._on_iteration)
        highs.cbMipInterrupt.subscribe(self._on_progress)
        highs.cbMipImprovingSolution.subscribe(self._on_incumbent)
        limit = Deadline(self._settings.deadline.at + _GRACE_SECONDS)
        try:
            threading.Thread(target=self._run, args=(done,), name=_THREAD_NAME, daemon=True).start()
            while not done.wait(POLL_SECONDS):
                if limit.expired or self._settings.cancelled:
                    return False
        finally:
            if not done.is_set():
                self._cancelled = True
                highs.setOptionValue("time_limit", 0.0)  # for the phases that have no callback
        if self._error is not None:
            raise self._error
        return True

    def _run(self, done: threading.Event) -> None:
        try:
            self._highs.run()
            self._highs.clearCallbacks()
        except Exception as error:
            self._error = error
        finally:
            done.set()

    def _on_iteration(self, event: Any) -> None:
        event.interrupt(self._cancelled)

    def _on_progress(self, event: Any) -> None:
        self.bound, enough = event.data_out.mip_dual_bound, self._settings.stop_at_bound
        event.interrupt(self._cancelled or (enough is not None and self.bound >= enough))

    def _on_incumbent(self, event: Any) -> None:
        self.point = np.array(event.data_out.mip_solution)
