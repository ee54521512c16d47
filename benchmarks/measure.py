"""The wall time, CPU time and peak memory of a command.

Linux counts a parent's memory in its child's peak, so the command is started by this file, run as
a small process of its own.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


@dataclass(frozen=True)
class Usage:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    megabytes: float = 0.0  # of the largest process

    def __add__(self, other):
        """Of one command after the other."""
        return Usage(
            self.seconds + other.seconds,
            self.cpu_seconds + other.cpu_seconds,
            max(self.megabytes, other.megabytes),
        )


def measure(command, kill_after=0.0):
    """Return the finished process and its usage. With `kill_after` 0 it is never killed."""
    # Users have cached bytecode, without which start-up takes several times as long.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.NamedTemporaryFile() as report:
        launcher = [sys.executable, "-S", __file__, report.name, kill_after, *command]
        process = subprocess.run(
            list(map(str, launcher)), capture_output=True, text=True, env=environment
        )
        if not (figures := report.read()):
            sys.exit(f"cannot start {command[0]}: {process.stderr.splitlines()[-1]}")
    return process, Usage(*json.loads(figures))


def reluproof(*arguments, exit_codes=(0,)):
    """Return the standard output and the usage of the `reluproof` command."""
    process, usage = measure([sys.executable, "-m", "reluproof", *arguments])
    if process.returncode not in exit_codes:
        line = " ".join(map(str, arguments))[:300]
        raise ChildProcessError(f"reluproof {line}: exit {process.returncode}\n{process.stderr}")
    return process.stdout, usage


def _launch(report, kill_after, *command):
    def kill(*_):
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    started = time.perf_counter()
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, kill)
    signal.setitimer(signal.ITIMER_REAL, float(kill_after))
    _, status, used = os.wait4(child.pid, 0)
    seconds, cpu_seconds = time.perf_counter() - started, used.ru_utime + used.ru_stime
    with open(report, "w") as file:
        json.dump([seconds, cpu_seconds, used.ru_maxrss / _UNITS_PER_MEGABYTE], file)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_launch(*sys.argv[1:]))
