"""Running a VNN-COMP instance list."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from reluproof.arguments import as_options, as_seconds, refuse_to_overwrite, writable_path
from reluproof.backends.registry import get_backend
from reluproof.cores import job_count
from reluproof.frontends.instances import Instance, read_instances
from reluproof.frontends.limits import FilePath
from reluproof.frontends.networks import load_network
from reluproof.frontends.vnnlib import BoundQuery, read_property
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
        client: A Dask client or a scheduler's address. Its workers need none of the files.
        certify: Save a certificate for each `unsat`.
        on_row: Called with each finished row and the number of lines in all.
        options: Settings of the search, as for `verify_query`.
    """
    started = time.perf_counter()
    cap = as_seconds(timeout, "timeout")
    lines = [_capped(instance, cap) for instance in read_instances(instances)]
    settings = as_options(**options, certify=certify)
    settings = replace(settings, backend=get_backend(settings.backend))
    if certify and out is None:
        raise InputError("certificates are saved beside the results; pass out= as well")
    listed = (line.locate(name) for line in lines for name in (line.onnx, line.vnnlib))
    refuse_to_overwrite(out, chain([instances], listed))
    results = Results(None if out is None else writable_path(out))
    try:
        for outcome in _outcomes(lines, settings, jobs, client):
            row = results.add(outcome)
            if on_row:
                on_row(row, len(lines))
            elif row.verdict == "error":
                logger.warning("line %d of the list: %s", row.line, row.reason)
    finally:
        results.write()
    return SuiteRun(results.rows, time.perf_counter() - started)


def _capped(instance: Instance, cap: float) -> Instance:
    return replace(instance, timeout=min(instance.timeout, cap), folder=instance.folder.absolute())


def _outcomes(
    lines: list[Instance], options: Options, jobs: int | None, client: Any
) -> Iterator[Outcome]:
    runner, reader = _Runner(options), _Runner(options)

    def task_for(line: Instance) -> Task:
        # A cluster's workers may not see the files, so those are read here.
        job = _Job(line) if client is None else reader.read(line)
        return Task(_Runner.run, job, line.timeout + _GRACE_SECONDS)

    tasks = map(task_for, lines)
    jobs = job_count(jobs)
    if jobs == 1 and client is None:
        # One at a time: an executor would run the next line before handing back this one.
        with InlineExecutor(runner) as executor:
            yield from (_as_outcome(*done) for task in tasks for done in executor.run([task]))
        return
    with open_executor(runner, jobs, client) as pool:
        yield from (_as_outcome(*done) for done in pool.run(tasks))


class _Job(NamedTuple):
    instance: Instance
    bound: BoundQuery | None = None  # once the files have been read
    seconds: float = 0.0  # that this took


def _as_outcome(task: Task, result: Outcome | Failure) -> Outcome:
    return _error(task.argument, result.reason) if isinstance(result, Failure) else result


def _error(job: _Job, reason: str) -> Outcome:
    line, seconds = job.instance, round(job.seconds, 4)
    return Outcome(SuiteRow(line.onnx, line.vnnlib, "error", seconds, line.line, reason=reason))


class _Runner:
    """Each worker has its own, which keeps the models that it has met."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._verifiers: dict[tuple[str, ...], Verifier] = {}

    @cached_property
    def _load(self) -> Callable[..., Network]:
        return lru_cache(_CACHED_MODELS)(load_network)

    def _verifier(self, model: str, network: Network, options: Options) -> Verifier:
        if (key := (model, network.digest, options.arithmetic)) not in self._verifiers:
            if len(self._verifiers) == _CACHED_MODELS:
                del self._verifiers[next(iter(self._verifiers))]
            self._verifiers[key] = Verifier(network, options)
        return self._verifiers[key]

    def read(self, instance: Instance) -> _Job:
        if instance.problem:
            return _Job(instance)
        started, bound = time.perf_counter(), None
        try:
            written = read_property(instance.locate(instance.vnnlib))
            bound = bind_model(written, partial(self._load, instance.locate(instance.onnx)))
        except InputError as error:
            instance = replace(instance, problem=str(error))
        return _Job(instance, bound, time.perf_counter() - started)

    def run(self, job: _Job) -> Outcome:
        job = job if job.bound else self.read(job.instance)
        instance, bound, spent = job
        if bound is None:
            return _error(job, str(instance.problem))
        started = time.perf_counter() - spent
        deadline = Deadline.after(instance.timeout - spent)
        try:
            options = options_for(bound, self._options)
            verifier = self._verifier(instance.onnx, bound.network, options)
            bound = replace(bound, network=verifier.network)  # the copy whose caches are warm
            answer = decide(bound, verifier, options, deadline)
        except InputError as error:
            return _error(job, str(error))
        question = describe(bound, options) | {"model": instance.onnx}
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
