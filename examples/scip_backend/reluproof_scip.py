"""SCIP as a reluproof backend, through PySCIPOpt."""

import math
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise

import numpy as np
from pyscipopt import SCIP_PARAMSETTING, Model, Variable, quicksum
from pyscipopt.scip import ExprCons

from reluproof.backends.contract import POLL_SECONDS, Capability, Settings, Solution, SolveStatus
from reluproof.ir.deadline import OutOfTime
from reluproof.ir.errors import InputError
from reluproof.ir.program import Program

_STATUSES = {
    "optimal": SolveStatus.OPTIMAL,
    "gaplimit": SolveStatus.OPTIMAL,
    "infeasible": SolveStatus.INFEASIBLE,
    "primallimit": SolveStatus.STOPPED,
    "duallimit": SolveStatus.STOPPED,
    "timelimit": SolveStatus.TIME_LIMIT,
    "userinterrupt": SolveStatus.TIME_LIMIT,
}
# Set after the user's options, so that none can loosen them.
_FIXED = {
    "limits/gap": 1e-7,
    "limits/absgap": 1e-9,
    "numerics/feastol": 1e-9,
    "numerics/dualfeastol": 1e-7,
    "numerics/epsilon": 1e-9,
    "lp/threads": 1,
    "misc/catchctrlc": False,
}


class ScipBackend:
    name = "scip"
    capabilities = frozenset({Capability.ANYTIME_BOUND})

    def solve(self, program: Program, settings: Settings) -> Solution:
        model = _configured(settings)
        try:
            columns = _load(model, program, settings)
        except OutOfTime:
            return Solution(SolveStatus.TIME_LIMIT)
        if settings.start is not None:
            start = model.createSol()
            for column, value in zip(columns, settings.start, strict=True):
                start[column] = value
            model.addSol(start)
        model.setParam("limits/time", min(settings.deadline.remaining, model.infinity()))
        # On a thread of its own, SCIP leaves this one free to receive Ctrl-C.
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(model.optimizeNogil)
            try:
                while not (run.done() or settings.cancelled):
                    wait([run], POLL_SECONDS)
            finally:
                while not run.done():  # SCIP forgets an interrupt that comes as it starts
                    model.interruptSolve()
                    wait([run], POLL_SECONDS)
        run.result()

        status, bound = model.getStatus(), model.getDualbound()
        return Solution(
            _STATUSES.get(status, SolveStatus.UNKNOWN),
            np.array([model.getVal(column) for column in columns]) if model.getNSols() else None,
            bound if abs(bound) < model.infinity() else -math.inf,
            message=f"SCIP ended with the status {status}",
            solver_time=model.getSolvingTime(),
            nodes=model.getNTotalNodes(),
        )


def _configured(settings: Settings) -> Model:
    model = Model()
    model.hideOutput()
    model.setSeparating(SCIP_PARAMSETTING.FAST)
    for name, value in {**settings.options, **_FIXED}.items():
        try:
            model.setParam(name, value)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"SCIP has no parameter {name!r} that can be {value!r}") from error
    if settings.stop_at_value is not None:
        model.setParam("limits/primal", settings.stop_at_value)
    if settings.stop_at_bound is not None:
        model.setParam("limits/dual", settings.stop_at_bound)
    return model


def _load(model: Model, program: Program, settings: Settings) -> list[Variable]:
    parts = program.cost, program.lower, program.upper, program.integer
    columns = [
        model.addVar(obj=cost, lb=lower, ub=upper, vtype="I" if whole else "C")
        for cost, lower, upper, whole in zip(*parts, strict=True)
    ]
    model.addObjoffset(program.offset)
    matrix, infinity = program.matrix, model.infinity()
    for row, (start, stop) in enumerate(pairwise(matrix.indptr)):
        if settings.out_of_time:
            raise OutOfTime
        entries = zip(matrix.indices[start:stop], matrix.data[start:stop].tolist(), strict=True)
        total = quicksum(value * columns[index] for index, value in entries)
        lower, upper = max(program.row_lower[row], -infinity), min(program.row_upper[row], infinity)
        model.addCons(ExprCons(total, lhs=float(lower), rhs=float(upper)))
    return columns
