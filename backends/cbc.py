"""The CBC program that PuLP bundles.

PuLP's own `solve` waits with no deadline, rounds the numbers, and leaves CBC running after Ctrl-C,
so the process and its folder are managed here.
"""

import math
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.backends.cbc_options import check_accepted, option_arguments
from reluproof.backends.contract import POLL_SECONDS, Capability, Settings, Solution, SolveStatus
from reluproof.backends.files import column_names, mps_text
from reluproof.backends.inspection import dual_bound, is_feasible, objective_value
from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline, OutOfTime
from reluproof.ir.program import Program

_GRACE_SECONDS = 0.25  # for CBC to write its incumbent before it is killed
_PRUNING_MARGIN = 2e-10  # covers the allowable gap and the increment


class CbcBackend:
    name = "cbc"
    capabilities = frozenset({Capability.DUALS})

    def solve(self, program: Program, settings: Settings) -> Solution:
        started = time.perf_counter()
        try:
            solution = (_solve_mip if program.integer.any() else _solve_lp)(program, settings)
        except OutOfTime:
            solution = Solution(SolveStatus.TIME_LIMIT)
        return replace(solution, solver_time=time.perf_counter() - started)

    def check_options(self, options: Mapping[str, Any]) -> None:
        option_arguments(options)


def _solve_lp(program: Program, settings: Settings) -> Solution:
    solution = _run(program, settings, ["-initialSolve"])
    if solution.status is SolveStatus.INFEASIBLE:
        # CBC writes no ray, but the duals of the least violation are one.
        ray = _run(_least_violation(program), settings, ["-initialSolve"]).duals
        return replace(solution, duals=ray)
    if solution.status is SolveStatus.OPTIMAL and solution.duals is not None:
        return replace(solution, bound=dual_bound(program, solution.duals))
    return solution


def _least_violation(program: Program) -> Program:
    from scipy.sparse import eye_array, hstack

    rows, columns = program.matrix.shape
    return Program(
        np.concatenate([np.zeros(columns), np.ones(2 * rows)]),
        hstack([program.matrix, eye_array(rows), -eye_array(rows)], format="csr"),
        program.row_lower,
        program.row_upper,
        np.concatenate([program.lower, np.zeros(2 * rows)]),
        np.concatenate([program.upper, np.full(2 * rows, np.inf)]),
        np.zeros(columns + 2 * rows, bool),
    )


def _solve_mip(program: Program, settings: Settings) -> Solution:
    commands, enough, start = [], settings.stop_at_bound, settings.start
    if start is not None and not is_feasible(program, start, 1e-9):
        start = None
    if start is not None:
        value = objective_value(program, start)
        if settings.stop_at_value is not None and value <= settings.stop_at_value:
            return Solution(SolveStatus.STOPPED, start)
        if enough is not None and value <= enough:
            enough = None  # no such bound can be proved
    if enough is not None:
        # Under a cutoff, "infeasible" only means that no point lies below it.
        start, cutoff = None, enough + 2 * _PRUNING_MARGIN * max(abs(enough), 1)
        commands += ["-cutoff", repr(float(cutoff - program.offset))]
        if settings.stop_at_value is not None and settings.stop_at_value >= enough:
            commands += ["-maxSolutions", "1"]
    solution = _run(program, settings, [*commands, "-solve"], start)
    if solution.status is SolveStatus.INFEASIBLE and enough is not None:
        return replace(solution, status=SolveStatus.STOPPED, bound=enough)
    if solution.status is SolveStatus.OPTIMAL and solution.point is not None:
        solution = replace(
            solution, bound=objective_value(program, solution.point) - _PRUNING_MARGIN
        )
    return replace(solution, duals=None)


def _run(
    program: Program, settings: Settings, commands: list[str], start: Array | None = None
) -> Solution:
    """CBC's verdict and values. Its bound is left out: after a limit, it can be false."""
    options = option_arguments(settings.options)
    program = replace(program, offset=0.0, names=None)
    with tempfile.TemporaryDirectory(prefix="reluproof-") as name:
        folder = Path(name)
        with (folder / "program.mps").open("w", encoding="ascii") as file:
            for piece in mps_text(program):
                if settings.out_of_time:
                    raise OutOfTime
                file.write(piece)
        if start is not None:
            values = enumerate(zip(column_names(program), start.tolist(), strict=True))
            lines = (f"{index} {column} {value!r}\n" for index, (column, value) in values)
            (folder / "start.txt").write_text("".join(lines), encoding="ascii")
            options += ["-mipstart", "start.txt"]
        results = ["-solution", "verdict.txt", "-saveSolution", "values.bin"]
        log = _execute(["program.mps", *options], [*commands, *results], folder, settings)
        check_accepted(log)
        if re.search(r"There were -?\d+ errors on input", log):
            raise RuntimeError("CBC could not read the program")
        verdict = (folder / "verdict.txt").read_text(encoding="ascii").partition(" - objective")[0]
        saved = (folder / "values.bin").read_bytes()

    # Two 32-bit sizes, then doubles: the objective, row values, duals, column values and more.
    rows, columns = program.matrix.shape
    if np.frombuffer(saved, np.int32, 2).tolist() != [rows, columns]:
        raise RuntimeError("CBC solved a program of another size")
    _, duals, point, _ = np.split(
        np.frombuffer(saved, offset=16).copy(), [rows, 2 * rows, 2 * rows + columns]
    )
    counts = Solution(
        SolveStatus.UNKNOWN,
        nodes=_count(r"Enumerated nodes:\s*(\d+)", log),
        simplex_iterations=_count(r"Total iterations:\s*(\d+)", log)
        or _count(r"(\d+) iterations time", log),
    )
    if verdict == "Optimal":
        return replace(counts, status=SolveStatus.OPTIMAL, point=point, duals=duals)
    if verdict in ("Infeasible", "Integer infeasible"):
        return replace(counts, status=SolveStatus.INFEASIBLE, bound=math.inf)
    incumbent = point if is_feasible(program, point, 1e-7) else None
    if verdict.startswith("Stopped on time") or settings.out_of_time:
        return replace(counts, status=SolveStatus.TIME_LIMIT, point=incumbent)
    if "-maxSolutions" in commands and "Stopped on solution limit" in log:
        return replace(counts, status=SolveStatus.STOPPED, point=incumbent)
    return replace(counts, point=incumbent, message=f"CBC ended with {verdict!r}")


def _execute(setup: list[str], commands: list[str], folder: Path, settings: Settings) -> str:
    """Run CBC in `folder`, whose path may hold anything, and return its log."""
    from pulp import PULP_CBC_CMD

    deadline = settings.deadline
    deadline.check()
    limit = ["-seconds", repr(deadline.remaining)] if deadline.remaining < 1e6 else []
    with subprocess.Popen(
        [PULP_CBC_CMD.pulp_cbc_path, *setup, *limit, *commands],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="ascii",
        errors="replace",
    ) as process:
        try:
            log = _log_at_exit(process, settings)
        finally:
            process.kill()
            process.wait()
    if process.returncode:
        raise RuntimeError(f"CBC died with exit status {process.returncode}")
    return log


def _log_at_exit(process: subprocess.Popen[str], settings: Settings) -> str:
    limit = Deadline(settings.deadline.at + _GRACE_SECONDS)
    while not (limit.expired or settings.cancelled):
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=POLL_SECONDS)[0]
    raise OutOfTime


def _count(pattern: str, log: str) -> int | None:
    found = re.search(pattern, log)
    return int(found[1]) if found else None
