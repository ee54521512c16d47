"""All the cases of a problem as one MIP, whose objective is in the user's own units."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from reluproof.ir.deadline import OutOfTime
from reluproof.ir.errors import InputError
from reluproof.ir.program import Program
from reluproof.passes.lowering import lower_to_mip
from reluproof.passes.reduction import TooLarge
from reluproof.passes.tightening import plan
from reluproof.search.context import Context
from reluproof.search.linear_programs import with_distance
from reluproof.search.options import Closest, Objective, Worst
from reluproof.search.problem import Problem
from reluproof.search.relaxation import tighten


def whole_program(problem: Problem, objective: Objective, context: Context) -> Program:
    distance = objective.distance if isinstance(objective, Closest) else None
    orders = [ball.distance.order for ball in problem.region.balls]
    if 2 in orders or (distance and distance.order == 2):
        raise InputError("the L2 norm has no exact linear program; export with norm 1 or inf")
    if not problem.region.is_bounded or problem.is_empty:
        raise InputError("a MIP needs a region that is bounded and not empty; give a domain")
    algorithm, cases = context.options.tightening_algorithm, np.arange(len(problem.cases))
    if algorithm == "auto":
        algorithm = "mip" if context.options.strategy == "mip" else "slopes"
    try:
        relaxation = tighten(problem, plan(problem.network, algorithm), context, [], cases)
        if not len(relaxation.open):  # any one of the cases shows that the program is infeasible
            relaxation = replace(relaxation, open=cases[:1])
        reduced, deviation = with_distance(relaxation, distance)
    except (OutOfTime, TooLarge) as error:
        cause = str(error) or "the time limit ran out"
        raise InputError(f"the MIP could not be built: {cause}") from error
    is_side = problem.is_side[relaxation.rows]
    targets = np.flatnonzero(~is_side)
    owner = relaxation.members[:, targets].argmax(0)
    encoding = lower_to_mip(
        reduced, targets, np.flatnonzero(is_side), deviation, same_units=True, choice=owner
    )
    program = encoding.deepest(encoding.program, 0.0)
    if isinstance(objective, Worst):
        cost = program.cost * encoding.violation_unit
        program = replace(program, cost=cost, offset=-objective.offset)
    elif distance:
        program = encoding.nearest(encoding.program, 0.0)
        program = replace(program, cost=program.cost * encoding.distance_at(1))
    else:
        program = replace(program, cost=encoding.program.cost)
    return encoding.named(program)
