"""The HiGHS backend, through highspy."""

import math
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from reluproof.backends.contract import Capability, Settings, Solution, SolveStatus
from reluproof.backends.highs_runs import SupervisedRun
from reluproof.backends.inspection import dual_bound
from reluproof.ir.program import Program

_STATUSES = {
    "kOptimal": SolveStatus.OPTIMAL,
    "kInfeasible": SolveStatus.INFEASIBLE,
    "kTimeLimit": SolveStatus.TIME_LIMIT,
    "kInterrupt": SolveStatus.STOPPED,
    "kObjectiveTarget": SolveStatus.STOPPED,
}
_ROW_WISE, _MINIMISE, _TRIANGULAR, _FEASIBLE = 2, 1, 1, 2
# Most LPs end well within this time, and so never pay for a thread and callbacks.
_UNSUPERVISED_SECONDS = 0.2

_thread = threading.local()


class HighsBackend:
    name = "highs"
    capabilities = frozenset({Capability.DUALS, Capability.QUADRATIC, Capability.ANYTIME_BOUND})

    def solve(self, program: Program, settings: Settings) -> Solution:
        started = time.perf_counter()
        if program.integer.any():
            solution = _solve_mip(program, settings)
        elif program.quadratic is not None and program.quadratic.any():
            solution = _solve_qp(program, settings)
        else:
            solution = _solve_lp(program, settings)
        return replace(solution, solver_time=time.perf_counter() - started)

    def check_options(self, options: Mapping[str, Any]) -> None:
        _new_highs(Settings(options=options))


def _new_highs(settings: Settings) -> Any:
    from reluproof.backends.highs_options import configured  # imports highspy

    return configured(settings.options)


def _require(status: Any, action: str) -> None:
    # A warning counts too: it is the only sign that HiGHS dropped an entry.
    if status.name != "kOk":
        raise RuntimeError(f"HiGHS could not {action} as given")


def _load(highs: Any, program: Program) -> None:
    matrix = program.matrix
    status = highs.passModel(
        *matrix.shape[::-1],
        matrix.nnz,
        _ROW_WISE,
        _MINIMISE,
        program.offset,
        program.cost,
        program.lower,
        program.upper,
        program.row_lower,
        program.row_upper,
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data,
        program.integer.astype(np.int32),
    )
    _require(status, "load the program")


def _status(highs: Any) -> tuple[SolveStatus, str]:
    reported = highs.getModelStatus()
    status = _STATUSES.get(reported.name, SolveStatus.UNKNOWN)
    if status is SolveStatus.UNKNOWN:
        return status, f"HiGHS ended with the status {highs.modelStatusToString(reported)!r}"
    return status, ""


def _solve_mip(program: Program, settings: Settings) -> Solution:
    highs = _new_highs(settings)
    _load(highs, program)
    if settings.start is not None:
        columns = np.arange(len(program.cost), dtype=np.int32)
        highs.setSolution(len(columns), columns, settings.start.clip(program.lower, program.upper))
    if settings.stop_at_value is not None:
        highs.setOptionValue("objective_target", float(settings.stop_at_value))
    highs.setOptionValue("time_limit", settings.deadline.remaining)
    run = SupervisedRun(highs, settings)
    if not run.finish():
        return Solution(SolveStatus.TIME_LIMIT, run.point, _proven(run.bound))
    (status, message), info = _status(highs), highs.getInfo()
    found = info.primal_solution_status == _FEASIBLE
    return Solution(
        status,
        np.array(highs.getSolution().col_value) if found else None,
        math.inf if status is SolveStatus.INFEASIBLE else _proven(info.mip_dual_bound),
        message=message,
        nodes=max(info.mip_node_count, 0),
        simplex_iterations=max(info.simplex_iteration_count, 0),
        barrier_iterations=max(info.ipm_iteration_count, 0),
    )


def _proven(bound: float) -> float:
    """Only the status may say that a program is infeasible."""
    return bound if math.isfinite(bound) else -math.inf


def _solve_qp(program: Program, settings: Settings) -> Solution:
    assert program.quadratic is not None
    highs = _new_highs(settings)
    _load(highs, program)
    curved = program.quadratic > 0
    starts = np.concatenate([[0], np.cumsum(curved)]).astype(np.int32)
    entries = np.flatnonzero(curved).astype(np.int32), 2.0 * program.quadratic[curved]
    status = highs.passHessian(len(curved), int(starts[-1]), _TRIANGULAR, starts, *entries)
    _require(status, "load the quadratic cost")
    highs.setOptionValue("qp_regularization_value", 0.0)
    # The active-set method can cycle, and nothing interrupts it.
    highs.setOptionValue("qp_iteration_limit", 1000 + 20 * sum(program.matrix.shape))
    highs.setOptionValue("time_limit", settings.deadline.remaining)
    if not SupervisedRun(highs, settings).finish():
        return Solution(SolveStatus.TIME_LIMIT)
    if _status(highs)[0] is SolveStatus.INFEASIBLE:
        return _solve_lp(replace(program, quadratic=None), settings)  # which has a ray
    solution = _continuous_solution(highs)
    if solution.duals is None:
        return solution
    return replace(solution, bound=dual_bound(program, solution.duals))


class _WarmModel:
    """One thread's HiGHS object for LPs, and what it holds.

    The dual simplex method serves even when only the cost changes: every column is bounded, so
    bound flips restore dual feasibility, where the primal method would pivot once for each input.
    """

    def __init__(self, settings: Settings) -> None:
        self.options = dict(settings.options)
        self.highs = _new_highs(settings)
        self._held: Program | None = None

    def hold(self, program: Program) -> bool:
        """Load the program, keeping the basis if the matrix is the same, and say whether it was."""
        highs, held = self.highs, self._held
        warm = held is not None and held.matrix is program.matrix
        if held is None or not warm:
            _load(highs, program)
        else:
            columns = (held.lower != program.lower) | (held.upper != program.upper)
            rows = (held.row_lower != program.row_lower) | (held.row_upper != program.row_upper)
            for change, changed, values in (
                (highs.changeColsCost, held.cost != program.cost, [program.cost]),
                (highs.changeColsBounds, columns, [program.lower, program.upper]),
                (highs.changeRowsBounds, rows, [program.row_lower, program.row_upper]),
            ):
                if len(at := np.flatnonzero(changed).astype(np.int32)):
                    _require(change(len(at), at, *(part[at] for part in values)), "change the LP")
            if held.offset != program.offset:
                _require(highs.changeObjectiveOffset(program.offset), "change the LP")
        # Copies, since a caller may write the next program into the same arrays.
        vectors = ("cost", "lower", "upper", "row_lower", "row_upper")
        self._held = replace(program, **{name: getattr(program, name).copy() for name in vectors})
        return warm

    def run(self, settings: Settings) -> Solution | None:
        """None if HiGHS had to be left running."""
        highs = self.highs
        # The limit of an LP counts every run of the object.
        first = min(settings.deadline.remaining, _UNSUPERVISED_SECONDS)
        highs.setOptionValue("time_limit", highs.getRunTime() + first)
        if highs.run().name == "kError":
            # Other code on this thread may have started HiGHS with another number of threads.
            highs.resetGlobalScheduler(True)
            highs.run()
        if _status(highs)[0] is SolveStatus.TIME_LIMIT and not settings.out_of_time:
            highs.setOptionValue("time_limit", highs.getRunTime() + settings.deadline.remaining)
            if not SupervisedRun(highs, settings).finish():
                return None
        return _continuous_solution(highs)


def _solve_lp(program: Program, settings: Settings) -> Solution:
    # The model is put back only after a clean run, so no failure reaches the next program.
    model = vars(_thread).pop("model", None)
    if model is None or model.options != settings.options:
        model = _WarmModel(settings)
    warm = model.hold(program)
    solution = model.run(settings)
    if solution is None:
        return Solution(SolveStatus.TIME_LIMIT)
    if solution.status is SolveStatus.UNKNOWN:
        return _solve_lp(program, settings) if warm else solution  # the old basis may be at fault
    _thread.model = model
    return solution


def _continuous_solution(highs: Any) -> Solution:
    (status, message), point, duals, bound = _status(highs), None, None, -math.inf
    simplex, barrier = (
        max(highs.getInfoValue(f"{kind}_iteration_count")[1], 0) for kind in ("simplex", "ipm")
    )
    if status is SolveStatus.OPTIMAL:
        values = highs.getSolution()
        point, bound = np.array(values.col_value), highs.getObjectiveValue()
        duals = np.array(values.row_dual) if values.dual_valid else None
    elif status is SolveStatus.INFEASIBLE:
        _, has_ray, ray = highs.getDualRay()
        duals, bound = np.array(ray) if has_ray else None, math.inf
    return Solution(
        status, point, bound, duals, message, simplex_iterations=simplex, barrier_iterations=barrier
    )
