import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.signal import correlate2d

import reluproof as rp
from reluproof.question import Question
from support.small_networks import chain, plane, random_chain, two_logits

find = rp.find_adversarial_example


def region_of(family, x, network, **question):
    return Question(family, **question).region(network, np.ravel(x))


@given(st.floats(-1e6, 1e6), st.floats(0, 1e3))
def test_a_balls_box_is_the_tightest_that_holds_the_real_one(x, radius):
    region = region_of(rp.LInfBall(radius), x, two_logits(), domain=None)
    low, high = Fraction(x) - Fraction(radius), Fraction(x) + Fraction(radius)
    assert region.lower.item() <= low < math.nextafter(region.lower.item(), math.inf)
    assert region.upper.item() >= high > math.nextafter(region.upper.item(), -math.inf)


@given(st.floats(-10, 10), st.floats(0, 10), st.floats(1e-6, 1e6))
def test_a_scaled_ball_is_rounded_outward(x, radius, scale):
    region = region_of(rp.L2Ball(radius), x, two_logits(), domain=None, scale=scale)
    reach = Fraction(radius) * Fraction(scale)
    assert region.lower.item() <= Fraction(x) - reach
    assert region.upper.item() >= Fraction(x) + reach


@pytest.mark.parametrize("strategy", ["auto", "mip"])
@pytest.mark.parametrize(
    ("ball", "needed"), [(rp.L1Ball, 1 / 4), (rp.L2Ball, 1 / 5), (rp.LInfBall, 1 / 7)]
)
def test_each_ball_flips_at_its_own_radius(ball, needed, strategy):
    for radius, status in (
        (0, "robust"),
        (needed * 0.99, "robust"),
        (needed * 1.01, "adversarial"),
    ):
        options = {"objective": "feasibility", "strategy": strategy}
        assert find(plane(), [0.5, 0.5], perturbation=ball(radius), **options).status == status


@pytest.mark.parametrize(
    "build",
    [
        lambda: rp.LInfBall(-0.1),
        lambda: rp.L1Ball(math.nan),
        lambda: rp.L2Ball("0.1"),
        lambda: rp.Blur((0, 3)),
        lambda: rp.Blur((2.5, 3)),
        lambda: rp.Box(1, 0),
        lambda: rp.Box(0, 1, fixed=["age"]),
        lambda: rp.BrightnessContrast(-1),
        lambda: find(plane(), [0.5, 0.5], perturbation=rp.Box(0, 1, fixed=[2])),
    ],
)
def test_bad_parameters_are_refused(build):
    with pytest.raises(rp.InputError):
        build()


@pytest.mark.parametrize("fixed", [[1], [False, True]])
def test_a_box_holds_fixed_features_and_ignores_the_default_domain(fixed):
    result = find(plane(), [3.0, 0.25], perturbation=rp.Box(-10, 10, fixed=fixed))
    assert result.witness.perturbed_input == approx([3.5 / 3, 0.25], rel=1e-4)
    assert result.witness.perturbed_input[1] == 0.25
    assert result.question["domain"] is None


def test_a_stated_domain_still_clips_a_box():
    box = rp.Box(-10, 10, fixed=[1])
    assert find(plane(), [3.0, 0.25], perturbation=box, domain=([2, 0], 5)).status == "robust"


def blurred(image, kernel):
    (height, width), channels = kernel.shape[2:], range(len(image))
    padded = np.pad(
        image, ((0, 0), ((height - 1) // 2, height // 2), ((width - 1) // 2, width // 2))
    )
    return np.array(
        [sum(correlate2d(padded[i], kernel[o, i], "valid") for i in channels) for o in channels]
    )


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (2, 3), (4, 2)])
@pytest.mark.parametrize(("channels", "axis"), [(1, 0), (2, 0), (3, 2)])
def test_the_blur_generator_is_a_padded_correlation(size, channels, axis):
    random = np.random.default_rng(0)
    image, kernel = random.random((channels, 3, 4)), random.random((channels, channels, *size))
    x = np.moveaxis(image, 0, axis)
    network = random_chain([x.size, 2], input_shape=x.shape, channel_axis=axis)
    generator = region_of(rp.Blur(size), x, network).generator
    assert generator(kernel.ravel()) == approx(np.moveaxis(blurred(image, kernel), 0, axis).ravel())

    result = find(
        network, x, [0, 1], perturbation=rp.Blur(size), solve_if_predicted_in_targeted=False
    )
    assert result.witness_distance == 0
    assert blurred(image, result.witness_blur_kernel) == approx(image)


@pytest.mark.parametrize("strategy", ["auto", "mip"])
def test_a_blur_witness_carries_its_kernel(strategy):
    # Class 1 needs half of the bright pixel to have moved to its left neighbour.
    image = np.array([[[0.0, 1.0], [0.0, 0.0]]])
    network = chain(([[0, 1, 0, 0], [1, 0, 0, 0]], [0, 0]), input_shape=(1, 2, 2), channel_axis=0)
    result = find(network, image, perturbation=rp.Blur((1, 2)), strategy=strategy)
    assert result.witness.blur_kernel == approx(np.full((1, 1, 1, 2), 0.5), rel=1e-4)
    assert blurred(image, result.witness.blur_kernel) == approx(result.witness.perturbed_input)


def test_a_blurred_image_must_stay_in_the_domain():
    # Two channels may put both units of the kernel into one, which would reach 1.6.
    network = chain(([[0, 0], [1, 0]], [1.2, 0]), input_shape=(2, 1, 1), channel_axis=0)
    image, blur = np.full((2, 1, 1), 0.8), rp.Blur((1, 1))
    assert find(network, image, perturbation=blur).status == "robust"
    assert find(network, image, perturbation=blur, domain=None).status == "adversarial"


@pytest.mark.parametrize("shape", [(27,), (3, 3, 3)])
def test_a_blur_refuses_an_ambiguous_layout(shape):
    with pytest.raises(rp.InputError, match="ambiguous"):
        find(
            random_chain([27, 2], input_shape=shape), np.zeros(shape), perturbation=rp.Blur((3, 3))
        )


@pytest.mark.parametrize("domain", [(0, 1), (0.2, math.inf), None])
@given(brightness=st.floats(-1, 1), contrast=st.floats(-1, 1))
def test_the_brightness_generator_clips_to_the_domain(domain, brightness, contrast):
    x = np.array([0.25, 0.9])
    generator = region_of(rp.BrightnessContrast(1, 1), x, plane(), domain=domain).generator
    expected = np.clip((1 + contrast) * x + brightness, *(domain or (-math.inf, math.inf)))
    assert generator([brightness, contrast]) == approx(expected)


@pytest.mark.parametrize("strategy", ["auto", "mip"])
def test_brightness_saturates(strategy):
    # The second input is already at 1, so 3 * (0.1 + b) + 4 >= 4.5 needs b = 1/15.
    options = {"norm_order": math.inf, "strategy": strategy}
    dim = find(plane(), [0.1, 1.0], perturbation=rp.BrightnessContrast(0.06), **options)
    bright = find(plane(), [0.1, 1.0], perturbation=rp.BrightnessContrast(0.5), **options)
    assert dim.status == "robust"
    assert bright.witness.auxiliary == approx({"brightness": 1 / 15, "contrast": 0}, rel=1e-4)


class Slide(rp.Perturbation):
    """Both inputs move by the same amount. It forgets the domain."""

    def __init__(self, limit):
        self.limit = limit

    def encode(self, origin):
        generator = rp.Sequential([rp.Linear(np.ones((1, 2)), origin.x)], input_shape=(1,))
        return rp.Region(-self.limit, self.limit, generator=generator)

    def verify_witness(self, origin, point, parameters):
        close = np.allclose(point, origin.x + parameters, rtol=0, atol=1e-9)
        return close and abs(parameters[0]) <= self.limit


def test_a_family_of_ones_own_needs_only_two_methods():
    result = find(plane(), [0.5, 0.5], perturbation=Slide(0.2))
    assert result.objective_value == approx(2 / 7, rel=1e-4)
    assert "Slide(limit=0.2)" in str(result)
    assert find(plane(), [0.5, 0.5], perturbation=Slide(0.1)).status == "robust"


def test_no_family_gets_a_witness_outside_the_domain():
    result = find(plane(), [0.1, 1.0], perturbation=Slide(0.05), objective="feasibility")
    assert result.status == "unknown" and not result.witness_perturbation_verified


def test_a_generator_that_cannot_name_the_unperturbed_input_gets_no_shortcut():
    options = {"solve_if_predicted_in_targeted": False, "collect_stats": True}
    assert find(plane(), [0.5, 0.5], 1, perturbation=Slide(0.1), **options).stats is not None


def test_a_check_that_returns_anything_but_a_verdict_is_refused():
    class Paired(Slide):
        def verify_witness(self, origin, point, parameters):
            return False, {}

    with pytest.raises(rp.InputError, match="must return a bool"):
        find(plane(), [0.5, 0.5], perturbation=Paired(0.2))
