"""Both sides of each tolerance of the reference, from 1e-12 to 1e6."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reluproof.verify import (
    arrays_are_close,
    in_ball,
    in_box,
    in_closed_interval,
    in_domain,
    is_blur,
    satisfies_target,
)

magnitudes = st.floats(-12, 6).map(lambda power: 10**power)
signs = st.sampled_from([-1, 1])
SIDES = [(0.999, True), (1.001, False)]


def allowance(value):
    return 1e-8 * max(1, abs(value))


@pytest.mark.parametrize("share, passes", SIDES)
@given(magnitudes, signs)
@example(1e-12, 1)
@example(1.0, 1)  # where the two tolerances would add up under numpy.isclose
@example(1e6, -1)
def test_the_larger_of_the_two_tolerances_applies(share, passes, size, sign):
    value = sign * size
    step = share * allowance(value)
    assert in_closed_interval(value + step, value - 1, value) is passes
    assert in_closed_interval(value - step, value, value + 1) is passes
    assert arrays_are_close([0, value], [0, value + step]) is passes
    assert arrays_are_close([value - step], [value]) is passes
    assert satisfies_target([0, value - step], [1], value) == (value - step, passes)
    outside = in_box([value + step], [value - 1], [value])
    assert outside.verified is passes and not outside.exact


@pytest.mark.parametrize("share, passes", SIDES)
@pytest.mark.parametrize("order", [1, 2, math.inf])
@given(magnitudes, signs)
@example(1e-12, 1)
@example(1e6, -1)
def test_a_budget_has_only_the_relative_tolerance(share, passes, order, radius, sign):
    membership = in_ball([0, 0], [0, sign * radius * (1 + share * 1e-8)], radius, order, None)
    assert membership.verified is passes and not membership.exact
    assert in_ball([0, 0], [0, sign * radius], radius, order, None).exact


@pytest.mark.parametrize("share, passes", SIDES)
@given(st.integers(1, 64), signs)
def test_the_blur_sum_has_only_the_absolute_tolerance(share, passes, channels, sign):
    kernel = np.full((channels, channels, 1, 2), 0.5 / channels)
    kernel[0, 0, 0, 0] += sign * share * 1e-8
    image = np.zeros((channels, 2, 2))
    membership = is_blur(image, image, kernel, (1, 2), (0, 1))
    assert membership.verified is membership.exact is passes


@pytest.mark.parametrize("share, passes", SIDES)
@given(magnitudes, signs)
def test_the_blur_reconstruction_has_both_tolerances(share, passes, size, sign):
    point = size + sign * share * allowance(size)
    membership = is_blur([[[size]]], [[[point]]], np.ones((1, 1, 1, 1)), (1, 1), None)
    assert membership.verified is membership.exact is passes


@pytest.mark.parametrize("share, passes", SIDES)
def test_blur_coefficients_have_a_tolerance_only_for_the_flag(share, passes):
    kernel, image = np.array([[[[-share * 1e-8, 0.5, 0.5 + share * 1e-8]]]]), np.zeros((1, 2, 2))
    membership = is_blur(image, image, kernel, (1, 3), (0, 1))
    assert membership.verified is passes and not membership.exact


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_non_finite_values_always_fail(value):
    assert not in_closed_interval(value, -math.inf, math.inf)
    assert not arrays_are_close([value], [value]) and not arrays_are_close([value], [1e308])
    assert not satisfies_target([value, 5, 0], [1], -math.inf)[1]
    assert not satisfies_target([value, 5], [0, 1], 0)[1]
    assert not in_domain([value], None).verified
    assert not in_ball([value], [0], math.inf, 2, None).verified
    assert not is_blur([[[0]]], [[[0]]], [[[[value]]]], (1, 1), None).verified


@pytest.mark.parametrize("order", [1, 2, math.inf])
@pytest.mark.parametrize("scaled", [False, True])
@given(magnitudes, magnitudes, st.integers(0, 2**32))
def test_exact_membership_agrees_with_rationals_at_the_edge(order, scaled, size, reach, seed):
    random = np.random.default_rng(seed)
    x = size * random.normal(size=4)
    point, scale = x + reach * random.normal(size=4), random.uniform(0.1, 9, 4) ** scaled
    steps = [
        abs(Fraction(after) - Fraction(before)) / Fraction(unit)
        for before, after, unit in zip(x, point, scale, strict=True)
    ]
    edge = float(np.linalg.norm((point - x) / scale, order))
    for radius in (math.nextafter(edge, 0), edge, math.nextafter(edge, math.inf)):
        if order == math.inf:
            inside = max(steps) <= radius
        else:
            inside = sum(step**order for step in steps) <= Fraction(radius) ** order
        assert in_ball(x, point, radius, order, None, scale).exact == inside


def test_a_difference_that_rounds_to_the_radius_is_outside():
    assert 1 - -1e-20 == 1
    assert not in_ball([-1e-20], [1], 1, math.inf, None).exact
    assert in_ball([1e-20], [1], 1, math.inf, None).exact


def test_squares_that_underflow_or_overflow_do_not_decide():
    assert not in_ball([0], [1e-200], 1e-201, 2, None).verified
    assert in_ball([0, 0], [3e200, 4e200], 5.1e200, 2, None).exact


def test_a_float32_point_is_judged_by_its_real_value():
    edge = np.float32([0.1])
    assert not in_box(edge, 0, 0.1).exact
    assert in_box(np.nextafter(edge, np.float32(0)), 0, 0.1).exact


def test_a_ball_ends_at_the_domain():
    assert in_ball([0.95], [1.0], 0.1, math.inf, (0, 1)).exact
    assert not in_ball([0.95], [1.01], 0.1, math.inf, (0, 1)).verified
    barely = in_ball([0.95], [1 + 1e-9], 0.1, math.inf, (0, 1))
    assert barely.verified and not barely.exact
