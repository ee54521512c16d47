import pytest

import reluproof as rp
from reluproof.backends.conformance import CHECKS
from reluproof.backends.registry import get_backend


@pytest.mark.parametrize("check", CHECKS)
def test_the_installed_backend_conforms(check):
    check(get_backend("scip"))


def test_it_finds_the_closest_adversarial_example():
    # Class 1 scores |x - 0.5| against a constant 0.3, so from 0.6 it wins at 0.8.
    network = rp.Sequential(
        [
            rp.Linear([[1.0, -1.0]], [-0.5, 0.5]),
            rp.ReLU(),
            rp.Linear([[0.0, 1.0, 0.0], [0.0, 1.0, 0.0]], [0.3, 0.0, -1.0]),
        ],
        input_shape=(1,),
    )
    result = rp.find_adversarial_example(network, [0.6], [1], backend="scip", strategy="mip")
    assert result.optimal
    assert result.objective_value == pytest.approx(0.2, rel=1e-4)
