"""`compute_bounds` is as tight as each algorithm's name promises."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings

import reluproof as rp
from support.enumeration import exact_range, triangle_ranges
from support.random_networks import dense_layers, generators
from support.small_networks import chain


def ranges(network, lower, upper, algorithm, **options):
    bounds = rp.compute_bounds(network, lower, upper, algorithm, **options)
    return [np.array([b.lower.ravel(), b.upper.ravel()]) for b in (*bounds.layers, bounds.output)]


def random_box(random, size):
    return -random.uniform(0.2, 1, size), random.uniform(0.2, 1, size)


@pytest.mark.parametrize("backend", ["highs", "cbc"])
@settings(max_examples=3)
@given(generators)
def test_mip_gives_the_exact_range(backend, random):
    layers, box = dense_layers(random, [3, 3, 3, 2]), random_box(random, 3)
    for depth, found in enumerate(ranges(chain(*layers), *box, "mip", backend=backend), 1):
        assert found == pytest.approx(exact_range(layers[:depth], *box), abs=1e-6)


@pytest.mark.parametrize(("backend", "examples"), [("highs", 8), ("cbc", 2)])
def test_lp_gives_the_range_of_the_triangle_relaxation(backend, examples):
    @settings(max_examples=examples)
    @given(generators)
    def check(random):
        layers, box = dense_layers(random, [4, 6, 5, 4, 2]), random_box(random, 4)
        found = ranges(chain(*layers), *box, "lp", backend=backend)
        assert np.hstack(found) == pytest.approx(np.hstack(triangle_ranges(layers, *box)), abs=1e-6)

    check()


@pytest.mark.slow
def test_bounds_nest_strictly_on_wk17a(shared):
    network = rp.load_network(shared / "mnist" / "wk17a.onnx")
    x = rp.load_dataset(shared / "mnist" / "mnist_test.npz").inputs[0]
    x = x / 255 if x.dtype == np.uint8 else x
    box, options = np.clip([x - 0.1, x + 0.1], 0, 1), {"time_limit": 1}
    found = [
        ranges(network, *box, algorithm, tightening_options=options)
        for algorithm in ("interval_arithmetic", "linear", "lp", "mip")
    ]
    for looser, tighter in pairwise(found):
        for depth, (outer, inner) in enumerate(zip(looser, tighter, strict=True)):
            assert (outer[0] <= inner[0]).all() and (inner[1] <= outer[1]).all()
            assert depth == 0 or np.ptp(inner, axis=0).sum() < np.ptp(outer, axis=0).sum() - 1e-3
