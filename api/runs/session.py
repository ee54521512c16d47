"""One call's work on a run: open the store, schedule what is due, and keep what comes back."""

import logging
import math
import platform
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from reluproof import __version__
from reluproof.classifiers import class_name
from reluproof.display import as_text
from reluproof.frontends.declarations import class_count
from reluproof.ir.deadline import Deadline
from reluproof.logs import logger
from reluproof.perturbations import NormBall
from reluproof.plain import plain
from reluproof.runs.executor import open_executor
from reluproof.runs.folder import Folder, claimed, writing_to
from reluproof.runs.identity import identify, require_same
from reluproof.runs.mipverify import write_summary
from reluproof.runs.plan import Plan
from reluproof.runs.progress import Progress
from reluproof.runs.rows import UNTARGETED, Finding, Job, Row
from reluproof.runs.run import Run, restate
from reluproof.runs.schedule import Schedule, unknown_rows
from reluproof.runs.solving import Solver
from reluproof.runs.store import Store
from reluproof.runs.tally import Tally
from reluproof.runs.workload import Workload
from reluproof.search.options import Options

_PACKAGES = ("numpy", "scipy", "onnx", "onnxruntime", "highspy", "pulp")
_PARTING_SECONDS = 1.0  # that results.csv may take after Ctrl-C; the store has it all anyway


@dataclass(frozen=True)
class Settings:
    """How a session works. None of this changes what a row means."""

    out: Path | None
    summary: bool  # also write MIPVerify.jl's files
    rerun: str
    time_limit: float
    budget: float
    jobs: int
    client: Any
    collect_stats: bool
    solve_if_predicted_in_targeted: bool
    progress: bool
    started: float = field(default_factory=time.monotonic)


def run_session(workload: Workload, options: Options, settings: Settings) -> Run:
    solver = Solver(
        workload.network,
        workload.questions,
        options,
        workload.divisor,
        settings.time_limit,
        settings.collect_stats,
    )
    with ExitStack() as stack:
        stack.enter_context(writing_to(settings.out or "the temporary folder"))
        store = stack.enter_context(claimed(settings.out)) if settings.out else Store()
        session = _Session(workload, options, settings, store)
        if settings.progress:
            print(as_text(session.opening_lines(), indent=""), file=sys.stderr, flush=True)
        try:
            plan = session.plan()
            budget = Deadline(settings.started + settings.budget)
            with open_executor(solver, settings.jobs, settings.client) as executor:
                schedule = Schedule(solver, executor, workload.inputs, plan, budget)
                with Progress(session.tally, schedule, settings.progress) as progress:
                    for findings in schedule.findings():
                        session.keep(findings)
                        progress.update()
        except KeyboardInterrupt:
            if session.folder and session.folder.table_seconds < _PARTING_SECONDS:
                session.folder.write_table()
            raise
        session.keep_all(unknown_rows(plan.unseen_jobs(), "the run's budget ran out", pending=True))
        return session.finish()


class _Session:
    def __init__(self, workload: Workload, options: Options, settings: Settings, store: Store):
        self._workload, self._options, self._settings = workload, options, settings
        self._store = store
        identity = identify(workload, options.arithmetic) if settings.out else None
        if store.is_new:
            store.create(identity, _classes(workload), _radii(workload))
        elif identity and settings.out:
            require_same(store.fact("identity"), identity, settings.out)
        store.begin_session(self._describe(), self._record(), _samples(workload))
        self.tally = Tally(store, store.session)
        self.folder = settings.out and Folder(settings.out, store, self._describe)
        if self.folder:
            self.folder.repair()

    def opening_lines(self) -> list[tuple[str, str]]:
        by_radius = [self.tally.counts(radius) for radius in range(len(self.tally.radii))]
        return restate(self._store.fact("description"), by_radius)

    def plan(self) -> Plan:
        """What needs a worker. Misclassified samples are settled here."""
        settings, question = self._settings, self._workload.questions[0]
        plan = Plan(self._store, self.tally, settings.rerun, self._options.certify, question.margin)
        if not settings.solve_if_predicted_in_targeted:
            self.keep_all(_misclassified(plan.take_misclassified(), question.objective))
        return plan

    def keep(self, findings: list[Finding]) -> None:
        """Commit a batch of findings, and keep results.csv about as fresh."""
        if not findings:
            return
        findings = [each if each.example is None else self._restored(each) for each in findings]
        if self.folder:
            self.folder.save(findings)
        self._store.add(findings, time.monotonic() - self._settings.started)
        self.tally.record([finding.row for finding in findings])
        if self.folder:
            self.folder.write_table(only_if_due=True)
        if logger.isEnabledFor(logging.INFO):
            for row, _, _ in findings:
                logger.info("sample %d: %s in %.3f s", row.sample, row.status, row.seconds)

    def keep_all(self, findings: Iterable[Finding]) -> None:
        remaining = iter(findings)
        while chunk := list(islice(remaining, 4096)):
            self.keep(chunk)

    def finish(self) -> Run:
        settings, store = self._settings, self._store
        store.add([], time.monotonic() - settings.started)
        if self.folder and settings.out:
            self.folder.write_table()
            if settings.summary:
                write_summary(store, settings.out, self._workload)
            store = store.snapshot()
            store.forget_other_samples(self._store.session)
        return Run(store, settings.out, time.monotonic() - settings.started)

    def _restored(self, finding: Finding) -> Finding:
        example, restore = finding.example, self._workload.restore
        assert example is not None
        example = example._replace(
            original=restore(example.original),
            perturbed_input=restore(example.perturbed_input),
            strict_input=None if example.strict_input is None else restore(example.strict_input),
        )
        return finding._replace(example=example)

    def _describe(self, radius: int = -1) -> dict[str, Any]:
        return self._workload.describe(radius) | {"arithmetic": self._options.arithmetic}

    def _record(self) -> dict[str, Any]:
        options, settings = self._options, self._settings
        record = {each.name: getattr(options, each.name) for each in fields(options)}
        record |= {each.name: getattr(settings, each.name) for each in fields(settings)}
        record |= {
            "objective": self._workload.questions[0].objective,
            "backend": getattr(options.backend, "name", options.backend),
            "time_limit": settings.time_limit if settings.time_limit < math.inf else None,
            "samples": len(self._workload.samples),
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "versions": _versions() if settings.out else {"reluproof": __version__},
        }
        return plain(record)


def _misclassified(jobs: Iterable[Job], objective: str) -> Iterator[Finding]:
    closest = objective == "closest"
    optimum = 0.0 if closest else None
    for job in jobs:
        for radius in job.spent:
            row = Row(job.sample, job.target, radius, "misclassified", 0.0, closest, 0.0, 0.0)
            yield Finding(row._replace(objective_value=optimum, objective_bound=optimum))


def _samples(workload: Workload) -> Iterator[tuple[int, int, int, str | None]]:
    names = workload.dataset.names
    for row in np.column_stack([workload.samples, workload.labels, workload.predicted]):
        index, label, predicted = row.tolist()
        yield (
            index,
            label,
            predicted,
            names[index].encode(errors="replace").decode() if names else None,
        )


def _classes(workload: Workload) -> list[tuple[int, Any, str]]:
    """Each class with its label, and what it adds to a file's name as a target."""
    names = plain([class_name(workload.network, i) for i in range(class_count(workload.network))])
    names = [str(name) if isinstance(name, bool) else name for name in names]
    return [(UNTARGETED, None, ""), *((i, name, f"_target{i}") for i, name in enumerate(names))]


def _radii(workload: Workload) -> list[tuple[int, float | None, str]]:
    balls = [question.perturbation for question in workload.questions]
    radii = [ball.radius if isinstance(ball, NormBall) else None for ball in balls]
    return [
        (i, radius, f"_eps{radius}" if len(radii) > 1 else "") for i, radius in enumerate(radii)
    ]


def _versions() -> dict[str, str]:
    from importlib.metadata import version

    packages = {name: version(name) for name in _PACKAGES}
    return {"reluproof": __version__, "python": platform.python_version(), **packages}
