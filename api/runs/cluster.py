"""The executor for dask.distributed.

Each thread of a Dask worker drives a worker process of its own, just as a local run does. So a
crash or a hang never takes the Dask worker down, and nothing needs a shared file system.
"""

import logging
import math
import threading
import time
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker, Reschedule, SchedulerPlugin, WorkerPlugin, get_worker
from distributed.core import Status

from reluproof.ir.errors import InputError
from reluproof.runs.executor import Executor
from reluproof.runs.worker import Failure, Task, Worker

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2


class _Processes(WorkerPlugin):
    """Dask hands this to each of its workers once, also to those that join later."""

    def __init__(self, shared: bytes) -> None:
        self.shared = shared
        self.by_thread: dict[int, Worker] = {}

    def teardown(self, worker: Any) -> None:
        for process in list(self.by_thread.values()):
            process.close()


class _Cleanup(SchedulerPlugin):
    """Ends the processes of a run whose client vanished without a word."""

    def __init__(self, run: str, client: str) -> None:
        self.run, self.client = run, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.run)
            scheduler.remove_plugin(self.run)


def _run_task(run: str, task: Task) -> Any:
    host = get_worker()
    processes = host.plugins[run]
    worker = processes.by_thread.setdefault(threading.get_ident(), Worker(processes.shared))
    result = worker.run(task)
    if isinstance(result, Failure) and host.status in (Status.closing, Status.closed):
        raise Reschedule  # the task did not fail: its Dask worker is shutting down
    return result


class ClusterExecutor(Executor):
    def __init__(self, shared: bytes, client: Client | str) -> None:
        super().__init__()
        self._owns_client = isinstance(client, str)
        self._client = _connect(client) if isinstance(client, str) else client
        self._name = f"reluproof-{uuid.uuid4().hex}"
        self._threads, self._counted_at = 0, -math.inf
        try:
            self._client.register_plugin(_Processes(shared), name=self._name)
            self._client.register_plugin(_Cleanup(self._name, self._client.id), name=self._name)
        except ModuleNotFoundError as error:
            raise InputError(
                f"the Dask cluster lacks a package ({error}); install reluproof[dask] "
                "on its scheduler and workers"
            ) from None
        if not self._client.nthreads():
            logging.getLogger("reluproof").warning("waiting for a Dask worker to join")

    @property
    def workers(self) -> int:
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            self._require_connection()
            self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        return max(self._threads, 1)

    def _require_connection(self) -> None:
        if self._client.status != "running":
            raise _lost_scheduler()

    def _start(self, task: Task) -> Any:
        self._require_connection()
        key = f"reluproof-{uuid.uuid4().hex}"
        return self._client.submit(_run_task, self._name, task, key=key)

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except KilledWorker:
            return Failure("several Dask workers died on it, perhaps for running out of memory")
        except CancelledError:
            raise _lost_scheduler() from None

    def __exit__(self, *error: object) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.cancel(list(self._running))
                self._client.unregister_worker_plugin(self._name)
                self._client.unregister_scheduler_plugin(self._name)
        if self._owns_client:
            self._client.close()


def _lost_scheduler() -> InputError:
    return InputError("the Dask scheduler went away; once it is back, run the same command again")


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there ({error}); check the address"
        ) from None
