"""The closest example in L2 over many inputs, which an interior-point method polishes."""

import numpy as np
import pytest

import reluproof as rp
from reluproof.backends.interior_point import InteriorPoint
from support.small_networks import chain


def test_the_distance_to_a_corner_is_exact(monkeypatch):
    solved, solve = [], InteriorPoint.solve
    monkeypatch.setattr(InteriorPoint, "solve", lambda *a: solved.append(solve(*a)) or solved[-1])
    # Class 1 needs relu(1 - a) + relu(2 - b) <= 0.5, for orthonormal a and b.
    # The nearest such point is the corner a = 1, b = 1.5.
    rows = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 2)))[0].T
    network = chain((-rows, [1, 2]), ([[1, 1], [0, 0]], [0, 0.5]))
    result = rp.find_adversarial_example(network, np.zeros(300), norm_order=2, domain=(-1, 1))
    assert result.optimal and result.objective_value == pytest.approx(np.hypot(1, 1.5), rel=3e-5)
    assert any(solution.point is not None for solution in solved)
