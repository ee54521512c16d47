"""The order of work: easy samples first, then the hard ones with the time that is left."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.runs.executor import Executor, Failure, Task
from reluproof.runs.plan import Plan
from reluproof.runs.rows import Finding, Job, Row
from reluproof.runs.solving import BATCH_SECONDS, Batch, Outcome, Solver

FIRST_SLICE = 1.0  # seconds that each sample gets before any gets more
GRACE_SECONDS = 5.0  # past its limit, before a worker counts as hung
_SCREEN_SECONDS = 10.0
_SCREEN_SAMPLES, _SCREEN_RELUS = 64, 400_000  # at most, in one batch
_SEARCH_SAMPLES = 16
_WIND_DOWN_SECONDS = 1.0  # past the budget, for the last searches to hand in their bounds
_TICK_SECONDS = 0.25


class Schedule:
    """Jobs move through the queues in this order, and leave as soon as they are settled."""

    def __init__(
        self, solver: Solver, executor: Executor, inputs: Array, plan: Plan, budget: Deadline
    ) -> None:
        self._solver, self._executor, self._inputs, self._budget = solver, executor, inputs, budget
        self._slice = min(FIRST_SLICE, solver.time_limit)
        self._batch_size = min(
            _SCREEN_SAMPLES, _SCREEN_RELUS // (solver.network.relu_count + 1) + 1
        )
        self.total, self.finished = len(plan), 0
        resumed = [job._replace(last_limit=self._slice) for job in plan.take_unfinished()]

        self._fresh, self._fresh_count = plan.jobs(), len(plan)
        self._screened: deque[Job] = deque()
        self._suspects: deque[Job] = deque()  # from a batch that failed; retried one by one
        self._hard = deque(resumed)

        self._started = time.monotonic()
        self._untried = self._fresh_count  # jobs that have not had their first slice
        self._tried = 0
        self._hard_tried, self._hard_seconds = 0, 0.0

    def findings(self) -> Iterator[list[Finding]]:
        """What has come in, after each batch and several times a second even if nothing has."""
        executor = self._executor
        while time.monotonic() < self._budget.at + _WIND_DOWN_SECONDS:
            self._submit()
            if not executor.busy:
                return
            findings: list[Finding] = []
            wait, stop = _TICK_SECONDS, Deadline.after(_TICK_SECONDS)
            while not stop.expired and (finished := executor.collect(wait)):
                findings += self._receive(*finished)
                self._submit()
                wait = 0
            yield findings

    @property
    def seconds_left(self) -> float:
        """An estimate from the pace so far; infinite while there is nothing to go by."""
        pace = (time.monotonic() - self._started) / self._tried if self._tried else math.inf
        easy = self._untried * pace if self._untried else 0.0
        each = self._solver.time_limit
        if self._hard_tried:
            each = self._hard_seconds / self._hard_tried
        count = self.total - self.finished - self._untried
        hard = each * math.ceil(count / self._executor.workers) if count else 0.0
        return min(easy + hard, self._budget.remaining)

    def _submit(self) -> None:
        while self._executor.room and not self._budget.expired and (batch := self._next_batch()):
            searches = max(len(job.spent) for job in batch.jobs)
            allowed = (batch.screen_limit or 0) + BATCH_SECONDS + searches * batch.limit
            self._executor.submit(Task(Solver.work, batch, 1.1 * allowed + GRACE_SECONDS))

    def _next_batch(self) -> Batch | None:
        workers, limit, screen_limit = self._executor.workers, self._slice, None
        if self._fresh_count:
            size = min(self._batch_size, math.ceil(self._fresh_count / workers))
            jobs = list(islice(self._fresh, size))
            self._fresh_count -= len(jobs)
            screen_limit = min(self._solver.time_limit, _SCREEN_SECONDS)
        elif self._screened:
            size = min(_SEARCH_SAMPLES, math.ceil(len(self._screened) / (2 * workers)))
            jobs = [self._screened.popleft() for _ in range(size)]
        elif self._suspects:
            jobs = [self._suspects.popleft()]
        elif self._hard and self._executor.idle:  # never queued behind another long search
            limit = self._share(self._hard[0])
            jobs = [self._hard.popleft()]
        else:
            return None
        inputs = self._inputs[[job.sample for job in jobs]]
        return Batch(jobs, inputs, min(limit, self._budget.remaining), screen_limit)

    def _share(self, job: Job) -> float:
        """The time limit, or under a budget the job's part of what is left."""
        workers = self._executor.workers
        fair = self._budget.remaining * workers / max(len(self._hard), workers) / len(job.spent)
        return min(self._solver.time_limit, max(fair, 2 * job.last_limit))

    def _receive(self, task: Task, result: Outcome | Failure) -> list[Finding]:
        batch: Batch = task.argument
        if isinstance(result, Failure) and len(batch.jobs) > 1:
            self._suspects.extend(batch.jobs)
            return []
        outcome = self._recover(batch, result) if isinstance(result, Failure) else result
        self._screened.extend(outcome.untried)
        self._hard.extend(outcome.unfinished)
        attempted = len(batch.jobs) - len(outcome.untried)
        self.finished += attempted - len(outcome.unfinished)
        if batch.jobs[0].last_limit:
            self._hard_tried += 1
            self._hard_seconds += sum(finding.row.seconds for finding in outcome.findings)
        else:
            self._tried += attempted
            self._untried -= attempted
        return outcome.findings

    def _recover(self, batch: Batch, failure: Failure) -> Outcome:
        """A crash may be bad luck, and a short slice is easily overrun: each gets one more try."""
        [job] = batch.jobs
        final = job.has_failed or (failure.hung and batch.limit >= self._solver.time_limit)
        findings = list(unknown_rows([job], failure.reason, pending=not final))
        again = job._replace(has_failed=True, last_limit=batch.limit)
        return Outcome(findings, [], [] if final else [again])


def unknown_rows(jobs: Iterable[Job], reason: str, pending: bool) -> Iterator[Finding]:
    for job in jobs:
        status = "misclassified" if job.misclassified else "unknown"
        for radius, seconds in job.spent.items():
            key = job.sample, job.target, radius
            yield Finding(Row(*key, status, seconds, reason=reason, pending=pending))
