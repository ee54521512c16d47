"""The checker's float bounds, beside the same quantities in rational arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from soundness.families import random_layers

from reluproof.verify.certificate_bounds import Bounds, Given
from support.exact_plane import exact_layers, patterns, rational
from support.random_networks import dense_layers, generators
from support.small_networks import chain

ROOT = np.zeros(1, int)


def enclosed(layers, box):
    bounds = Bounds(chain(*layers).layers, [box[:, None]])
    for _ in layers:
        bounds.extend(None)
    return bounds


def random_box(random, size, width):
    return random.uniform(-0.5, 0.5, size) + width * random.random(size) * [[-1], [1]]


@settings(max_examples=25)
@given(generators, st.sampled_from([0, 1e-15, 1e-3, 1]), st.sampled_from([0, 1e8, 1e16]))
def test_ranges_contain_the_exact_ones(random, width, huge):
    """On a thin box, or with a huge bias that is taken back, only the rounding matters."""
    layers, box = random_layers(random, [3, 3]), random_box(random, 2, width)
    layers[0][1][0] += huge
    layers[1][1] -= huge * layers[1][0][:, 0]
    for depth, found in enumerate(enclosed(layers, box).ranges[1:], 1):
        values = [vertex[2:] for polygon in patterns(layers[:depth], *box) for vertex in polygon]
        low, high = rational(found[:, 0])
        assert (low <= np.min(values, axis=0)).all() and (np.max(values, axis=0) <= high).all()


def lagrangian_minimum(layers, ranges, weights, multipliers):
    """The least of weights @ y + the sum of lam @ (W v + b - z), with each z free in its range."""
    total, lam = 0, weights
    for (matrix, bias), (low, high), below in reversed(
        list(zip(layers, ranges, [None, *multipliers], strict=False))
    ):
        nu, total = lam @ matrix, total + lam @ bias
        if below is None:
            return total + np.minimum(nu * low, nu * high).sum()
        kink, lam = np.minimum(np.maximum(low, 0), high), below
        total += np.min([nu * np.maximum(z, 0) - lam * z for z in (low, kink, high)], axis=0).sum()


@pytest.mark.filterwarnings("ignore:divide by zero")
@settings(max_examples=60)
@given(generators, st.sampled_from([0, 0.1, 1]), st.sampled_from([1e-6, 1, 1e6]))
def test_the_value_of_any_multipliers_is_just_below_the_exact_one(random, width, size):
    layers = dense_layers(random, [5, 4, 4, 3])
    bounds, weights = enclosed(layers, random_box(random, 5, width)), random.normal(size=3)
    multipliers = size * random.normal(size=(2, 4))
    listed = {index: Given(np.arange(4), lam[None]) for index, lam in enumerate(multipliers)}
    found = bounds.minimum(*bounds.forms({3: weights[None]}, np.zeros(1), ROOT, listed, 3), ROOT)[0]
    ranges = [rational(ends[:, 0]) for ends in bounds.ranges]
    exact = lagrangian_minimum(
        exact_layers(layers), ranges, rational(weights), rational(multipliers)
    )
    assert float(found) <= exact
    assert found == pytest.approx(float(exact), abs=1e-11 * max(size, 1))
