"""Every pass's bounds contain what the network really does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reluproof import passes
from reluproof.passes import Analysis
from support.random_networks import ARCHITECTURES, boxed, preactivations

EXAMPLES = {
    passes.IntervalBounds: 20,
    passes.LinearBounds: 20,
    passes.SlopeBounds: 10,
    passes.QuadraticBounds: 5,
    passes.LPBounds: 5,
    passes.MIPBounds: 3,
}


def assert_encloses(analysis, points):
    values = preactivations(analysis.network, points)
    for bounds, z in zip(analysis.layers, values, strict=True):
        assert np.isfinite([bounds.lower, bounds.upper]).all()
        assert (bounds.lower <= z).all() and (z <= bounds.upper).all()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("bounds", EXAMPLES)
def test_bounds_contain_sampled_activations(bounds, architecture):
    @settings(max_examples=EXAMPLES[bounds])
    @given(boxed(architecture))
    def check(case):
        assert_encloses(bounds()(Analysis(*case[:3])), case.points)

    check()


@settings(max_examples=10)
@given(st.sampled_from(ARCHITECTURES).flatmap(boxed), st.permutations([*EXAMPLES][:5]))
def test_passes_in_any_order_only_tighten(case, order):
    before = order[0]()(Analysis(*case[:3]))
    for bounds in order[1:3]:
        after = bounds()(before)
        for old, new in zip(before.layers, after.layers, strict=True):
            assert (old.lower <= new.lower).all() and (new.upper <= old.upper).all()
        before = after
    assert_encloses(before, case.points)


@given(st.sampled_from(ARCHITECTURES).flatmap(boxed))
def test_a_stable_relu_keeps_its_sign(case):
    analysis = Analysis(*case[:3]).then(passes.LinearBounds(), passes.MarkStable())
    values = preactivations(case.network, case.points)
    for layer, phases, z in zip(case.network.layers, analysis.phases, values, strict=True):
        assert not layer.relu or (z * phases >= 0).all()
