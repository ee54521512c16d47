"""Running a VNN-COMP instance list."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from reluproof.arguments import as_number, writable_path
from reluproof.backends.registry import get_backend
from reluproof.cores import job_count
from reluproof.frontends.instances import Instance, read_instances
from reluproof.frontends.limits import FilePath
from reluproof.frontends.networks import load_network
from reluproof.frontends.vnnlib import read_property
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.logs import logger
from reluproof.queries import bind_model, decide, describe, options_for, to_result
from reluproof.runs.executor import Failure, InlineExecutor, Task, open_executor
from reluproof.search.options import Options
from reluproof.search.verifier import Verifier
from reluproof.suite_results import Outcome, Results, SuiteRow, SuiteRun

_CACHED_MODELS = 64
_GRACE_SECONDS = 30  # past its time limit, after which a worker counts as hung


def run_suite(
    instances: FilePath,
    *,
    out: FilePath | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    client: Any = None,
    certify: bool = False,
    on_row: Callable[[SuiteRow, int], None] | None = None,
    **options: Any,
) -> SuiteRun:
    """Decide each line of an instance list. A line that cannot be run has the verdict "error".

    Args:
        out: A CSV file for the verdicts. For results.csv, the counterexamples, certificates and
            reasons go into the folder results_files.
        timeout: A cap on each line's own time limit, in seconds.
        jobs: Lines to run at once, each on one core; by default one for each core.
        client: A Dask client or a scheduler's address, whose workers can read the same files.
        certify: Save a certificate for each `unsat`.
        on_row: Called with each finished row and the number of lines in all.
        options: Settings of the search, as for `verify_query`.
    """
    started = time.perf_counter()
    cap = None if timeout in (None, float("inf")) else as_number(timeout, "timeout", minimum=0)
    lines = [_capped(instance, cap) for instance in read_instances(instances)]
    settings = Options(**options, certify=certify)
    settings = replace(settings, backend=get_backend(settings.backend))
    if certify and out is None:
        raise InputError("certificates are saved beside the results; pass out= as well")
    if out is not None and Path(out).exists() and Path(out).samefile(instances):
        raise InputError(f"{out} is the instance list itself; name another file for the results")
    results = Results(None if out is None else writable_path(Path(out)))
    try:
        for outcome in _outcomes(lines, _Runner(settings), jobs, client):
            row = results.add(outcome)
            if row.verdict == "error":
                logger.warning("line %d of the list: %s", row.line, row.reason)
            if on_row:
                on_row(row, len(lines))
    finally:
        results.write()
    return SuiteRun(results.rows, time.perf_counter() - started)


def _capped(instance: Instance, cap: float | None) -> Instance:
    limits = [limit for limit in (instance.timeout, cap) if limit is not None]
    return replace(instance, timeout=min(limits, default=None), folder=instance.folder.absolute())


def _outcomes(
    lines: list[Instance], runner: _Runner, jobs: int | None, client: Any
) -> Iterator[Outcome]:
    tasks = (
        Task(_Runner.run, line, None if line.timeout is None else line.timeout + _GRACE_SECONDS)
        for line in lines
    )
    jobs = job_count(jobs)
    if jobs == 1 and client is None:
        # One at a time: an executor would run the next line before handing back this one.
        with InlineExecutor(runner) as executor:
            yield from (_as_outcome(*done) for task in tasks for done in executor.run([task]))
        return
    with open_executor(runner, jobs, client) as pool:
        yield from (_as_outcome(*done) for done in pool.run(tasks))


def _as_outcome(task: Task, result: Outcome | Failure) -> Outcome:
    return _error(task.argument, result.reason, 0.0) if isinstance(result, Failure) else result


def _error(instance: Instance, reason: str, seconds: float) -> Outcome:
    row = SuiteRow(instance.onnx, instance.vnnlib, "error", seconds, instance.line, reason=reason)
    return Outcome(row)


class _Runner:
    """Each worker has its own, which keeps the models that it has met."""

    def __init__(self, options: Options) -> None:
        self._options = options

    @cached_property
    def _load(self) -> Callable[..., Network]:
        return lru_cache(_CACHED_MODELS)(load_network)

    @cached_property
    def _verifier(self) -> Callable[[Network, str], Verifier]:
        def build(network: Network, arithmetic: str) -> Verifier:
            return Verifier(network, replace(self._options, arithmetic=arithmetic))

        return lru_cache(_CACHED_MODELS)(build)

    def run(self, instance: Instance) -> Outcome:
        started, deadline = time.perf_counter(), Deadline.after(instance.timeout)
        if instance.problem:
            return _error(instance, instance.problem, 0.0)
        try:
            written = read_property(instance.locate(instance.vnnlib))
            model = instance.locate(instance.onnx)
            bound = bind_model(written, partial(self._load, model))
            options = options_for(bound, self._options)
            verifier = self._verifier(bound.network, options.arithmetic)
            answer = decide(bound, verifier, options, deadline)
        except InputError as error:
            return _error(instance, str(error), time.perf_counter() - started)
        question = describe(bound, options) | {"model": str(model)}
        result = to_result(bound, answer, question, None, time.perf_counter() - started)
        row = SuiteRow(
            instance.onnx,
            instance.vnnlib,
            result.competition_verdict,
            round(result.seconds, 4),
            instance.line,
            result.proof,
            result.reason,
            counterexample=result.result_file_text() if result.assignment else None,
        )
        return Outcome(row, answer.certificate, question)
