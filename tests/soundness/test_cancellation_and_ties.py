"""An optimum is exact where float64 loses it, and a target that is only just met is found."""

import math

import pytest

import reluproof as rp
from support.small_networks import chain

HUGE = 2.0**38  # floats near it are 2**-14 apart
# Output 1 leads output 0 by x on [0, 1], which float64 rounds up at x = 0.2.
CANCELLING = {
    "within a logit": [([[1]], [HUGE]), ([[0], [1]], [0, -HUGE])],
    "between logits": [([[1]], [0]), ([[0], [1]], [HUGE, HUGE])],
}


@pytest.mark.parametrize("name", CANCELLING)
def test_the_worst_margin_is_the_real_one(name):
    network = chain(*CANCELLING[name])
    assert network([0.2])[1] - network([0.2])[0] > 0.20001
    result = rp.find_adversarial_example(
        network, [0.0], 1, perturbation=rp.Box(0, 0.2), objective="worst", time_limit=5
    )
    (reached,) = result.witness.perturbed_input
    assert result.objective_value == result.witness.margin == pytest.approx(reached, abs=1e-8)
    assert result.objective_bound >= 0.2
    assert not result.optimal or reached == pytest.approx(0.2, rel=1e-5)


@pytest.mark.parametrize("name", CANCELLING)
def test_the_largest_weighted_sum_is_the_real_one(name):
    top = rp.maximize(chain(*CANCELLING[name]), 0, 0.2, weights=[-1, 1], time_limit=5)
    assert top.value == pytest.approx(top.input[0], abs=1e-8) and top.bound >= 0.2
    assert not top.optimal or top.value == pytest.approx(0.2, rel=1e-5)


def test_an_extreme_of_zero_is_optimal():
    least = rp.minimize(chain(([[1]], [0]), ([[1]], [0])), -1, 1)
    assert least.optimal and least.value == 0 and math.copysign(1, least.value) == 1


@pytest.mark.parametrize("inputs", [2, 32])
@pytest.mark.parametrize("strategy", ["auto", "mip"])
def test_a_tie_on_the_edge_of_an_l1_ball_is_found(inputs, strategy):
    network = chain(([[1] * inputs], [0]), ([[0], [1]], [inputs / 8 + 0.375, 0]))
    result = rp.find_adversarial_example(
        network,
        [0.125] * inputs,
        perturbation=rp.L1Ball(0.375),
        objective="feasibility",
        attack=False,
        strategy=strategy,
    )
    assert result.status == "adversarial" and result.witness.margin == 0


def test_asking_for_a_certificate_does_not_hide_a_tie(tmp_path):
    # Output 1 is -|x - 0.375|.
    network = chain(([[1], [-1]], [-0.375, 0.375]), ([[0, 0], [-1, -1]], [0, 0]))
    result = rp.find_adversarial_example(
        network,
        [0.125],
        1,
        perturbation=rp.LInfBall(0.75),
        objective="feasibility",
        attack=False,
        certificate=tmp_path / "proof",
    )
    assert result.status == "adversarial" and result.witness.perturbed_input == [0.375]
