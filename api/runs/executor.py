"""One way to run tasks on local worker processes or on a Dask cluster.

    with open_executor(shared, jobs=2) as executor:
        for task, result in executor.run(Task(function, item, kill_after=70) for item in items):
            ...  # `result` is a Failure if that task raised, crashed, hung or ran out of memory

A task that raises InputError ends the whole run with it. Each worker uses one core, and gets its
own copy of `shared` once; a task may keep caches on that copy.
"""

import pickle
import queue
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

from reluproof.cores import job_count, one_core
from reluproof.ir.errors import InputError
from reluproof.runs.worker import Failure, Task, Worker, attempt

__all__ = ["Executor", "Failure", "Task", "open_executor"]


class Executor(AbstractContextManager["Executor"], ABC):
    """Leaving the `with` block abandons the running tasks at once and ends every process."""

    def __init__(self) -> None:
        self._running: dict[Any, Task] = {}  # by future
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    @property
    @abstractmethod
    def workers(self) -> int: ...

    @abstractmethod
    def _start(self, task: Task) -> Any:
        """The task's future."""

    def _result(self, future: Any) -> Any:
        return future.result()

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def idle(self) -> bool:
        """Whether a task submitted now would start at once."""
        return len(self._running) < self.workers

    @property
    def room(self) -> int:
        """How many tasks to submit now, so that each worker finds its next one waiting."""
        return max(2 * self.workers - len(self._running), 0)

    def submit(self, task: Task) -> None:
        future = self._start(task)
        self._running[future] = task
        future.add_done_callback(self._finished.put)

    def collect(self, timeout: float) -> tuple[Task, Any] | None:
        """The next finished task and its result, or None after `timeout` seconds."""
        try:
            future = self._finished.get(timeout=timeout)
        except queue.Empty:
            return None
        task, result = self._running.pop(future), self._result(future)
        if isinstance(result, InputError):
            raise result
        return task, result

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        """Each task with its result, in the order that they finish."""
        waiting = iter(tasks)
        while True:
            for task in islice(waiting, self.room):
                self.submit(task)
            if not self.busy:
                return
            if finished := self.collect(timeout=0.5):
                yield finished


class LocalExecutor(Executor):
    """A thread for each worker process, which only passes messages."""

    def __init__(self, shared: bytes, jobs: int) -> None:
        super().__init__()
        self._workers = [Worker(shared) for _ in range(jobs)]
        self._idle = list(self._workers)  # a stack: no process starts while a warm one is idle
        self._threads = ThreadPoolExecutor(jobs)

    @property
    def workers(self) -> int:
        return len(self._workers)

    def _start(self, task: Task) -> Any:
        return self._threads.submit(self._run, task)

    def _run(self, task: Task) -> Any:
        worker = self._idle.pop()
        try:
            return worker.run(task)
        finally:
            self._idle.append(worker)

    def __exit__(self, *error: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()


class InlineExecutor(Executor):
    """For a shared value that cannot leave this process. A crash or hang is not contained."""

    def __init__(self, shared: Any) -> None:
        super().__init__()
        self._shared = shared

    @property
    def workers(self) -> int:
        return 1

    def _start(self, task: Task) -> Any:
        future: Future[Any] = Future()
        with one_core():
            future.set_result(attempt(task.function, self._shared, task.argument))
        return future

    def __exit__(self, *error: object) -> None:
        pass


def open_executor(shared: Any, jobs: int | None = None, client: Any = None) -> Executor:
    """`client` is a Dask client or a scheduler's address. Without one, `jobs` local processes
    do the work, by default one for each core.
    """
    import cloudpickle  # unlike pickle, it carries classes defined in a script or a notebook

    jobs = job_count(jobs)
    try:
        payload = cloudpickle.dumps(shared)
    except (TypeError, pickle.PicklingError) as error:
        if jobs == 1 and client is None:
            return InlineExecutor(shared)
        raise InputError(
            f"the backend, pass or perturbation cannot be sent to a worker ({error}); "
            "make it picklable, or use jobs=1"
        ) from None
    if client is None:
        return LocalExecutor(payload, jobs)
    try:
        from reluproof.runs.cluster import ClusterExecutor
    except ModuleNotFoundError:
        raise InputError("a scheduler needs Dask: pip install 'reluproof[dask]'") from None
    return ClusterExecutor(payload, client)
