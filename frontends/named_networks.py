"""The three example networks of MIPVerify.jl, built from their published weights."""

from collections.abc import Callable, Mapping
from typing import Any

from reluproof.frontends import downloads
from reluproof.frontends.layers import Conv2d, Flatten, Layer, Linear, ReLU
from reluproof.frontends.native import Sequential
from reluproof.ir.errors import InputError

Params = Mapping[str, Any]


def _n1(params: Params) -> list[Layer]:
    return [
        Flatten(),
        Linear.from_params(params, "fc1", (784, 40)),
        ReLU("interval_arithmetic"),
        Linear.from_params(params, "fc2", (40, 20)),
        ReLU(),
        Linear.from_params(params, "logits", (20, 10)),
    ]


def _wk17a(params: Params) -> list[Layer]:
    return [
        Conv2d.from_params(params, "conv1", (4, 4, 1, 16), expected_stride=2),
        ReLU("interval_arithmetic"),
        Conv2d.from_params(params, "conv2", (4, 4, 16, 32), expected_stride=2),
        ReLU(),
        Flatten((2, 0, 1)),
        Linear.from_params(params, "fc1", (1568, 100)),
        ReLU(),
        Linear.from_params(params, "logits", (100, 10)),
    ]


def _rsl18a(params: Params) -> list[Layer]:
    return [
        Flatten(),
        Linear.from_params(params, "fc1", (784, 500)),
        ReLU("interval_arithmetic"),
        Linear.from_params(params, "logits", (500, 10)),
    ]


_NETWORKS: dict[str, tuple[str, Callable[[Params], list[Layer]]]] = {
    "MNIST.n1": ("weights/mnist/n1.mat", _n1),
    "MNIST.WK17a_linf0.1_authors": (
        "weights/mnist/WK17a/linf0.1/master_seed_1_epochs_100.mat",
        _wk17a,
    ),
    "MNIST.RSL18a_linf0.1_authors": ("weights/mnist/RSL18a/linf0.1/two-layer.mat", _rsl18a),
}


def example_network(name: str) -> Sequential:
    """A published MNIST classifier of 28x28x1 images, downloaded on first use."""
    from scipy.io import loadmat

    for known, (path, layers) in _NETWORKS.items():
        if str(name).strip().lower() == known.lower():
            return Sequential(layers(loadmat(downloads.fetch(path))), (28, 28, 1), known)
    raise InputError(f"there is no example network {name!r}; choose one of {', '.join(_NETWORKS)}")
