"""Hypothesis strategies for small networks, each with a box of inputs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import reluproof as rp
from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Conv, Dense, Gather

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def dense_layers(random, sizes):
    """Pairs (weights as outputs x inputs, bias)."""
    return [
        (random.normal(size=(outputs, inputs)) / inputs**0.5, random.normal(size=outputs) / 5)
        for inputs, outputs in pairwise(sizes)
    ]


class _Stack:
    """Each method returns a term; `add` sums terms into a layer and returns its number."""

    def __init__(self, random, inputs):
        self.random, self.sizes, self.layers = random, [inputs], []

    def dense(self, source, size):
        return Term(source, Dense(dense_layers(self.random, [self.sizes[source], size])[0][0]))

    def conv(self, source, shape, channels, groups=1, **geometry):
        weights = self.random.normal(size=(channels, shape[0] // groups, 2, 2)) / 2
        return Term(source, Conv(weights, shape, groups=groups, **geometry))

    def scaled(self, source, channels):
        factors = self.random.uniform(0.5, 2, channels) * self.random.choice([-1, 1], channels)
        return Term(source, Gather.diagonal(np.repeat(factors, self.sizes[source] // channels)))

    def shuffled(self, source):
        size = self.sizes[source]
        return Term(
            source, Gather(self.random.normal(size=size), self.random.permutation(size), size)
        )

    def add(self, *terms, relu=True):
        self.sizes.append(size := terms[0].operator.shape[0])
        bias = self.random.normal(size=size) / 5
        self.layers.append(Layer(terms, bias, relu, user_shape=(size,) if relu else None))
        return len(self.layers)

    def network(self, *terms):
        self.add(*terms, relu=False)
        return rp.Network(tuple(self.layers), (self.sizes[0],))


def dense(random):
    stack = _Stack(random, random.choice([2, 5, 20]))
    last = stack.add(stack.shuffled(0), relu=False)
    for size in random.integers(2, 6, random.integers(1, 4)):
        last = stack.add(stack.dense(last, size))
    return stack.network(stack.shuffled(stack.add(stack.dense(last, 3), relu=False)))


def convolutional(random):
    stack = _Stack(random, 18)
    normalised = stack.add(stack.scaled(0, 2), relu=False)
    first = stack.conv(
        normalised, (2, 3, 3), 2, random.integers(1, 3), strides=(2, 2), pads=(1, 0, 0, 1)
    )
    hidden = stack.add(stack.scaled(stack.add(first, relu=False), 2))
    second = stack.conv(hidden, (2, 2, 2), 2, pads=(0, 1, 0, 1), dilations=(1, 2))
    return stack.network(stack.dense(stack.add(second), 2))


def residual(random):
    stack = _Stack(random, 4)
    first = stack.add(stack.dense(0, 4))
    inner = stack.add(stack.dense(first, 3))
    joined = stack.add(stack.dense(inner, 4), stack.scaled(first, 4), stack.shuffled(0))
    return stack.network(stack.dense(joined, 2), stack.dense(first, 2), stack.dense(0, 2))


def residual_convolutional(random):
    stack, shape, same = _Stack(random, 32), (2, 4, 4), {"pads": (0, 1, 1, 0)}
    first = stack.add(stack.conv(0, shape, 2, **same))
    inner = stack.add(stack.conv(first, shape, 2, 2, **same))
    joined = stack.add(
        stack.conv(inner, shape, 2, **same), stack.scaled(first, 2), stack.shuffled(0)
    )
    return stack.network(stack.dense(joined, 2))


def many_channels(random):
    stack, shape, same = _Stack(random, 32), (4, 3, 3), {"pads": (0, 1, 1, 0)}
    first = stack.add(stack.conv(0, (2, 4, 4), 4))
    inner = stack.add(stack.conv(first, shape, 4, **same))
    joined = stack.add(stack.conv(inner, shape, 4, **same), stack.conv(first, shape, 4, **same))
    return stack.network(stack.dense(stack.add(stack.dense(joined, 6)), 2), stack.dense(inner, 2))


ARCHITECTURES = dense, convolutional, residual


class Boxed(NamedTuple):
    network: rp.Network
    lower: np.ndarray
    upper: np.ndarray
    points: np.ndarray  # corners, and points inside


def boxed(architecture):
    def build(random):
        network = architecture(random)
        size = network.input_size
        widths = random.choice([0.05, 0.5, 2]) * random.random(size) * (random.random(size) < 0.85)
        lower = random.normal(size=size) / 4 - widths / 2
        upper = lower + widths
        corners = np.where(random.random((300, size)) < 0.5, lower, upper)
        inside = np.clip(random.uniform(lower, upper, (100, size)), lower, upper)
        return Boxed(network, lower, upper, np.vstack([corners, inside]))

    return generators.map(build)


def preactivations(network, points):
    values = network.activations(points)
    return [layer.preactivation(values) for layer in network.layers]
