"""The one way to call a backend: no failure and no doubtful claim comes back as a proof."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from reluproof.backends.contract import Backend, Capability, Settings, Solution, SolveStatus
from reluproof.backends.inspection import is_feasible, objective_value
from reluproof.backends.preparation import UnsafeProgram, prepared
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.program import Program

# Well above any solver's own tolerances: these catch false claims, not rounding.
_FEASIBILITY_TOLERANCE = 1e-6
_RELATIVE_GAP, _ABSOLUTE_GAP = 1e-5, 1e-7


def solve(backend: Backend, program: Program, settings: Settings) -> Solution:
    """Solve, raising nothing but `InputError` for a bad option, and Ctrl-C.

    The option "time_limit" is in seconds for this solve, and works with every backend.
    """
    settings = _with_time_limit(settings)
    if settings.out_of_time:
        return Solution(SolveStatus.TIME_LIMIT, message="no time was left for the solver")
    if program.quadratic is not None and Capability.QUADRATIC not in backend.capabilities:
        return Solution(SolveStatus.UNKNOWN, message=f"{backend.name} has no quadratic programs")
    try:
        claim = backend.solve(prepared(program), settings)
        late = settings.out_of_time
        solution = _well_formed(claim, program)
    except InputError:
        raise
    except UnsafeProgram as error:
        return Solution(SolveStatus.UNKNOWN, message=f"{backend.name} was not asked: {error}")
    except (Exception, SystemExit) as error:
        status = SolveStatus.TIME_LIMIT if settings.out_of_time else SolveStatus.UNKNOWN
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return Solution(status, message=f"{backend.name} failed with {cause}")

    if fault := _contradiction(solution, program, settings):
        status = SolveStatus.TIME_LIMIT if late else SolveStatus.UNKNOWN
        return _without_proof(solution, status, f"{backend.name} {fault}")
    if solution.status is SolveStatus.UNKNOWN:
        message = solution.message or f"{backend.name} gave no answer and no reason"
        return _without_proof(solution, SolveStatus.UNKNOWN, message)
    if late or solution.status is SolveStatus.TIME_LIMIT:
        # A solver that is cut short may call a feasible program infeasible.
        message = f"{backend.name} ran out of time"
        if solution.status is not SolveStatus.TIME_LIMIT:
            message += f", so its answer ({solution.status}) is not trusted"
        elif Capability.ANYTIME_BOUND in backend.capabilities:
            return replace(solution, message=message)
        return _without_proof(solution, SolveStatus.TIME_LIMIT, message)
    return solution


def check_options(backend: Backend, options: Mapping[str, Any]) -> None:
    """Refuse a bad option without solving, as far as the backend has a way to tell."""
    own = _with_time_limit(Settings(options=options)).options
    if own and hasattr(backend, "check_options"):
        backend.check_options(own)


def _with_time_limit(settings: Settings) -> Settings:
    if "time_limit" not in settings.options:
        return settings
    options = dict(settings.options)
    seconds = options.pop("time_limit")
    if seconds is not None and not (isinstance(seconds, Real) and float(seconds) >= 0):
        raise InputError(f"the solver option time_limit is {seconds!r}; give seconds, from 0 up")
    deadline = settings.deadline.within(None if seconds is None else float(seconds))
    return replace(settings, deadline=deadline, options=options)


def _well_formed(claim: Any, program: Program) -> Solution:
    if not isinstance(claim, Solution):
        raise TypeError(f"it returned a {type(claim).__name__}, not a Solution")
    if math.isnan(claim.bound):
        raise ValueError("its bound is NaN")
    rows, columns = program.matrix.shape
    return replace(
        claim,
        status=SolveStatus(claim.status),
        bound=float(claim.bound),
        point=_vector(claim.point, columns, "point"),
        duals=_vector(claim.duals, rows, "duals"),
    )


def _vector(values: Any, size: int, name: str) -> Array | None:
    if values is None:
        return None
    vector = np.asarray(values, np.float64)
    if vector.shape != (size,):
        raise ValueError(f"the shape of its {name} is {vector.shape}, not ({size},)")
    if not np.isfinite(vector).all():
        raise ValueError(f"there is NaN or infinity in its {name}")
    return vector


def _contradiction(solution: Solution, program: Program, settings: Settings) -> str | None:
    """How the solver's claim conflicts with the program, or with a point that is known."""
    status, point, bound = solution.status, solution.point, solution.bound
    if status is SolveStatus.INFEASIBLE:
        if any(p is not None and is_feasible(program, p, 0.0) for p in (point, settings.start)):
            return "called a program infeasible that has a feasible point"
        return None
    if bound == math.inf:
        return "gave an infinite bound without proving infeasibility"
    if point is None:
        return "claimed an optimum without a point" if status is SolveStatus.OPTIMAL else None
    if not is_feasible(program, point, _FEASIBILITY_TOLERANCE):
        return "offered a point that violates the program"
    value = objective_value(program, point)
    allowed = max(_RELATIVE_GAP * abs(value), _ABSOLUTE_GAP * max(abs(program.offset), 1))
    if bound > value + allowed:
        return f"gave the bound {bound:.9g}, above its own point's value {value:.9g}"
    if status is SolveStatus.OPTIMAL and bound < value - allowed:
        return f"called the value {value:.9g} optimal, with a bound of only {bound:.9g}"
    return None


def _without_proof(solution: Solution, status: SolveStatus, message: str) -> Solution:
    """The point stays: it is only ever a candidate."""
    return replace(solution, status=status, bound=-math.inf, duals=None, message=message)
