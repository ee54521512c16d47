"""The cascade, the MIP strategy and the enumeration of ReLU patterns agree."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reluproof as rp
from support.enumeration import best_lead_and_distance, exact_range
from support.random_networks import dense_layers, generators
from support.small_networks import chain

STRATEGIES = {"strategy": "auto"}, {"strategy": "mip", "tightening_algorithm": "lp"}


@pytest.mark.parametrize("inputs", [3, 14])
@pytest.mark.parametrize("reachable", [True, False])
@settings(max_examples=2)
@given(generators, st.sampled_from([1, math.inf]))
def test_verdicts_and_optima(inputs, reachable, random, order):
    layers, x = dense_layers(random, [inputs, 3, 2, 3]), random.uniform(-0.3, 0.3, inputs)
    box, target = (x - 0.5, x + 0.5), int(chain(*layers)(x).argmin())
    lead, _ = best_lead_and_distance(layers, *box, x, target, order)
    layers[-1][1][target] += (0.01 if reachable else -0.01) - lead
    lead, distance = best_lead_and_distance(layers, *box, x, target, order)
    for objective, optimum in ("feasibility", None), ("closest", distance), ("worst", lead):
        for strategy in STRATEGIES:
            result = rp.find_adversarial_example(
                chain(*layers),
                x,
                target,
                perturbation=rp.Box(*box),
                norm_order=order,
                objective=objective,
                **strategy,
            )
            assert result.status == ("adversarial" if reachable else "robust")
            if reachable and optimum is not None:
                assert result.optimal
                assert result.objective_value == pytest.approx(optimum, rel=3e-5, abs=2e-7)


@settings(max_examples=3)
@given(generators)
def test_extremes(random):
    layers, ones = dense_layers(random, [3, 3, 3, 1]), np.ones(3)
    ends = exact_range(layers, -ones, ones).ravel()
    for extreme, end, sign in zip((rp.minimize, rp.maximize), ends, (1, -1), strict=True):
        for strategy in STRATEGIES:
            found = extreme(chain(*layers), -ones, ones, **strategy)
            assert found.optimal and found.value == pytest.approx(end, rel=1e-5, abs=2e-7)
            assert sign * (found.bound - end) <= 1e-9
