"""Ways to bound outputs of a reduced network from below, past what plain linear bounds give."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from reluproof.backends import guarded
from reluproof.backends.contract import Backend, Capability, Settings, Solution, SolveStatus
from reluproof.backends.registry import get_backend
from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers
from reluproof.ir.deadline import Deadline
from reluproof.ir.program import Program
from reluproof.ir.reduced import Reduced
from reluproof.ir.stats import Stats
from reluproof.passes.ascent import F32, Ascent, initial_slopes
from reluproof.passes.conditioning import sensitivity, well_conditioned
from reluproof.passes.duality import dual_bound, quadratic_bound
from reluproof.passes.lifting import lift
from reluproof.passes.lowering import lower_to_mip
from reluproof.passes.quadratic import RANK, QuadraticAscent

SECONDS_PER_SOLVE = 20.0
_SLOPE_STEPS, _QUADRATIC_STEPS = 8, 24
_SOLVER_TOLERANCE = 2e-9  # per scaled variable, taken off every bound that a MIP solver gives

# Some outputs, their bounds, and the multipliers that prove them; None on a solver's word.
Refinement = tuple[Array, Array, Multipliers | None]


@dataclass(frozen=True, eq=False)
class Refiners:
    """Each method takes a form whose last `sides` outputs are known to be at most zero, and
    yields bounds on the others until it is done or out of time."""

    deadline: Deadline = field(default_factory=Deadline)
    backend: str | Backend = "highs"
    options: Mapping[str, Any] = field(default_factory=dict)
    until_stable: bool = False  # a bound of zero is as good as any above it
    stats: Stats = field(default_factory=Stats)
    map: Callable[..., Iterable[Any]] = map
    products: float = np.inf  # the most work that an ascent may take on one layer

    def slopes(self, reduced: Reduced, sides: int) -> Iterable[Refinement]:
        def refine(outputs: Array) -> Refinement:
            ascent = Ascent(reduced, *_start(reduced, outputs))
            found = ascent.run(_SLOPE_STEPS, 0.4, self.deadline, self._goal).multipliers
            return outputs, dual_bound(reduced, found, reduced.lower, reduced.upper), found

        return self.map(refine, _batches(reduced.outputs - sides, 128))

    def quadratic(self, reduced: Reduced, sides: int) -> Iterable[Refinement]:
        def refine(outputs: Array) -> Refinement:
            ascent = QuadraticAscent(lifted, *_start(reduced, outputs))
            ascent.run(_QUADRATIC_STEPS, 0.4, self.deadline)
            found = ascent.multipliers(np.arange(len(outputs)), self.deadline)
            return outputs, quadratic_bound(lifted, found, reduced.lower, reduced.upper), found

        lifted = lift(reduced)
        return self.map(refine, _batches(reduced.outputs - sides, 12))

    @property
    def _goal(self) -> float:
        return 0.0 if self.until_stable else np.inf

    def lp(self, reduced: Reduced, sides: int) -> Iterable[Refinement]:
        """Recomputed from the duals, so that no solver tolerance can make a bound wrong."""
        backend = get_backend(self.backend)
        if Capability.DUALS not in backend.capabilities:
            backend = get_backend("highs")
        count = reduced.outputs - sides
        encoding = lower_to_mip(reduced, sides=count + np.arange(sides))
        for output in range(count):
            solution = self._solve(backend, _minimising(encoding.relaxed, reduced, output), None)
            if solution.status is SolveStatus.OPTIMAL and solution.duals is not None:
                found = encoding.multipliers(solution.duals * reduced.output_reach[output])
                found.outputs[0, output] = 1
                bound = dual_bound(reduced, found, reduced.lower, reduced.upper)
                yield np.array([output]), bound, found

    def mip(self, reduced: Reduced, sides: int) -> Iterable[Refinement]:
        backend, count = get_backend(self.backend), reduced.outputs - sides
        margins = _SOLVER_TOLERANCE * sensitivity(reduced)
        for output in np.flatnonzero(well_conditioned(reduced)[:count]):
            part = reduced.part(np.append(output, count + np.arange(sides)))
            if not part.neurons:
                continue
            encoding = lower_to_mip(part, sides=1 + np.arange(sides))
            unit, constant = part.output_reach[0], part.offset[part.neurons]
            margin = margins[output] + part.error[part.neurons]
            enough = (2 * margin - constant) / unit if self.until_stable else None
            solution = self._solve(backend, _minimising(encoding.program, part, 0), enough)
            bound = solution.bound * unit + constant - margin
            if solution.point is not None:
                # A bound is void if the solver's own point refutes it, or is no true point.
                value = part(encoding.inputs(solution.point)[None])[1][0, 0]
                claimed = solution.point[: part.width] @ part.rows[0]
                if value < bound or abs(value - claimed - constant) > 1e-5 * unit:
                    continue
            if np.isfinite(bound):
                yield np.array([output]), np.array([bound]), None

    def _solve(self, backend: Backend, program: Program, enough: float | None) -> Solution:
        self.deadline.check()
        options = dict(self.options)
        deadline = self.deadline.within(options.pop("time_limit", SECONDS_PER_SOLVE))
        started, stats = time.perf_counter(), self.stats
        solution = guarded.solve(
            backend, program, Settings(deadline, options, stop_at_bound=enough)
        )
        stats.bound_request_count += 1
        stats.bound_solver_call_count += 1
        stats.bound_solver_wall_time += time.perf_counter() - started
        stats.bound_solver_reported_time += solution.solver_time or 0
        stats.bound_simplex_iterations += solution.simplex_iterations or 0
        stats.bound_barrier_iterations += solution.barrier_iterations or 0
        stats.bound_node_count += solution.nodes or 0
        stats.bound_optimal_count += solution.status is SolveStatus.OPTIMAL
        stats.bound_time_limit_count += solution.status is SolveStatus.TIME_LIMIT
        return solution


def ascent_products(step: str, bounds: int, matrix_size: int) -> int:
    """About how much work a method takes; 0 for those that use a solver."""
    passes = {"slopes": _SLOPE_STEPS, "quadratic": _QUADRATIC_STEPS * RANK}.get(step, 0)
    return passes * bounds * matrix_size


def _batches(count: int, size: int) -> list[Array]:
    return np.array_split(np.arange(count), -(-count // size))


def _start(reduced: Reduced, outputs: Array) -> tuple[Array, Array, Array, Array]:
    weights = (outputs[:, None] == np.arange(reduced.outputs)).astype(F32)
    return reduced.lower, reduced.upper, initial_slopes(reduced.lower, reduced.upper), weights


def _minimising(program: Program, reduced: Reduced, output: int) -> Program:
    cost = np.zeros_like(program.cost)
    row = reduced.rows[output]
    cost[: len(row)] = row / reduced.output_reach[output]
    return replace(program, cost=cost)
