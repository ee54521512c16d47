"""Overflow and underflow of float64 never make a proof, in the search or in the checker."""

import numpy as np
import pytest

import reluproof as rp
from reluproof.ir.certificate import Certificate
from reluproof.ir.query import Case, Query
from reluproof.verify.certificate import fault_in
from support.exact_plane import exact_layers, exact_output
from support.small_networks import chain

# The weights of a chain of single neurons. Its output is greatest at x = 1.
CHAINS = {
    "a range wider than the largest float": [1e308, 1e-308],
    "overflow in the forward pass": [1e200, 1e200, 1e-200, 1e-200],
    "underflow in the forward pass": [1e-200, 1e-200, 1e200, 1e200],
    "underflow in the backward pass": [1e200, 1e100, 1e-200, 1e-200],
    "subnormal values": [1e-160, 1e-160, 1e300],
    "gradual underflow": [1e-60] * 6 + [1e60] * 6,
}


@pytest.fixture(params=CHAINS)
def extreme(request):
    """A network, and the value that its output 1 has at x = 1. Output 0 is half of that."""
    *hidden, last = CHAINS[request.param]
    layers = [([[weight]], [0]) for weight in hidden]
    top = float(exact_output(exact_layers([*layers, ([[last]], [0])]), [1.0])[0])
    return chain(*layers, ([[0], [last]], [top / 2, 0])), top


@pytest.mark.parametrize("strategy", ["auto", "mip"])
def test_a_reachable_target_is_not_called_robust(extreme, strategy):
    result = rp.find_adversarial_example(
        extreme[0],
        [0.0],
        1,
        perturbation=rp.Box(-1, 1),
        objective="feasibility",
        strategy=strategy,
        time_limit=0.2,
    )
    assert result.status != "robust"


@pytest.mark.parametrize("algorithm", ["interval_arithmetic", "linear", "slopes", "lp", "mip"])
def test_bounds_contain_the_output(extreme, algorithm):
    network, top = extreme
    assert rp.compute_bounds(network, -1, 1, algorithm).output.upper[1] >= top * (1 - 1e-15)


def test_the_checker_rejects_the_false_claim(extreme):
    rows = rp.Constraints(np.zeros(1), on_output=np.array([[1.0, -1.0]]))
    query = Query((Case(rp.Region(-np.ones(1), np.ones(1)), rows),))
    assert fault_in(Certificate(extreme[0].digest, "real", query, ((),)), extreme[0])
