"""The way into the search: a query and an objective in, an answer out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from reluproof.backends.registry import get_backend
from reluproof.ir.certificate import Certificate, Proof
from reluproof.ir.deadline import Deadline, OutOfTime
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.ir.program import Program
from reluproof.ir.query import Case, Query, Region
from reluproof.ir.stats import Stats
from reluproof.passes.fusion import fuse
from reluproof.passes.propagation import Propagation
from reluproof.passes.rounding import with_rounding
from reluproof.search import screening
from reluproof.search.answer import Answer, Judge, Status
from reluproof.search.context import Context
from reluproof.search.export import whole_program
from reluproof.search.goals import Depth, Nearness
from reluproof.search.incumbent import Incumbent
from reluproof.search.optimisation import Optimisation
from reluproof.search.options import Closest, Feasibility, Objective, Options, Worst
from reluproof.search.outcome import Outcome, Verdict
from reluproof.search.overflow import may_overflow
from reluproof.search.problem import Problem
from reluproof.search.regions import decide
from reluproof.search.witnesses import FirstWitness, Witnesses


class Verifier:
    """Prepares a network once, for any number of queries."""

    def __init__(self, network: Network, options: Options) -> None:
        if options.backend != "highs":
            get_backend(options.backend)  # a wrong name is refused even if no MIP is needed
        if options.certify and (options.strategy == "mip" or options.passes):
            raise InputError(
                "a certificate cannot rest on a MIP solver or on a pass of your own; "
                "use strategy auto with no passes"
            )
        self.network, self.options = network, options
        is_real = options.arithmetic == "real"
        self._as_stored = network if is_real else with_rounding(network, options.arithmetic)
        # A checker repeats the plain bounds, on the layers as they are stored.
        self._model = self._as_stored if options.certify else fuse(self._as_stored)
        self._screened: dict[bytes, Propagation] = {}  # of the queries that the last screen left

    def solve(
        self,
        query: Query,
        judge: Judge,
        objective: Objective = Feasibility(),  # noqa: B008 (immutable)
        deadline: Deadline = Deadline(),  # noqa: B008
    ) -> Answer:
        problems = self._problems(query)
        if self.options.certify and not all(problem.region.is_box for problem in problems):
            raise InputError(
                "certificates cover boxes only: an L-infinity ball, a Box or a VNN-LIB query; "
                "leave out the certificate for this region"
            )
        is_round = isinstance(objective, Closest) and objective.distance.order != math.inf
        if self.options.certify and is_round:
            # `robust` on the box has a certificate; a distance in this norm has none.
            if not (answer := self.solve(query, judge, Feasibility(), deadline)).witness:
                return answer
            plain = Verifier(self.network, replace(self.options, certify=False))
            nearest = plain.solve(query, judge, objective, deadline)
            return nearest if nearest.witness else replace(answer, reason=nearest.reason)
        with self._context(deadline) as context:
            if isinstance(objective, Feasibility) or not problems:
                answer = self._any_point(query, problems, judge, context)
            else:
                (problem,) = problems
                answer = self._best_point(problem, judge, objective, context)
            if answer.proof and (reason := self._overflow(problems)):
                status = Status.ADVERSARIAL if answer.witness else Status.UNKNOWN
                answer = replace(answer, status=status, reason=reason, optimal=False, proof=None)
                answer = replace(answer, objective_bound=None, certificate=None)
        return replace(answer, program=context.program, stats=context.stats)

    def screen(self, queries: Sequence[Query], deadline: Deadline) -> list[Answer | None]:
        """`robust` for each query that plain bounds refute, and None for the others."""
        answers: list[Answer | None] = [None] * len(queries)
        self._screened = {}
        if self.options.strategy == "mip":
            return answers
        eligible = [index for index, query in enumerate(queries) if screening.can_screen(query)]
        size = screening.batch_size(self._model)
        with np.errstate(all="ignore"), suppress(OutOfTime):
            for start in range(0, len(eligible), size):
                batch = eligible[start : start + size]
                bounds, refuted = screening.screen(
                    self._model, [queries[i] for i in batch], deadline
                )
                for box, index in enumerate(batch):
                    query = queries[index]
                    if not refuted[box]:
                        key = _key(query.cases[0].region)
                        self._screened[key] = bounds.of_box(box, self._model, deadline)
                    elif self.options.arithmetic == "real" or not self._overflow(
                        self._problems(query)
                    ):
                        certificate = self._certificate(query, [()])
                        answers[index] = Answer(
                            Status.ROBUST, "linear bounds", "bounds", certificate=certificate
                        )
        return answers

    def export(self, query: Query, objective: Objective, deadline: Deadline) -> Program:
        """The tightened MIP of a query with one region."""
        (problem,) = self._problems(query)
        with self._context(deadline) as context:
            return whole_program(problem, objective, context)

    def _problems(self, query: Query) -> list[Problem]:
        return [Problem(self._model, *group) for group in query.by_region().items()]

    @contextmanager
    def _context(self, deadline: Deadline) -> Iterator[Context]:
        context = Context(self.options, deadline, Stats(), self._as_stored)
        # Overflow and NaN are expected on extreme networks; no comparison reads them as a proof.
        with np.errstate(all="ignore"):
            if self.options.jobs == 1:
                yield context
                return
            from concurrent.futures import ThreadPoolExecutor

            quiet = lambda: np.seterr(all="ignore")  # noqa: E731
            with ThreadPoolExecutor(self.options.jobs, initializer=quiet) as pool:
                context.map = pool.map
                yield context

    def _any_point(
        self, query: Query, problems: list[Problem], judge: Judge, context: Context
    ) -> Answer:
        outcomes, candidate = [], None
        for problem in problems:
            collector = FirstWitness(Witnesses(problem, judge), context.deadline)
            started = self._screened.get(_key(problem.region)) if problem.region.is_box else None
            outcome = decide(problem, collector, context, started)
            if collector.witness:
                return Answer(
                    Status.ADVERSARIAL, outcome.stage or "search", witness=collector.witness
                )
            outcomes.append(outcome)
            candidate = collector.witnesses.rejected or candidate
        if undecided := [outcome for outcome in outcomes if outcome.verdict is Verdict.OPEN]:
            reason, timed_out = undecided[-1].reason, undecided[-1].timed_out
            return Answer(Status.UNKNOWN, reason=reason, timed_out=timed_out, candidate=candidate)
        empty = all(outcome.reason for outcome in outcomes)
        last = max(outcomes, key=lambda o: not o.reason, default=Outcome(Verdict.REFUTED))
        return Answer(
            Status.ROBUST,
            last.stage or "an empty region",
            _proof_name(any(outcome.solver_word for outcome in outcomes)),
            "the region is empty" if empty else None,
            certificate=self._certificate(query, [outcome.proof for outcome in outcomes]),
        )

    def _best_point(
        self, problem: Problem, judge: Judge, objective: Closest | Worst, context: Context
    ) -> Answer:
        closest = isinstance(objective, Closest)
        goal = (
            Nearness(problem, objective)
            if isinstance(objective, Closest)
            else Depth(problem, objective)
        )
        incumbent = Incumbent(goal, Witnesses(problem, judge), context.deadline)
        search = Optimisation(incumbent, context)
        outcome = search.run()
        witness, finished, sign = (
            incumbent.witness,
            outcome.verdict is Verdict.REFUTED,
            1 if closest else -1,
        )
        status = Status.ADVERSARIAL if witness else Status.ROBUST if finished else Status.UNKNOWN
        has_bound = math.isfinite(search.bound)
        certificate = None
        if search.refuted:
            limit, proof = search.refuted
            refuted = problem if status is Status.ROBUST else goal.within(limit)
            cases = tuple(Case(refuted.region, rows) for rows in refuted.cases)
            certificate = self._certificate(Query(cases), [proof])
        return Answer(
            status,
            outcome.stage if finished else search.found_by,
            _proof_name(search.solver_word) if has_bound or finished else None,
            None if witness and finished else outcome.reason,
            outcome.timed_out,
            witness,
            incumbent.strict,
            incumbent.witnesses.rejected if status is Status.UNKNOWN else None,
            optimal=finished and witness is not None,
            objective_value=sign * incumbent.cost + 0.0 if witness else None,
            objective_bound=sign * min(search.bound, incumbent.cost) + 0.0 if has_bound else None,
            certificate=certificate,
        )

    def _certificate(self, query: Query, proofs: list[Proof]) -> Certificate | None:
        if not self.options.certify:
            return None
        return Certificate(self.network.digest, self.options.arithmetic, query, tuple(proofs))

    def _overflow(self, problems: list[Problem]) -> str | None:
        dtype = self.options.arithmetic
        if dtype != "real" and any(
            may_overflow(self._as_stored, p.region, dtype) for p in problems
        ):
            return f"values may overflow {dtype}, which no bound covers; ask in real arithmetic"
        return None


def _key(region: Region) -> bytes:
    return region.lower.tobytes() + region.upper.tobytes()


def _proof_name(solver_word: bool) -> str:
    return "solver" if solver_word else "bounds"
