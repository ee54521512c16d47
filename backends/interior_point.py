"""Large quadratic programs through Clarabel, as HiGHS's active-set method takes cubic time."""

import numpy as np

from reluproof.backends.contract import Capability, Settings, Solution, SolveStatus
from reluproof.ir.program import Program

_TOLERANCE = 1e-11


class InteriorPoint:
    """Proposes points and duals for the search. It is not registered, as it solves no MIP."""

    name = "clarabel"
    capabilities = frozenset({Capability.DUALS, Capability.QUADRATIC})

    def solve(self, program: Program, settings: Settings) -> Solution:
        import clarabel
        from scipy import sparse

        assert program.quadratic is not None
        rows = sparse.vstack([program.matrix, sparse.eye(len(program.cost))], "csr")
        lower = np.concatenate([program.row_lower, program.lower])
        upper = np.concatenate([program.row_upper, program.upper])
        equal = lower == upper
        capped, floored = (np.isfinite(end) & ~equal for end in (upper, lower))

        options = clarabel.DefaultSettings()
        options.verbose, options.max_threads = False, 1
        options.time_limit = settings.deadline.remaining
        options.tol_feas = options.tol_gap_abs = options.tol_gap_rel = _TOLERANCE
        found = clarabel.DefaultSolver(
            sparse.diags(2 * program.quadratic, format="csc"),
            program.cost,
            sparse.vstack([rows[equal], rows[capped], -rows[floored]], "csc"),
            np.concatenate([upper[equal], upper[capped], -lower[floored]]),
            [
                clarabel.ZeroConeT(equal.sum()),
                clarabel.NonnegativeConeT(capped.sum() + floored.sum()),
            ],
            options,
        ).solve()
        duals, row_count = np.zeros(len(lower)), len(program.row_lower)
        parts = np.split(np.array(found.z), np.cumsum([equal.sum(), capped.sum()]))
        for members, sign, part in zip((equal, capped, floored), (-1, -1, 1), parts, strict=True):
            duals[members] += sign * part
        if str(found.status) == "PrimalInfeasible":
            return Solution(SolveStatus.INFEASIBLE, None, np.inf, duals[:row_count])
        if str(found.status) not in ("Solved", "AlmostSolved"):
            return Solution(SolveStatus.UNKNOWN, message=f"Clarabel ended with {found.status}")
        point = np.clip(found.x, program.lower, program.upper)
        return Solution(
            SolveStatus.OPTIMAL, point, found.obj_val + program.offset, duals[:row_count]
        )
