"""Certificates made by hand for false claims, each around one limit of machine numbers."""

import numpy as np

import reluproof as rp
from reluproof.ir.certificate import (
    Certificate,
    Leaves,
    Lemmas,
    Multipliers,
    Neurons,
    ReluTree,
    Round,
)
from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Dense
from reluproof.ir.query import Case, Query
from reluproof.verify.certificate import fault_in
from support.small_networks import chain

NONE, FIRST = np.zeros(0, int), np.zeros(1, int)


def neuron(layer, scale=1.0):
    return Neurons(np.array([layer]), FIRST, np.array([scale]))


def multipliers(*numbers):
    return Multipliers(*(np.array([[number]], float) for number in (1, *numbers)))


def one_leaf(neurons, found):
    return ReluTree(neurons, NONE, NONE, NONE, (Leaves(FIRST, found),))


def assert_rejected(network, box, limit, *proof):
    """The claim is that the output is above `limit`, which it is not at the box's upper end."""
    assert network([box[1]]) <= limit
    rows = rp.Constraints(np.array([limit]), on_output=np.ones((1, 1)))
    query = Query((Case(rp.Region(*np.array(box, float)[:, None]), rows),))
    assert fault_in(Certificate(network.digest, "real", query, (proof,)), network)


def test_a_whole_scale_whose_square_wraps_around_to_a_negative_curvature():
    scale = 3037000500
    tree = one_leaf(neuron(0, scale), multipliers(0, float(scale**2), 1e-9, 0))
    assert_rejected(chain(([[1]], [0]), ([[-1]], [0])), (0, 1), -0.75, tree)


def test_a_lemma_that_underflows_to_make_a_zero_neuron_positive():
    network = chain(([[-1e-90]], [0]), ([[0]], [0]), ([[1]], [0]))
    lemma = Round((Lemmas(1, FIRST, neuron(0), multipliers(1e-240)),))
    assert_rejected(network, (1e79, 2e79), 1.0, lemma, one_leaf(neuron(1), multipliers(0)))


def test_a_subnormal_square_that_rounds_up_under_a_huge_curvature():
    low, radius = 1.6e-81, 1e-87
    found = multipliers(0, 1e300, 1.01e138 * radius**2, -low / radius - 1)
    network = chain(([[1e-81]], [0]), ([[0]], [0]))
    assert_rejected(network, (low, low + 2 * radius), 1e-25, one_leaf(neuron(0), found))


def test_a_final_relu_whose_range_is_wider_than_the_largest_float():
    wide = Layer((Term(0, Dense(np.array([[1e308]]))),), np.zeros(1), True)
    negated = Layer((Term(1, Dense(-np.ones((1, 1)))),), np.zeros(1))
    assert_rejected(rp.Network((wide, negated), (1,)), (-1, 1), -1.0)
