"""Hand-made networks whose answers can be worked out on paper."""

from itertools import pairwise

import numpy as np

import reluproof as rp
from reluproof.ir.metadata import Metadata
from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Dense


def chain(*layers, input_shape=None, **metadata):
    """Each layer is (weights as outputs x inputs, bias); ReLUs stand between them."""
    built = []
    for index, (weights, bias) in enumerate(layers):
        hidden = index < len(layers) - 1
        built.append(
            Layer(
                (Term(index, Dense(np.array(weights, float))),),
                np.array(bias, float),
                relu=hidden,
                name=f"dense{index}",
                user_shape=(len(bias),) if hidden else None,
            )
        )
    shape = input_shape or (np.shape(layers[0][0])[1],)
    return rp.Network(tuple(built), shape, Metadata(**metadata))


def random_chain(sizes, seed=0, **others):
    random = np.random.default_rng(seed)
    layers = [
        (random.normal(size=(outputs, inputs)) / inputs**0.5, random.normal(size=outputs) / 10)
        for inputs, outputs in pairwise(sizes)
    ]
    return chain(*layers, **others)


def two_logits(**metadata):
    """(x, 1 - x) for x >= 0."""
    return chain(([[1]], [0]), ([[1], [-1]], [0, 1]), **metadata)


def three_logits(**metadata):
    """(x, 1 - x, 0.6) for x >= 0."""
    return chain(([[1]], [0]), ([[1], [-1], [0]], [0, 1, 0.6]), **metadata)


def plane(**metadata):
    """(3 a + 4 b, 4.5) for a, b >= 0. From (0.5, 0.5), class 0 needs 3 da + 4 db >= 1."""
    return chain((np.eye(2), [0, 0]), ([[3, 4], [0, 0]], [0, 4.5]), **metadata)
