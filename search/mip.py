"""One MIP for each open case, on the user's backend, believed only as far as it is consistent."""

from __future__ import annotations

import enum
import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from reluproof.backends import guarded
from reluproof.backends.contract import Settings, Solution, SolveStatus
from reluproof.backends.registry import get_backend
from reluproof.ir.arrays import Array
from reluproof.ir.program import Program
from reluproof.ir.stats import Stats
from reluproof.passes.conditioning import sensitivity, well_conditioned
from reluproof.passes.lowering import Encoding, lower_to_mip
from reluproof.search.context import Context
from reluproof.search.linear_programs import case_rows, in_balls, with_distance
from reluproof.search.options import Closest, Feasibility, Worst
from reluproof.search.outcome import TIMED_OUT, Outcome, Verdict
from reluproof.search.problem import worst_rows
from reluproof.search.relaxation import Relaxation
from reluproof.search.witnesses import Collector

STAGE = "MIP"
# How far each scaled variable may be off. Every target is eased by the effect of that much, so
# that `infeasible` stands clear of the solver's own tolerances.
_EASING = {Feasibility: 1e-7, Closest: 2e-9, Worst: 2e-9}
_DEEP_ENOUGH = -1e-5
_CUT_ROUNDS = 200


class _End(enum.Enum):
    CLOSED = enum.auto()
    FOUND = enum.auto()
    DOUBTFUL = enum.auto()
    FAILED = enum.auto()


@dataclass(eq=False)
class MipSearch:
    relaxation: Relaxation
    collector: Collector
    context: Context
    doubtful: list[int] = field(default_factory=list)  # cases for our own search to take over

    def __post_init__(self) -> None:
        objective = self.collector.objective
        distance = objective.distance if isinstance(objective, Closest) else None
        self.reduced, self.deviation = with_distance(self.relaxation, distance)
        self.slack = _EASING[type(objective)] * sensitivity(self.reduced)
        self.first_limit = self.collector.limit
        self.last = Solution(SolveStatus.UNKNOWN)
        self.bound = -math.inf  # on the cost in the case at hand

    def run(self) -> Outcome:
        """REFUTED holds for the collector's limit as it is afterwards, but for `doubtful`."""
        relaxation = self.relaxation
        trusted = well_conditioned(self.reduced)[: len(relaxation.rows)]
        least = worst_rows(relaxation.least[None, relaxation.rows], relaxation.members)[0]
        failure = None
        for done, slot in enumerate(order := np.argsort(least), 1):
            end = self._solve(slot) if trusted[relaxation.members[slot]].all() else _End.DOUBTFUL
            if end is _End.FOUND:
                return Outcome(Verdict.FOUND, STAGE)
            if end is _End.DOUBTFUL:
                self.doubtful.append(int(relaxation.open[slot]))
            elif end is _End.FAILED:
                whole = done == len(order) and not (failure or self.doubtful)
                failure = self._failure(min(self.bound, self.collector.limit) if whole else -np.inf)
                if self.context.deadline.expired:
                    break
        if failure:
            return failure
        if self.doubtful and self.collector.limit < self.first_limit:
            return Outcome(Verdict.FOUND, STAGE)
        return Outcome(Verdict.REFUTED, STAGE, solver_word=True)

    def _failure(self, bound: float) -> Outcome:
        if self.context.deadline.expired:
            return replace(TIMED_OUT, solver_word=True, bound=bound)
        timed_out = self.last.status is SolveStatus.TIME_LIMIT
        reason = f"{self.last.message}; try {'more time' if timed_out else 'another backend'}"
        return Outcome(Verdict.OPEN, STAGE, reason, timed_out, solver_word=True, bound=bound)

    def _solve(self, slot: int) -> _End:
        collector, reduced, objective = self.collector, self.reduced, self.collector.objective
        targets, sides = case_rows(self.relaxation, slot)
        cuts: list[Array] = []
        self.bound = -math.inf
        for _ in range(_CUT_ROUNDS):
            started = time.perf_counter()
            same_units = isinstance(objective, Worst)
            encoding = lower_to_mip(reduced, targets, sides, self.deviation, cuts, same_units)
            self.context.stats.formulation_time += time.perf_counter() - started
            solution = self.last = self._run(self._program(encoding, targets))
            if solution.status is SolveStatus.INFEASIBLE:
                return _End.CLOSED
            bound = self._cost_bound(encoding, targets, solution.bound)
            if solution.point is not None:
                t = encoding.inputs(solution.point)
                taken = collector.offer(reduced.box.to_inputs(t), self.relaxation)
                if taken and isinstance(objective, Feasibility):
                    return _End.FOUND
                if not self._replays(encoding, solution.point) or self._beats(bound):
                    return _End.DOUBTFUL
            self.bound = max(self.bound, bound)
            if self.bound >= collector.limit or collector.limit < 0 <= self.bound:
                return _End.CLOSED
            if solution.status in (SolveStatus.TIME_LIMIT, SolveStatus.UNKNOWN):
                return _End.FAILED
            is_round = self.deviation is not None and self.deviation.order == 2
            if solution.point is None or (in_balls(reduced, t) and not is_round):
                break
            assert collector.polished is not None
            cuts += [self._values(t), self._values(reduced.box.from_inputs(collector.polished))]
            if len(cuts) > 2 and np.allclose(cuts[-2], cuts[-4], rtol=0, atol=1e-9):
                break
        return _End.DOUBTFUL

    def _easing(self, encoding: Encoding, targets: Array) -> float:
        if isinstance(self.collector.objective, Worst):
            return float(self.slack[targets].max()) / encoding.violation_unit
        return float((self.slack / self.reduced.output_reach)[targets].max())

    def _program(self, encoding: Encoding, targets: Array) -> Program:
        violation, objective = self._easing(encoding, targets), self.collector.objective
        if isinstance(objective, Closest):
            return encoding.nearest(encoding.program, violation, max(self.collector.limit, 0))
        if isinstance(objective, Worst):
            violation += (self.collector.limit - self.first_limit) / encoding.violation_unit
        return encoding.deepest(encoding.program, violation)

    def _cost_bound(self, encoding: Encoding, targets: Array, bound: float) -> float:
        if isinstance(self.collector.objective, Closest):
            return encoding.distance_at(bound - 1e-9)
        if isinstance(self.collector.objective, Worst):
            violation = bound - self._easing(encoding, targets)
            return self.first_limit + violation * encoding.violation_unit
        return -math.inf

    def _beats(self, bound: float) -> bool:
        """Whether polishing has just found a point below what the solver proved."""
        return self.collector.limit < min(bound, self._limit_before) - 1e-4 * abs(bound) - 1e-6

    def _values(self, t: Array) -> Array:
        return np.append(t, np.maximum(self.reduced(t[None])[0], 0))

    def _replays(self, encoding: Encoding, point: Array) -> bool:
        """Whether the network really does at the solver's point what the solver says."""
        reduced = self.reduced
        claimed = point[: reduced.width]
        drift = reduced.rows @ (claimed - self._values(encoding.inputs(point)))
        return bool((np.abs(drift) <= 1e-5 * reduced.output_reach).all())

    def _run(self, program: Program) -> Solution:
        context, started = self.context, time.perf_counter()
        self._limit_before = self.collector.limit
        enough = _DEEP_ENOUGH if isinstance(self.collector.objective, Feasibility) else None
        settings = Settings(context.deadline, context.options.solver_options, stop_at_value=enough)
        solution = guarded.solve(get_backend(context.options.backend), program, settings)
        context.program = program
        _count(context.stats, program, solution, time.perf_counter() - started)
        return solution


def _count(stats: Stats, program: Program, solution: Solution, seconds: float) -> None:
    (rows, columns), binaries = program.matrix.shape, int(program.integer.sum())
    if columns > stats.num_variables:
        stats.num_variables, stats.num_binary_variables = columns, binaries
        stats.num_structural_constraints = rows
        stats.num_total_constraints = rows + 2 * columns + binaries
    stats.solve_status = solution.status.value
    stats.primal_status = "no_solution" if solution.point is None else "feasible_point"
    stats.main_solve_wall_time += seconds
    for name, count in (
        ("main_node_count", solution.nodes),
        ("main_simplex_iterations", solution.simplex_iterations),
        ("main_barrier_iterations", solution.barrier_iterations),
    ):
        if count is not None:
            setattr(stats, name, (getattr(stats, name) or 0) + count)
    if solution.point is not None and math.isfinite(solution.bound):
        value = float(program.cost @ solution.point)
        stats.main_relative_gap = abs(value - solution.bound) / max(abs(value), 1e-10)
