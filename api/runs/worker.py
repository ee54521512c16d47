"""One worker process, which can be killed and replaced without disturbing any other.

Process pools give up all their work when one member dies, cannot stop a member that hangs, and
may not start inside a Dask worker. A plain child process has none of these limits.
"""

import gc
import logging
import math
import os
import pickle
import queue
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from reluproof.cores import reuse_freed_memory
from reluproof.ir.errors import InputError
from reluproof.runs import processes


@dataclass(frozen=True, eq=False)
class Task:
    """The call `function(shared, argument)`, where `shared` is what the executor was given."""

    function: Callable[[Any, Any], Any]  # defined at the top level of a module
    argument: Any
    kill_after: float = math.inf  # seconds from its start, after which it counts as hung


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a task that raised, crashed, hung or ran out of memory."""

    reason: str
    hung: bool = False


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """The call's result or Failure. Bad input is no failure of one task: it is returned as is."""
    try:
        return function(*arguments)
    except InputError as error:
        return error
    except MemoryError:
        return Failure("the worker ran out of memory; try fewer jobs")
    except Exception as error:
        logging.getLogger("reluproof").debug("a task failed", exc_info=True)
        return Failure(f"the worker failed with {type(error).__name__}: {error}")


def _send(stream: Any, message: Any) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


class Worker:
    """Runs one task at a time in a process that starts when needed. `shared` is a pickle."""

    def __init__(self, shared: bytes) -> None:
        self._shared = shared
        self._process: Any = None
        self._closed = False
        self._lock = threading.Lock()  # `close` comes from another thread than `run`

    def run(self, task: Task) -> Any:
        if self._process is not None and self._process.poll() is not None:
            self._discard()  # it died while idle, which is not this task's fault
        if self._process is None:
            with self._lock:
                if self._closed:
                    return Failure("the run was stopped")
                self._process = processes.start(serve)
            if (problem := self._exchange(self._shared, math.inf)) is not None:
                self._discard()
                return problem
        return self._exchange((task.function, task.argument), task.kill_after)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._discard()

    def _exchange(self, message: Any, patience: float) -> Any:
        process, hung = self._process, threading.Event()

        def give_up() -> None:
            hung.set()
            processes.kill_with_children(process.pid)

        timer = threading.Timer(min(patience, threading.TIMEOUT_MAX), give_up)
        timer.daemon = True
        timer.start()
        try:
            _send(process.stdin, message)
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._discard()
            if hung.is_set():
                return Failure(f"the worker hung and was stopped after {patience:.3g} s", True)
            return Failure(_describe_exit(process.wait()))
        finally:
            timer.cancel()

    def _discard(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process is not None:
            processes.end(process)


def _describe_exit(code: int | None) -> str:
    if code is None or code == -9:
        return "the worker was killed, perhaps for running out of memory; try fewer jobs"
    return f"the worker crashed ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})"


def serve() -> None:
    """The worker's side: load the shared value, then answer tasks until the parent is gone."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a solver prints stays out of the replies
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    reuse_freed_memory()
    shared = attempt(_load_shared, inbox.get())
    gc.freeze()
    _send(replies, shared if isinstance(shared, Failure | InputError) else None)
    while True:
        function, argument = inbox.get()
        _send(replies, attempt(function, shared, argument))


def _load_shared(payload: bytes) -> Any:
    """What one worker cannot load none can, so this ends the run instead of failing each task."""
    try:
        return pickle.loads(payload)
    except MemoryError:
        raise
    except Exception as error:  # loading imports and runs the user's own code
        raise InputError(
            f"a worker cannot load your backend, pass or perturbation ({type(error).__name__}: "
            f"{error}); define it in the script itself, or in a module that workers can import"
        ) from None


def _listen(requests: BinaryIO, inbox: queue.SimpleQueue[Any]) -> None:
    # The pipe closes however the parent ends, SIGKILL included; a busy worker must end with it.
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        processes.kill_with_children(os.getpid())
