"""Radii and layouts keep their meaning, wherever the normalisation is done."""

import math

import numpy as np
import pytest

import reluproof as rp
from support.onnx_models import model_of, node

LOGITS = {"w": [[1, -1]]}


@pytest.fixture(params=["inside", "declared"])
def network(request):
    """Logits (n, -n) of n = (x - 0.5) / 0.25."""
    if request.param == "declared":
        return rp.load_network(model_of([node("MatMul", "x w")], [1, 1], **LOGITS), 0.5, 0.25)
    nodes = [node("Sub", "x m", "c"), node("Div", "c s", "n"), node("MatMul", "n w")]
    return rp.load_network(model_of(nodes, [1, 1], m=0.5, s=0.25, **LOGITS))


def test_distances_and_radii_are_in_raw_units(network):
    closest = rp.find_adversarial_example(network, [0.6], norm_order=math.inf)
    assert closest.objective_value == pytest.approx(0.1, rel=1e-4)
    for radius, status in (0.09, "robust"), (0.11, "adversarial"):
        ball = rp.LInfBall(radius)
        assert rp.find_adversarial_example(network, [0.6], perturbation=ball).status == status


def test_the_domain_clips_the_ball_and_refuses_pixels_outside_it():
    model = model_of([node("Gemm", "x w b")], [1, 1], w=[[1, 0]], b=[0.05, 0])
    network, ball = rp.load_network(model), rp.LInfBall(0.1)
    for domain, status in ((0, 1), "robust"), (None, "adversarial"):
        result = rp.find_adversarial_example(network, [0.02], perturbation=ball, domain=domain)
        assert result.status == status
    with pytest.raises(rp.InputError, match="255"):
        rp.find_adversarial_example(network, [255.0], perturbation=ball)


def test_a_channels_last_image_is_never_just_reshaped():
    network = rp.load_network(model_of([node("Flatten", "x")], [1, 3, 4, 4]))
    image = np.zeros((4, 4, 3))
    image[0, 0, 1] = 1  # place 16 once transposed, and place 1 if merely reshaped
    with pytest.raises(rp.InputError, match=r"shape \(4, 4, 3\)"):
        network(image)
    assert rp.frac_correct(network, rp.Dataset(image[None], [16]), 1) == 1
