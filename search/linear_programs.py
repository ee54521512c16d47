"""The programs of one case: with some ReLUs split, or with a whole pattern fixed."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from reluproof.backends import guarded
from reluproof.backends.contract import Backend, Settings, Solution
from reluproof.backends.interior_point import InteriorPoint
from reluproof.backends.registry import get_backend
from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.program import Program
from reluproof.ir.query import Distance
from reluproof.ir.reduced import Reduced
from reluproof.passes.lowering import Deviation, Encoding, lower_to_mip
from reluproof.search.relaxation import Relaxation

_CUT_ROUNDS = 25
_FEW_SQUARES = 100
_MOST_ENTRIES = 200_000  # an interior-point step cannot be interrupted, so it must be short


def with_distance(
    relaxation: Relaxation, distance: Distance | None
) -> tuple[Reduced, Deviation | None]:
    """The reduced form and the distance on it. A ball in that very distance is left out."""
    problem = relaxation.problem
    if distance is None:
        return relaxation.reduced, None
    if problem.input_layer is not None:
        inputs = np.arange(len(distance.center))
        reduced = relaxation.reduced_with((problem.input_layer, inputs))
        return reduced, Deviation.of_outputs(reduced, len(relaxation.rows) + inputs, distance)
    reduced = relaxation.reduced
    pairs = zip(reduced.box.balls, problem.region.balls, strict=True)
    balls = tuple(unit for unit, ball in pairs if ball.distance is not distance)
    reduced = replace(reduced, box=replace(reduced.box, balls=balls))
    return reduced, Deviation.of_inputs(reduced, distance)


def case_rows(relaxation: Relaxation, slot: int) -> tuple[Array, Array]:
    """The outputs of the reduced form that are the rows of an open case, and the side rows."""
    is_side = relaxation.problem.is_side[relaxation.rows]
    return np.flatnonzero(relaxation.members[slot] & ~is_side), np.flatnonzero(is_side)


@dataclass(eq=False)
class CasePrograms:
    """Never solved by the chosen backend: LPs need duals and warm starts. No result is trusted."""

    reduced: Reduced
    rows: tuple[Array, Array]
    deadline: Deadline
    deviation: Deviation | None = None
    same_units: bool = False
    _cuts: list[Array] = field(default_factory=list)

    @cached_property
    def encoding(self) -> Encoding:
        return lower_to_mip(
            self.reduced, *self.rows, self.deviation, self._cuts, self.same_units, quadratic=True
        )

    def solve(self, signs: Array, violation: float | None = None) -> tuple[Encoding, Solution]:
        """Minimise the violation or, given a limit on it, the distance."""
        for _ in range(_CUT_ROUNDS):
            encoding = self.encoding
            program = encoding.split(encoding.relaxed, signs)
            if violation is None:
                program = encoding.deepest(program)
            else:
                program = encoding.nearest(program, violation)
            solution = guarded.solve(_solver_for(program), program, Settings(self.deadline))
            self.deadline.check()
            if solution.point is None or in_balls(self.reduced, encoding.inputs(solution.point)):
                break
            self._cuts = [*self._cuts[-_CUT_ROUNDS:], solution.point[: self.reduced.width]]
            vars(self).pop("encoding", None)
        return encoding, solution


def _solver_for(program: Program) -> Backend:
    squares = 0 if program.quadratic is None else np.count_nonzero(program.quadratic)
    suits = squares > _FEW_SQUARES and program.matrix.nnz <= _MOST_ENTRIES
    return InteriorPoint() if suits else get_backend("highs")


def in_balls(reduced: Reduced, t: Array) -> bool:
    """Whether t is in the L2 balls, of which a program holds only tangents."""
    round_ones = (ball for ball in reduced.box.balls if ball.distance.order == 2)
    return all(ball.distance(t) <= ball.radius * (1 + 1e-7) for ball in round_ones)
