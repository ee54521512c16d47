import json
import math

import numpy as np
import pytest
from pytest import approx

import reluproof as rp
from support.small_networks import chain, random_chain

# (|x|, x - 3), which interval arithmetic overestimates.
VEE = chain(([[1], [-1]], [0, 0]), ([[1, 1], [1, -1]], [0, -3]))


@pytest.mark.parametrize("strategy", ["auto", "mip"])
@pytest.mark.parametrize(
    ("search", "goal", "value", "where"),
    [
        (rp.maximize, {"output": 0}, 2, -2),
        (rp.minimize, {"output": 0}, 0, 0),
        (rp.maximize, {"output": 1}, -2, 1),
        (rp.minimize, {"output": 1}, -5, -2),
        (rp.maximize, {"weights": [1, 2]}, -3, 1),
        (rp.minimize, {"output": [-1, 0.5]}, -4.5, -2),
    ],
)
def test_extremes_are_exact_and_not_clipped_to_any_domain(search, goal, value, where, strategy):
    best = search(VEE, -2, 1, strategy=strategy, **goal)
    assert best.optimal
    assert [best.value, best.bound, *best.input] == approx([value, value, where], abs=1e-4)


def test_an_extreme_that_is_cut_short_still_brackets_the_truth():
    network = random_chain([4, 12, 12, 1])
    truth, hurried = rp.minimize(network, -1, 1), rp.minimize(network, -1, 1, time_limit=0)
    assert truth.value <= network(np.random.default_rng(0).uniform(-1, 1, (5000, 4))).min()
    assert not hurried.optimal and hurried.bound <= truth.value
    assert json.dumps(hurried.to_dict(), allow_nan=False) and "minimize y[0]" in str(hurried)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rp.maximize(VEE, 0, 1),
        lambda: rp.maximize(VEE, 0, 1, output=2),
        lambda: rp.maximize(VEE, 0, 1, weights=[1]),
        lambda: rp.maximize(VEE, 1, 0, output=0),
        lambda: rp.compute_bounds(VEE, [0, 0], 1),
        lambda: rp.compute_bounds(VEE, math.nan, 1),
        lambda: rp.compute_bounds(VEE, 0, math.inf),
        lambda: rp.compute_bounds(VEE, 0, 1, "crown"),
        lambda: rp.compute_bounds(VEE, 0, 1, "linear", backend="absent"),
        lambda: rp.compute_bounds("model.onnx", 0, 1),
        lambda: rp.maximize("model.onnx", 0, 1, output=0),
        lambda: rp.maximize(VEE, 0, 1, output=0, jobs=0),
        lambda: rp.frac_correct(VEE, "digits.npz"),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(rp.InputError):
        call()


def test_bounds_cover_both_sides_of_each_layer():
    loose, exact = (rp.compute_bounds(VEE, -2, 1, name) for name in ("interval_arithmetic", "mip"))
    assert [*exact.layers[0].lower, *exact.layers[0].upper] == approx([-2, -1, 1, 2])
    assert (loose.output.upper[0], exact.output.upper[0]) == approx((3, 2), abs=1e-5)
    assert exact.to_dict()["layers"][0]["unstable"] == 2


def test_bounds_that_are_cut_short_say_so_and_still_hold():
    network = random_chain([4, 12, 12, 1])
    bounds = rp.compute_bounds(network, -1, 1, "mip", time_limit=0)
    outputs = network(np.random.default_rng(0).uniform(-1, 1, (1000, 4)))
    assert not bounds.complete and "time limit" in str(bounds)
    assert bounds.output.lower[0] <= outputs.min() and outputs.max() <= bounds.output.upper[0]
