"""Starting and ending child processes, which talk through their standard input and output.

A child never imports the user's script, which therefore needs no `__main__` guard. It leads its
own session, so Ctrl-C reaches the parent alone, and one signal ends it with any solver it started.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from reluproof.cores import ONE_BLAS_THREAD

Main = Callable[[], None]  # defined at the top level of a module


class _Fork:
    """A copy of this process that runs `main`, with the part of Popen's interface in use here."""

    def __init__(self, main: Main) -> None:
        (child_input, writing), (reading, child_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(writing, "wb"), os.fdopen(reading, "rb")
        self._code: int | None = None
        self.pid = os.fork()
        if not self.pid:
            try:
                os.setsid()
                for fork in (self, *_forks):  # only the parent may keep a child's input open
                    fork.stdin.close()
                    fork.stdout.close()
                os.dup2(child_input, 0)
                os.dup2(child_output, 1)
                main()
            finally:
                os._exit(1)
        os.close(child_input)
        os.close(child_output)

    def poll(self) -> int | None:
        return self.wait(os.WNOHANG)

    def wait(self, options: int = 0) -> int | None:
        if self._code is None:
            with suppress(ChildProcessError):  # another thread has just waited for it
                ended, status = os.waitpid(self.pid, options)
                if ended:
                    self._code = os.waitstatus_to_exitcode(status)
        return self._code


Process = subprocess.Popen[bytes] | _Fork
_forks: list[_Fork] = []


@contextmanager
def forked_ahead(main: Main, count: int) -> Iterator[None]:
    """Have copies of this process ready for `start`, which spares them all its imports.

    Forking is safe only on Linux and with a single thread; otherwise this does nothing.
    """
    try:
        if sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1:
            for _ in range(count):
                _forks.append(_Fork(main))
        yield
    finally:
        while _forks:
            end(_forks.pop())


def start(main: Main) -> Process:
    with suppress(IndexError):
        return _forks.pop()
    program = (
        "import sys; sys.path[:] = sys.argv[1:];"
        f"from {main.__module__} import {main.__name__} as main; main()"
    )
    return subprocess.Popen(
        [sys.executable, "-c", program, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_BLAS_THREAD,
        start_new_session=True,
    )


def kill_with_children(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def end(process: Process) -> None:
    kill_with_children(process.pid)
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(BrokenPipeError):
            pipe.close()
    process.wait()
