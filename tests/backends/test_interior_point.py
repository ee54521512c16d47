"""The interior-point method's duals prove its answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from reluproof.backends import guarded
from reluproof.backends.contract import Settings
from reluproof.backends.inspection import dual_bound
from reluproof.backends.interior_point import InteriorPoint
from reluproof.ir.program import Program


def nearest(upper):
    """The least |x|^2 + 1 with x0 + x1 >= 2, x2 <= -1 and x3 = 0.5."""
    return Program(
        cost=np.zeros(4),
        matrix=csr_array(np.array([[1.0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])),
        row_lower=np.array([2, -np.inf, 0.5]),
        row_upper=np.array([np.inf, -1, 0.5]),
        lower=np.full(4, -2.0),
        upper=np.array([0.75, upper, 2, 2]),
        integer=np.zeros(4, bool),
        offset=1.0,
        quadratic=np.ones(4),
    )


def test_the_duals_meet_the_optimum():
    program = nearest(2)
    solution = guarded.solve(InteriorPoint(), program, Settings())
    assert solution.point == pytest.approx([0.75, 1.25, -1, 0.5], abs=1e-9)
    assert [solution.bound, dual_bound(program, solution.duals)] == pytest.approx([4.375] * 2)


def test_an_infeasible_program_has_a_ray():
    program = nearest(1)
    solution = guarded.solve(InteriorPoint(), program, Settings())
    assert solution.status == "infeasible"
    assert dual_bound(replace(program, quadratic=None, offset=0.0), solution.duals) > 0
