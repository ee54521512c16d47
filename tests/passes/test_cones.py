"""A cone leaves out only what cannot matter."""

import numpy as np
import pytest
from hypothesis import given

from reluproof.ir.deadline import Deadline
from reluproof.passes.boxes import Boxes
from reluproof.passes.cones import cones, live_channels
from reluproof.passes.propagation import Propagation
from support.random_networks import (
    ARCHITECTURES,
    generators,
    many_channels,
    residual_convolutional,
)


def jacobian(network, top, live):
    """Of the layer `top`, where each earlier neuron is the identity if live, and else zero."""
    values = [np.eye(network.input_size)]
    for layer, passes in zip(network.layers[: top + 1], [*live[:top], True], strict=True):
        values.append(passes * sum(op.apply(values[source]) for source, op in layer.terms))
    return values[-1].T


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, residual_convolutional, many_channels])
@given(random=generators)
def test_a_walk_through_cones_gives_the_jacobian(architecture, random):
    network = architecture(random)
    live = [
        (random.random(layer.size) < 0.7)
        & np.resize((random.random(4) < 0.6).repeat(9), layer.size)
        for layer in network.layers
    ]
    for top, layer in enumerate(network.layers):
        neurons = random.integers(layer.size, size=random.choice([3, 400]))
        slopes = np.zeros((len(neurons), network.input_size))
        for cone, group in cones(network, top, neurons, live):
            columns = np.arange(network.input_size)[cone.kept[0]]
            slopes[np.ix_(group, columns)] = cone.pull_back(
                cone.rows_of(neurons[group]), len(group), lambda at, kept, c: c * live[at][kept]
            )
        assert np.allclose(slopes, jacobian(network, top, live)[neurons], rtol=0, atol=1e-12)


@given(generators)
def test_dead_channels_are_cut_and_change_no_bound(random):
    network = many_channels(random)
    for layer in network.layers[:3]:
        layer.bias.reshape(4, 9)[random.permutation(4)[:2]] = -1e3
    centers = random.normal(size=(3, network.input_size))
    bounds = Propagation(network, Boxes(centers - 0.3, centers + 0.3), Deadline()).finish()
    rows, owner = random.normal(size=(150, 2)), np.arange(3).repeat(50)

    cone = live_channels(network, 4, len(rows), [layer.live for layer in bounds.layers])
    assert max(cone.sizes[value] for value in (1, 2, 3)) <= 18
    in_small_parts = [bounds.output_minimum(rows[owner == b], owner[owner == b]) for b in range(3)]
    assert np.allclose(bounds.output_minimum(rows, owner), np.concatenate(in_small_parts))
