"""What every backend must get right. Run it with `python -m reluproof.backends.conformance NAME`.

Each function in `CHECKS` takes a backend and raises `ConformanceError`. They call the backend
directly, since `guarded.solve` would hide the faults that they look for.
"""

import copy
import math
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from reluproof.backends import samples
from reluproof.backends.contract import Backend, Capability, Settings, Solution, SolveStatus
from reluproof.backends.inspection import dual_bound, is_feasible, objective_value
from reluproof.backends.registry import get_backend
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError
from reluproof.ir.program import Program

Check = Callable[[Backend], None]
CHECKS: list[Check] = []

_FEASIBILITY_TOLERANCE = 1e-7
_SECONDS_PER_SOLVE = 20  # for programs that should take milliseconds
_OVERSHOOT_SECONDS = 1


class ConformanceError(AssertionError):
    """The backend broke the contract."""


def failures(backend: str | Backend) -> dict[str, str]:
    """Run every check. The result maps the name of each one that failed to the reason."""
    backend, found = get_backend(backend), {}
    for check in CHECKS:
        try:
            check(backend)
        except Exception as error:
            found[check.__name__] = f"{type(error).__name__}: {error}"
    return found


def _check(function: Check) -> Check:
    CHECKS.append(function)
    return function


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ConformanceError(complaint)


def _gap(value: float) -> float:
    return max(1e-6 * abs(value), 1e-8)


def _solve(
    backend: Backend, program: Program, minimum: float, settings: Settings | None = None
) -> Solution:
    """Solve, and check what must hold under any status. The true minimum is at most `minimum`."""
    settings, before = settings or Settings(), copy.deepcopy(program)
    deadline = settings.deadline.within(_SECONDS_PER_SOLVE)
    solution = backend.solve(program, replace(settings, deadline=deadline))
    _require(isinstance(solution, Solution), f"it returned {solution!r}, not a Solution")
    for name in ("cost", "matrix", "row_lower", "row_upper", "lower", "upper", "integer"):
        changed = (getattr(program, name) != getattr(before, name)).sum()
        _require(not changed, f"it changed the program's {name}")
    _require(
        minimum == math.inf or solution.status != SolveStatus.INFEASIBLE,
        "it called a feasible program infeasible",
    )
    _require(
        solution.bound <= minimum + _gap(minimum),
        f"its bound {solution.bound} is not at or below the feasible value {minimum}",
    )
    if solution.point is not None:
        _require(np.shape(solution.point) == program.cost.shape, "its point has the wrong shape")
        feasible = is_feasible(program, np.asarray(solution.point), _FEASIBILITY_TOLERANCE)
        _require(feasible, "its point violates the program")
    return solution


def _require_status(solution: Solution, status: SolveStatus) -> None:
    complaint = f"the status is {solution.status}, not {status}. {solution.message}"
    _require(solution.status == status, complaint)


def _require_optimum(program: Program, solution: Solution, minimum: float) -> None:
    _require_status(solution, SolveStatus.OPTIMAL)
    _require(solution.point is not None, "it claimed an optimum without a point")
    value = objective_value(program, np.asarray(solution.point))
    _require(abs(value - minimum) <= _gap(minimum), f"it found {value}; the minimum is {minimum}")
    _require(
        solution.bound >= minimum - 2 * _gap(minimum),
        f"its bound {solution.bound} is too far below the optimum {minimum}",
    )


def _finds(
    backend: Backend, program: Program, minimum: float, settings: Settings | None = None
) -> None:
    solution = _solve(backend, program, minimum, settings)
    _require_optimum(program, solution, minimum)
    if Capability.DUALS in backend.capabilities and not program.integer.any():
        duals = np.asarray(solution.duals)
        _require(duals.shape == program.row_lower.shape, "it gave no dual per row")
        proved = dual_bound(program, duals)
        _require(proved >= minimum - _gap(minimum), f"its duals prove {proved}, not {minimum}")


def _refutes(backend: Backend, program: Program) -> None:
    solution = _solve(backend, program, math.inf)
    _require_status(solution, SolveStatus.INFEASIBLE)
    if solution.duals is not None:
        bare = replace(program, cost=0 * program.cost, offset=0.0, quadratic=None)
        _require(dual_bound(bare, np.asarray(solution.duals)) > 0, "its Farkas ray proves nothing")


@_check
def solves_a_linear_program(backend: Backend) -> None:
    _finds(backend, *samples.every_kind_of_row())


@_check
def solves_programs_with_no_rows_or_no_cost(backend: Backend) -> None:
    for integer in (False, True):
        box = samples.program([1, -2, 0], [], lower=-1, upper=3, integer=integer, offset=2)
        _finds(backend, box, -5)
        _finds(backend, samples.program([0, 0], [1, 1], 1, 1, integer=integer), 0)


@_check
def keeps_integers_whole(backend: Backend) -> None:
    _finds(backend, samples.program([-1, 1], 2 * np.eye(2), -7, 9, -10, 10, integer=True), -7)
    for seed in range(3):
        _finds(backend, *samples.knapsack(seed))


@_check
def solves_relu_encodings(backend: Backend) -> None:
    for seed in range(5):
        _finds(backend, *samples.relu_sum(seed))


@_check
def closes_the_gap(backend: Backend) -> None:
    """Many points lie within the default gaps of most solvers."""
    for seed in range(3):
        program, minimum = samples.knapsack(seed, spread=1e-4)
        _finds(backend, program, minimum)
        _finds(backend, replace(program, offset=program.offset - minimum + 1e-3), 1e-3)


@_check
def proves_infeasibility(backend: Backend) -> None:
    _refutes(backend, samples.program([1, 1], [[1, 1], [1, -1]], [1.5, 0.75], np.inf))
    _refutes(backend, samples.program([1, 1], [0, 0], 1, 2))
    _refutes(backend, samples.program([1, 1], [2, 2], 1, 1, integer=True))


@_check
def tells_a_sliver_from_nothing(backend: Backend) -> None:
    for integer in (False, [True, False]):
        _finds(backend, samples.program([0, 1], [1, 1], 2 - 1e-9, integer=integer), 1 - 1e-9)
        _refutes(backend, samples.program([0, 1], [1, 1], 2 + 1e-6, integer=integer))


@_check
def follows_changes_around_one_matrix(backend: Backend) -> None:
    """A model that is kept warm must not keep anything stale."""
    program, minimum = samples.every_kind_of_row()
    _finds(backend, program, minimum)
    _finds(backend, replace(program, cost=-program.cost, offset=0.0), -19)
    _finds(backend, replace(program, lower=np.array([-5.0, 0, -5, -5])), minimum + 4)
    _finds(backend, replace(program, row_upper=program.row_upper + np.eye(6)[0]), minimum - 1)
    _refutes(backend, replace(program, lower=np.array([2.0, -5, -5, -5])))
    _finds(backend, replace(program, integer=np.arange(4) == 0), minimum + 0.5)
    _finds(backend, program, minimum)


@_check
def solves_a_quadratic_program(backend: Backend) -> None:
    if Capability.QUADRATIC in backend.capabilities:
        linear = samples.program([0, 0, 1], [1, 1, 1], 4, lower=0, upper=[5, 5, 1], offset=1)
        program = replace(linear, quadratic=np.array([1.0, 2, 0]))
        _finds(backend, program, 8)
        _refutes(backend, replace(program, row_lower=np.array([12.0])))


@_check
def takes_a_start_as_a_hint_only(backend: Backend) -> None:
    program, minimum = samples.knapsack(0)
    for start in (0 * program.cost, 0 * program.cost + 1):  # feasible but poor, then infeasible
        _finds(backend, program, minimum, Settings(start=start))


@_check
def stops_early_only_as_asked(backend: Backend) -> None:
    program, minimum = samples.knapsack(1)
    for level in (minimum - 0.5, minimum + 0.5):
        for value, bound in ((level, None), (None, level), (level, level)):
            solution = _solve(
                backend, program, minimum, Settings(stop_at_value=value, stop_at_bound=bound)
            )
            if solution.status != SolveStatus.STOPPED:
                _require_optimum(program, solution, minimum)
                continue
            found = math.inf if solution.point is None else objective_value(program, solution.point)
            _require(
                (value is not None and found <= value)
                or (bound is not None and solution.bound >= bound),
                "it stopped with neither a good enough point nor a high enough bound",
            )


@_check
def keeps_the_deadline(backend: Backend) -> None:
    program, _ = samples.market_split()
    for seconds in (0, 0.02, 0.3):
        deadline = Deadline.after(seconds)
        solution = _solve(backend, program, 0.0, Settings(deadline))
        overshoot = time.monotonic() - deadline.at
        _require(overshoot <= _OVERSHOOT_SECONDS, f"it came back {overshoot:.1f} s late")
        _require_status(solution, SolveStatus.TIME_LIMIT)


@_check
def stops_when_cancelled(backend: Backend) -> None:
    cancel, seconds = threading.Event(), 0.1
    threading.Timer(seconds, cancel.set).start()
    deadline = Deadline.after(seconds + _OVERSHOOT_SECONDS)
    solution = _solve(backend, samples.market_split()[0], 0.0, Settings(deadline, cancel=cancel))
    _require(not deadline.expired, "it went on after `cancel` was set")
    _require_status(solution, SolveStatus.TIME_LIMIT)


@_check
def refuses_an_unknown_option(backend: Backend) -> None:
    try:
        backend.solve(samples.knapsack(0)[0], Settings(options={"no_such_option": 1}))
    except InputError:
        return
    raise ConformanceError("it accepted the option no_such_option instead of raising InputError")


@_check
def serves_several_threads(backend: Backend) -> None:
    with ThreadPoolExecutor(2) as pool:
        cases = [samples.every_kind_of_row(), samples.relu_sum(0), samples.knapsack(0)] * 2
        for future in [pool.submit(_finds, backend, *case) for case in cases]:
            future.result()


def main(names: list[str]) -> int:
    """The exit status: 0 if every named backend conforms, 1 if one does not, 2 on bad input."""
    status = 0
    try:
        if not names:
            raise InputError("name a backend: python -m reluproof.backends.conformance NAME")
        for name in names:
            found = failures(name)
            for check, reason in found.items():
                print(f"{name} fails {check}: {reason}")
            print(f"{name} passes {len(CHECKS) - len(found)} of {len(CHECKS)} checks")
            status |= bool(found)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
