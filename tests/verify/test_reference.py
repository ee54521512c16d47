"""Each behaviour that MIPVerify.jl's API page states for its witness functions."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import reluproof as rp
from reluproof import verify

FLAGS = {
    "witness_available",
    "witness_target_verified",
    "witness_perturbation_verified",
    "witness_verified",
}
NETWORK = rp.Sequential([rp.Linear([[1.0, -1.0]], [0.0, 1.0])], input_shape=(1,))  # x, 1 - x
IMAGE = np.random.default_rng(0).uniform(0.1, 0.4, (1, 3, 4, 2))
BLUR = rp.Blur((1, 2))
FAMILIES = [rp.Unrestricted(), rp.LInfBall(2), rp.L1Ball(99), rp.L2Ball(99), BLUR]


def recorded(point, family, margin=0.0, **stale):
    result = {"target_indexes": [1], **stale}
    verify.record_witness(result, NETWORK, [0.75], [point], family, margin)
    return result


def shift_kernel():
    """Channel 0 moves one column to the left, into channel 1; channel 1 goes to channel 0."""
    kernel = np.zeros((1, 2, 2, 2))
    kernel[0, 1, 0, 1] = kernel[0, 0, 1, 0] = 1
    shifted = np.zeros_like(IMAGE)
    shifted[:, :, :-1, 1], shifted[..., 0] = IMAGE[:, :, 1:, 0], IMAGE[..., 1]
    return kernel, shifted


def blur_verifies(point, kernel, image=IMAGE):
    return verify.verify_perturbation_witness(BLUR, image, point, {"blur_kernel": kernel})[0]


def test_the_tolerances_are_1e_8():
    assert verify.WITNESS_VERIFICATION_ATOL == verify.WITNESS_VERIFICATION_RTOL == 1e-8


def test_the_margin_is_the_best_target_minus_the_best_other():
    assert verify.get_target_margin([1, 5, 3, 4], [0, 2]) == -2
    assert rp.verify.target_margin([1, 5, 3, 4], 1) == 1


def test_the_margin_is_infinite_when_every_index_is_targeted():
    assert verify.get_target_margin([1, 5], [1, 0, 1]) == math.inf
    assert verify.witness_satisfies_target([1, 5], range(2), 1e9) == (math.inf, True)


@pytest.mark.parametrize("targets", [[], [2], [-1], [0.5]])
def test_empty_or_outside_targets_are_an_error(targets):
    with pytest.raises(ValueError, match="target"):
        verify.get_target_margin([1, 5], targets)


def test_the_target_check_returns_the_margin_and_whether_it_is_met():
    assert verify.witness_satisfies_target([1, 3], [1], 2) == (2, True)
    assert rp.verify.satisfies_target([1, 3], [1], 2.5) == (2, False)


def test_the_target_check_fails_for_any_non_finite_output():
    assert verify.witness_satisfies_target([-math.inf, 3, 1], [1], 0) == (2, False)


def test_a_margin_within_the_tolerances_passes():
    assert verify.witness_satisfies_target([0, -9e-9], [1], 0)[1]


def test_clearing_removes_every_value_and_keeps_the_flags():
    result = recorded(0.25, rp.Unrestricted())
    result.update(witness_distance=0.5, witness_blur_kernel=1)
    verify.clear_witness_values(result)
    assert result == {"target_indexes": [1], **dict.fromkeys(FLAGS, True)}


def test_no_witness_means_no_values_and_false_flags():
    result = recorded(0.25, rp.Unrestricted())
    verify.record_no_witness(result)
    assert result == {"target_indexes": [1], **dict.fromkeys(FLAGS, False)}


@pytest.mark.parametrize(
    "point, on_target, in_family",
    [(0.5, True, True), (0.6, False, True), (0.3, True, False), (1.5, False, False)],
)
def test_a_candidate_is_always_available_and_verified_only_by_both(point, on_target, in_family):
    result = recorded(point, rp.LInfBall(0.3))
    assert result["witness_available"]
    assert result["witness_target_verified"] is on_target
    assert result["witness_perturbation_verified"] is in_family
    assert result["witness_verified"] is (on_target and in_family)


def test_the_candidate_its_output_and_its_margin_are_recorded_but_no_distance():
    result = recorded(0.25, rp.Unrestricted(), margin=0.75)
    assert result["perturbed_input_value"].tolist() == [0.25]
    assert result["witness_output"].tolist() == [0.25, 0.75]
    assert result["witness_margin"] == 0.5 and not result["witness_verified"]
    assert "witness_distance" not in result


def test_an_incumbent_within_a_solvers_tolerance_can_fail():
    assert not recorded(0.5 + 5e-8, rp.Unrestricted())["witness_verified"]


def test_recording_never_reads_a_stale_kernel():
    network = rp.Sequential([rp.Linear(np.ones((24, 2)), [0, 1])], input_shape=(24,))
    kernel, shifted = shift_kernel()
    result = {"target_indexes": [1], "witness_blur_kernel": kernel, "witness_distance": 3}
    verify.record_witness(result, network, IMAGE, shifted, BLUR, 0)
    assert result["witness_target_verified"] and not result["witness_perturbation_verified"]
    assert np.array_equal(result["witness_blur_kernel"], verify.identity_blur_kernel(BLUR, IMAGE))
    assert "witness_distance" not in result


def test_an_interval_is_closed_and_takes_the_tolerances_supplied():
    inside = verify.witness_value_in_closed_interval
    assert inside(2, 2, 4, atol=0, rtol=0) and inside(4, 2, 4, atol=0, rtol=0)
    assert inside(1.5, 2, 4, atol=0.5, rtol=0) and not inside(1.4, 2, 4, atol=0.5, rtol=0)
    assert inside(4.4, 2, 4, atol=0, rtol=0.1) and not inside(4.5, 2, 4, atol=0, rtol=0.1)


def test_a_non_finite_value_is_in_no_interval():
    assert not verify.witness_value_in_closed_interval(math.inf, 0, math.inf, atol=1, rtol=1)


@pytest.mark.parametrize(
    "x, point, passes",
    [
        ([7, 0], [-9e-9, 1 + 9e-9], True),
        ([0, 0], [-2e-8, 0], False),
        ([0, 0], [0, 1 + 2e-8], False),
        ([0, 0], [[0, 0]], False),
        ([math.nan, 0], [0, 0], False),
        ([0, 0], [math.nan, 0], False),
    ],
)
def test_the_common_constraints(x, point, passes):
    assert verify.witness_inputs_satisfy_common_constraints(x, point) is passes


def test_equal_arrays_have_one_shape_and_every_pair_close():
    equal = verify.witness_arrays_are_approximately_equal
    assert equal([1e6, 0], [1e6 + 9e-3, 9e-9])
    assert not equal([1e6, 0], [1e6, 2e-8]) and not equal([0, 0], [0])


@pytest.mark.parametrize(
    "size, valid", [((1, 4), True), ((0, 1), False), ((3, -1), False), ((2.0, 2), False)]
)
def test_a_kernel_size_is_two_positive_integers(size, valid):
    assert verify.blur_kernel_size_is_valid(SimpleNamespace(kernel_size=size)) is valid


def test_values_are_returned_even_on_failure_and_the_result_is_only_read():
    kernel, _ = shift_kernel()
    result = {"blur_kernel": kernel, "solve_status": "optimal"}
    verified, values = verify.verify_perturbation_witness(BLUR, IMAGE, IMAGE, result)
    assert not verified and np.array_equal(values["witness_blur_kernel"], kernel)
    assert list(result) == ["blur_kernel", "solve_status"]


def test_a_custom_family_fails_closed_until_it_has_a_check():
    class Unchecked(rp.Perturbation):
        def encode(self, origin):
            return rp.Region(*origin.domain)

    class Checked(Unchecked):
        def verify_witness(self, origin, point, parameters):
            return (point <= origin.x).all()

    for family in (Unchecked(), object()):
        assert verify.verify_perturbation_witness(family, [0.5], [0.5], {}) == (False, {})
        assert not recorded(0.25, family)["witness_verified"]
    assert recorded(0.25, Checked())["witness_verified"]
    assert not recorded(0.9, Checked())["witness_perturbation_verified"]


def test_a_familys_own_values_are_recorded():
    result = recorded(0.5, rp.BrightnessContrast(0.3), parameters=[-0.25, 0])
    assert result["witness_verified"] and result["witness_brightness"] == -0.25


@pytest.mark.parametrize("family", FAMILIES)
def test_built_in_families_require_shape_finite_values_and_the_unit_interval(family):
    def verifies(x, point):
        return verify.verify_perturbation_witness(family, x, point, {})[0]

    assert verifies(IMAGE, IMAGE)
    assert not verifies(IMAGE, IMAGE.reshape(1, 4, 3, 2))
    assert not verifies(IMAGE * math.nan, IMAGE)
    assert not verifies(IMAGE + 1, IMAGE + 1)


def test_a_small_l_infinity_budget_is_not_widened():
    ball = rp.LInfBall(1e-10)
    assert verify.verify_perturbation_witness(ball, [0], [1e-10 * (1 + 9e-9)], {})[0]
    assert not verify.verify_perturbation_witness(ball, [0], [2e-10], {})[0]


def test_a_blur_checks_shape_coefficients_sum_and_reconstruction():
    kernel, shifted = shift_kernel()
    assert blur_verifies(shifted, kernel)
    assert not blur_verifies(shifted + 1e-7, kernel)
    dark = 0 * IMAGE
    assert blur_verifies(dark, kernel, dark)
    assert not blur_verifies(dark, kernel.reshape(2, 1, 2, 2), dark)
    assert not blur_verifies(dark, kernel[0], dark)
    assert not blur_verifies(dark, kernel * [1.5, 0.5], dark)
    assert not blur_verifies(dark, kernel * 0.9, dark)


@pytest.mark.parametrize("size", [(1, 1), (3, 5), (2, 2), (4, 3)])
def test_the_identity_kernel_is_aligned_with_same_padding(size):
    kernel = verify.identity_blur_kernel(rp.Blur(size), IMAGE.astype(np.float32))
    assert kernel.dtype == np.float64 and kernel.shape == (*size, 2, 2)
    convolution = rp.Sequential([rp.Conv2d(kernel, padding="same")], input_shape=IMAGE.shape[1:])
    assert np.array_equal(convolution(IMAGE[0]).ravel(), IMAGE.ravel())
    assert verify.verify_perturbation_witness(rp.Blur(size), IMAGE, IMAGE, {})[0]


def test_there_is_no_identity_kernel_for_bad_shapes():
    assert verify.identity_blur_kernel(BLUR, IMAGE[0]) is None
    assert verify.identity_blur_kernel(SimpleNamespace(kernel_size=(0, 1)), IMAGE) is None
    assert verify.identity_blur_kernel(BLUR, IMAGE[..., :0]) is None


def test_the_recorded_kernel_comes_first_then_the_solvers_then_the_identity():
    both = {"witness_blur_kernel": [1], "blur_kernel": [2]}
    assert verify.numeric_blur_kernel(BLUR, IMAGE, both).tolist() == [1]
    assert verify.numeric_blur_kernel(BLUR, IMAGE, {"blur_kernel": [2]}).tolist() == [2]
    identity = verify.identity_blur_kernel(BLUR, IMAGE)
    assert np.array_equal(verify.numeric_blur_kernel(BLUR, IMAGE, {}), identity)


@pytest.mark.parametrize("unsolved", [None, [object()]])
def test_a_kernel_without_values_is_not_replaced_by_the_identity(unsolved):
    assert verify.numeric_blur_kernel(BLUR, IMAGE, {"blur_kernel": unsolved}) is None
    assert not blur_verifies(IMAGE, unsolved)


def test_reading_the_kernel_neither_changes_the_result_nor_validates():
    result = {"blur_kernel": np.array([-7.0])}
    verify.numeric_blur_kernel(BLUR, IMAGE, result)[0] += 1
    assert list(result) == ["blur_kernel"] and result["blur_kernel"].tolist() == [-7]
