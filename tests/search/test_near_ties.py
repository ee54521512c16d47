"""The last proof of an optimisation is a near tie, which the coarse bounds cannot close."""

import math

import numpy as np
import pytest

import reluproof as rp
from reluproof.search import polishing, relu_splitting
from support.small_networks import random_chain


def closest(network, x, **options):
    return rp.find_adversarial_example(
        network, x, norm_order=math.inf, domain=(-1, 1), time_limit=60, **options
    )


def test_a_tree_of_quadratic_bounds_hands_over_and_closes(monkeypatch):
    monkeypatch.setattr(relu_splitting, "_MANY_RELUS", 0)
    monkeypatch.setattr(relu_splitting, "_QUADRATIC_LEVELS", 0)
    network, x = random_chain([16, 28, 2]), np.zeros(16)
    found, expected = closest(network, x), closest(network, x, strategy="mip")
    assert found.optimal and found.decided_by == "ReLU splitting"
    assert found.objective_value == pytest.approx(expected.objective_value, rel=1e-4)


def test_an_optimum_within_float32_rounding_still_gets_a_near_bound():
    network_file, digits = rp.demo_files()
    network, x = rp.load_network(network_file), rp.load_dataset(digits).inputs[0]
    result = rp.find_adversarial_example(network, x, norm_order=math.inf, arithmetic="float32")
    assert not result.optimal and result.proof == "bounds"
    assert 0.98 * result.objective_value < result.objective_bound < result.objective_value


@pytest.mark.parametrize("few_relus", [0, polishing._FEW_RELUS])
def test_bisection_over_few_parameters_ends_at_the_optimum(monkeypatch, few_relus):
    monkeypatch.setattr(polishing, "_FEW_RELUS", few_relus)
    network, x = random_chain([8, 12, 3]), np.linspace(-0.8, 0.8, 8)
    family = rp.BrightnessContrast(1, 1)
    found = closest(network, x, perturbation=family)
    expected = closest(network, x, perturbation=family, strategy="mip")
    assert found.optimal and found.objective_value > 0
    assert found.objective_value == pytest.approx(expected.objective_value, rel=1e-4)
