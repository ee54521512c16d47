"""The checker's arithmetic, against explicit matrices and plain fractions."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Conv, Dense, Gather, Sparse
from reluproof.verify.enclosure import Enclosure, enclose_layer
from reluproof.verify.exact import Exact, evaluate_layer
from reluproof.verify.linear_maps import as_matrix, backward, forward, products_per_output

seeds = st.integers(0, 2**32)
as_fractions = np.vectorize(Fraction, [object])


def numbers(random, shape, decades=0):
    return random.normal(size=shape) * 10 ** random.uniform(-decades, decades, shape)


def random_conv(random, decades=0):
    groups, inputs, outputs, height, width = random.integers(1, 3, 5).tolist()
    strides, pads, dilations = (
        tuple(random.integers(low, 3, count).tolist()) for low, count in ((1, 2), (0, 4), (1, 2))
    )
    weights = numbers(random, (groups * outputs, inputs, height, width), decades)
    return Conv(weights, (groups * inputs, 3, 4), strides, pads, dilations, groups)


def random_operators(random, inputs, decades=0):
    matrix = numbers(random, (5, inputs), decades)
    return [
        Dense(matrix),
        Sparse(csr_array(matrix[::-1] * (random.random(matrix.shape) < 0.4))),
        Gather(numbers(random, 5, decades), random.integers(0, inputs, 5), inputs),
    ]


def matrix_of(operator):
    return operator.rows(np.arange(operator.shape[0])).toarray()


@given(seeds, st.sampled_from([0, 1, 3, 3000]))
def test_each_operator_acts_as_its_matrix(seed, rows):
    random = np.random.default_rng(seed)
    for operator in [random_conv(random), *random_operators(random, 4)]:
        matrix = matrix_of(operator)
        outputs, inputs = (random.normal(size=(rows, size)) for size in matrix.shape)
        for absolute, weights in ((False, matrix), (True, abs(matrix))):
            assert np.allclose(forward(operator, inputs, absolute), inputs @ weights.T)
            matrix = abs(as_matrix(operator)) if absolute else as_matrix(operator)
            assert np.allclose(outputs @ matrix, outputs @ weights)
        assert np.allclose(backward(operator, outputs), outputs @ matrix_of(operator))
        assert products_per_output(operator) >= (matrix != 0).sum(1).max()


def random_layers(random, decades):
    conv = random_conv(random, decades)
    size, inputs = conv.shape
    sources = [(1, random_operators(random, size, decades)), (0, random_operators(random, inputs))]
    mixed = tuple(Term(source, op) for source, operators in sources for op in operators)
    return [
        Layer((Term(0, conv),), numbers(random, size, decades), relu=True),
        Layer(mixed, numbers(random, 5), relu=True),
        Layer((Term(2, Dense(numbers(random, (3, 5), decades))),), np.zeros(3)),
    ], numbers(random, inputs, decades)


def passes(layers, point, random):
    """Per layer: real values, with each declared error at an extreme, and both enclosures."""
    real, rounded, exact = [as_fractions(point)], [Enclosure.of(point)], [Exact.of(point)]
    for layer in layers:
        total, error = as_fractions(layer.bias), Fraction(layer.absolute_error)
        for source, operator in layer.terms:
            matrix = as_fractions(matrix_of(operator))
            total = total + matrix @ real[source]
            error = error + Fraction(layer.relative_error) * (abs(matrix) @ abs(real[source]))
        total = total + error * random.choice([-1, 1], layer.size).astype(object)
        real.append(np.maximum(total, 0) if layer.relu else total)
        rounded.append(enclose_layer(layer, rounded))
        exact.append(evaluate_layer(layer, exact))
        yield real[-1], rounded[-1].ends(), exact[-1].ends()


@pytest.mark.parametrize("decades", [0, 8, 60])
@given(seeds)
def test_the_exact_pass_is_exact_and_the_rounded_one_encloses_it(decades, seed):
    random = np.random.default_rng(seed)
    for real, (lower, upper), exact in passes(*random_layers(random, decades), random):
        assert ((lower <= real) & (real <= upper)).all()
        assert exact[0].tolist() == real.tolist() == exact[1].tolist()
        assert decades or (upper - lower).max() < 1e-9


@given(seeds)
def test_both_passes_cover_the_declared_errors(seed):
    random = np.random.default_rng(seed)
    layers, point = random_layers(random, 1)
    layers = [replace(layer, relative_error=1e-3, absolute_error=1e-2) for layer in layers]
    for real, *enclosures in passes(layers, point, random):
        for lower, upper in enclosures:
            assert ((lower <= real) & (real <= upper)).all()


def test_underflow_is_covered_even_when_it_is_magnified():
    weights = [5e-324, 1e-300, 1e300, 1e300]
    layers = [Layer((Term(i, Dense(np.array([[w]]))),), np.zeros(1)) for i, w in enumerate(weights)]
    *_, (real, (lower, upper), exact) = passes(layers, np.array([0.3]), np.random.default_rng(0))
    assert lower[0] <= real[0] <= upper[0] and exact[0][0] == real[0] > 1e-25


def test_long_sums_of_full_digits_stay_exact():
    full = np.full(5000, 2 - 2**-52)
    layer = Layer((Term(0, Dense(full[None])),), np.zeros(1))
    assert evaluate_layer(layer, [Exact.of(full)]).ends()[0][0] == 5000 * Fraction(full[0]) ** 2
