"""The batched bounds that settle most of a dataset refute only what is impossible."""

import numpy as np
from hypothesis import given, settings

import reluproof as rp
from reluproof.ir.deadline import Deadline
from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Dense
from reluproof.ir.query import Case, Query
from reluproof.search.options import Options
from reluproof.search.verifier import Verifier
from support.exact_plane import patterns
from support.random_networks import dense_layers, generators
from support.small_networks import chain


def reaches(box, value):
    rows = rp.Constraints(np.array([-value]), on_output=-np.ones((1, 1)))
    return Query((Case(rp.Region(*box), rows),))


def refuted(network, queries):
    return [bool(answer) for answer in Verifier(network, Options()).screen(queries, Deadline())]


@settings(max_examples=10)
@given(generators)
def test_a_batch_of_boxes_on_both_sides_of_their_maxima(random):
    layers = dense_layers(random, [2, 4, 4, 1])
    boxes = [random.normal(size=2) + np.array([[-r], [r]]) for r in (0, 1e-9, 0.01, 0.3, 1)]
    tops = [float(max(p[2] for part in patterns(layers, *box) for p in part)) for box in boxes]
    below = [reaches(box, np.nextafter(top, -np.inf)) for box, top in zip(boxes, tops, strict=True)]
    above = [reaches(box, top + 1e-8) for box, top in zip(boxes[:2], tops, strict=False)]
    assert refuted(chain(*layers), below + above) == [False] * 5 + [True] * 2


def test_a_final_relu_whose_range_is_wider_than_the_largest_float():
    network = rp.Network((Layer((Term(0, Dense(np.array([[1e308]]))),), np.zeros(1), True),), (1,))
    assert refuted(network, [reaches((-np.ones(1), np.ones(1)), 1.0)]) == [False]
