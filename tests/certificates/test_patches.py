"""Cutting a network into patches changes none of the checker's bounds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reluproof.verify import certificate_patches
from reluproof.verify.certificate_bounds import Bounds
from support.random_networks import boxed, convolutional, preactivations, residual_convolutional


def ranges(network, boxes, **constants):
    bounds = Bounds(network.layers, [boxes])
    with pytest.MonkeyPatch.context() as patch:
        for name, value in constants.items():
            patch.setattr(certificate_patches, name, value)
        for _ in network.layers:
            bounds.extend(None)
    certificate_patches._cut.cache_clear()
    return bounds.ranges[1:]


@pytest.mark.parametrize("architecture", [convolutional, residual_convolutional])
@given(st.data(), st.sampled_from([1, 3, 100]), st.booleans())
def test_patches_give_the_bounds_of_the_whole_network(architecture, data, size, two_boxes):
    case = data.draw(boxed(architecture))
    boxes = np.array([[case.lower, case.lower - 0.3], [case.upper, case.lower]])[:, : 1 + two_boxes]
    whole = ranges(case.network, boxes, _MOST_ENTRIES=-1)
    cut = ranges(case.network, boxes, _NEURONS_PER_PATCH=size)
    for expected, found, z in zip(
        whole, cut, preactivations(case.network, case.points), strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-12)
        assert (found[0, 0] <= z).all() and (z <= found[1, 0]).all()
