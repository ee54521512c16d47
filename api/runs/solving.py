"""What a worker does with a batch of jobs."""

import json
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reluproof.frontends.declarations import class_count
from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.network import Network
from reluproof.ir.stats import Stats
from reluproof.perturbations import NormBall
from reluproof.question import Posed, Question
from reluproof.runs.rows import UNTARGETED, Example, Finding, Job, Row
from reluproof.search.answer import Answer, Status
from reluproof.search.options import Options

if TYPE_CHECKING:
    from reluproof.search.verifier import Verifier

# A batch starts no further search after this long, so that results are stored as they come.
BATCH_SECONDS = 0.25


class Batch(NamedTuple):
    jobs: list[Job]
    inputs: Array  # a flat row for each job, not yet divided
    limit: float  # seconds for each search
    screen_limit: float | None  # None once the jobs have been screened


class Outcome(NamedTuple):
    findings: list[Finding]
    untried: list[Job]  # screened, but the batch's time ran out before their search
    unfinished: list[Job]  # searched with less than their full time limit


@dataclass(eq=False)
class Solver:
    """Everything that all samples share. Each worker gets it once."""

    network: Network
    questions: list[Question]  # one for each radius, smallest first
    options: Options
    divisor: float
    time_limit: float
    collect_stats: bool

    @cached_property
    def _verifier(self) -> "Verifier":
        from reluproof.search.verifier import Verifier

        return Verifier(self.network, self.options)

    def work(self, batch: Batch) -> Outcome:
        inputs = batch.inputs.astype(np.float64) / self.divisor
        jobs = [job._replace(spent=dict(job.spent)) for job in batch.jobs]
        outcome = Outcome([], [], [])
        # Screening works on the whole batch at once, so it has no statistics of one sample.
        if batch.screen_limit is not None and not self.collect_stats:
            outcome.findings.extend(self._screen(jobs, inputs, Deadline.after(batch.screen_limit)))
        stop = Deadline.after(BATCH_SECONDS)
        for job, x in zip(jobs, inputs, strict=True):
            if job.spent and stop.expired:
                outcome.untried.append(job)
            elif job.spent:
                findings = self._search(job, x, batch.limit)
                outcome.findings.extend(findings)
                if spent := {row.radius: row.seconds for row, _, _ in findings if row.pending}:
                    outcome.unfinished.append(job._replace(spent=spent, last_limit=batch.limit))
        return outcome

    def _pose(self, job: Job, x: Array, radius: int) -> Posed:
        targets = [job.target]
        if job.target == UNTARGETED:
            targets = [index for index in range(class_count(self.network)) if index != job.label]
        return self.questions[radius].pose(self.network, x, targets)

    def _screen(self, jobs: list[Job], inputs: Array, deadline: Deadline) -> list[Finding]:
        """Close what cheap bounds can, largest radius first since it covers the others."""
        findings, verifier = [], self._verifier
        for radius in reversed(range(len(self.questions))):
            asked = [(job, x) for job, x in zip(jobs, inputs, strict=True) if radius in job.spent]
            if not asked:
                continue
            started = time.perf_counter()
            answers = verifier.screen([self._pose(*pair, radius).query for pair in asked], deadline)
            share = (time.perf_counter() - started) / len(asked)
            for (job, x), answer in zip(asked, answers, strict=True):
                job.spent[radius] += share
                if answer is not None:
                    for covered in [other for other in job.spent if other <= radius]:
                        findings.append(self._finding(job, x, covered, answer, radius))
                        del job.spent[covered]
        return findings

    def _search(self, job: Job, x: Array, limit: float) -> list[Finding]:
        """Answer each open radius, by a search or from the answer at another."""
        known: dict[int, tuple[Answer, int]] = {}  # with the radius that was searched
        bisect, verifier = self.questions[0].objective == "feasibility", self._verifier
        while remaining := sorted(job.spent.keys() - known.keys()):
            radius = remaining[len(remaining) // 2 if bisect else -1]
            started = time.perf_counter()
            answer = verifier.solve(*self._pose(job, x, radius), Deadline.after(limit))
            job.spent[radius] += time.perf_counter() - started
            known[radius] = answer, radius
            for other in job.spent:
                implied, own = None, known[other][0] if other in known else None
                if own is not None and own.status is not Status.UNKNOWN:
                    continue
                if other < radius:
                    implied = self._in_smaller_ball(answer, job, x, other)
                elif other > radius:
                    implied = _in_larger_ball(answer, None if bisect else own)
                if implied is not None:
                    known[other] = implied, radius
        may_continue = limit < self.time_limit
        return [
            self._finding(job, x, radius, answer, source, may_continue and _is_open(answer, job))
            for radius, (answer, source) in known.items()
        ]

    def _in_smaller_ball(self, answer: Answer, job: Job, x: Array, radius: int) -> Answer | None:
        if answer.status is Status.ROBUST:
            return answer
        question = self.questions[radius]
        # A certificate may prove a little less than the bound does.
        if question.objective == "closest" and answer.proof and not self.options.certify:
            reach, bound = measured_radius(question), answer.objective_bound
            if reach is not None and bound is not None and bound > reach:
                return Answer(Status.ROBUST, answer.decided_by, answer.proof, objective_bound=bound)
        if answer.witness is not None and answer.strict_witness is None:
            # The best point of the larger ball is the best of any smaller one that holds it.
            point = answer.witness.perturbed_input
            if (witness := self._pose(job, x, radius).judge(point, point)).holds:
                return replace(answer, witness=witness)
        return None

    def _finding(
        self, job: Job, x: Array, radius: int, answer: Answer, source: int, pending: bool = False
    ) -> Finding:
        question, stats = self.questions[radius], answer.stats
        lower = answer.objective_bound if question.objective == "closest" else None
        if answer.status is Status.ROBUST:
            lower = measured_radius(question)
        row = Row(
            job.sample,
            job.target,
            radius,
            "misclassified" if job.misclassified else answer.status.value,
            seconds=job.spent[radius],
            optimal=bool(answer.optimal),
            distance=answer.witness.distance if answer.witness else None,
            distance_lower=lower,
            proof=answer.proof,
            reason=answer.reason,
            decided_by=answer.decided_by,
            implied_by=None if source == radius else source,
            objective_value=answer.objective_value,
            objective_bound=answer.objective_bound,
            solve_status=stats.solve_status,
            solve_time=stats.main_solve_wall_time,
            timed_out=bool(answer.timed_out),
            certified=answer.certificate is not None,
            stats=_flat_json(stats) if self.collect_stats and source == radius else None,
            pending=pending and (question.objective != "feasibility" or answer.witness is None),
        )
        if (point := answer.witness or answer.candidate) is None:
            return Finding(row, None, answer.certificate)
        row = row._replace(
            witness_margin=point.margin,
            witness_target_verified=bool(point.target_verified),
            witness_perturbation_verified=bool(point.perturbation_verified),
            witness_replayed=None if point.replayed is None else bool(point.replayed),
            has_witness=answer.witness is not None,
        )
        strict = answer.strict_witness.perturbed_input if answer.strict_witness else None
        example = Example(x, point.perturbed_input, point.output, strict, point.blur_kernel)
        return Finding(row, example, answer.certificate)


def measured_radius(question: Question) -> float | None:
    """The radius of the region, if it is a ball in the very norm that measures distances."""
    ball = question.perturbation
    return ball.radius if isinstance(ball, NormBall) and ball.order == question.norm_order else None


def _is_open(answer: Answer, job: Job) -> bool:
    """Whether more time could improve the answer. A first attempt is never the last word."""
    settled = answer.status is Status.ROBUST or answer.optimal
    return not settled and (answer.timed_out or not job.last_limit)


def _in_larger_ball(answer: Answer, own: Answer | None) -> Answer | None:
    """A witness stays one, though not the best. `own` is that ball's own `unknown`, if any."""
    if answer.witness is None:
        return None
    return replace(
        own or answer,
        status=Status.ADVERSARIAL,
        decided_by=answer.decided_by,
        witness=answer.witness,
        strict_witness=answer.strict_witness,
        objective_value=answer.objective_value,
    )


def _flat_json(stats: Stats) -> str:
    values = stats.to_dict()
    if not values.pop("relu_layers"):  # not counted, which is not the same as none
        values |= {name: None for name in values if name.startswith("relu_")}
    stages = {f"seconds_{name}": seconds for name, seconds in values.pop("stage_seconds").items()}
    return json.dumps(values | stages, default=np.generic.item)
