"""Train small MNIST networks on which nothing was tuned.

    python benchmarks/train.py MNIST_TEST.npz FOLDER

They learn from images 2,000 to 9,999, so the first 2,000 are unseen.
"""

import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from models import save_model
from threadpoolctl import threadpool_limits

_UNSEEN, _EPOCHS, _BATCH, _ATTACK_STEPS = 2000, 6, 100, 3


class Recipe(NamedTuple):
    widths: tuple[int, ...]
    training_radius: float
    test_radius: float


RECIPES = {
    "plain": Recipe((64, 64), 0.0, 0.04),
    "adversarial": Recipe((64, 64), 0.1, 0.1),
    "wide": Recipe((384,), 0.1, 0.1),
    "deep": Recipe((40,) * 6, 0.1, 0.08),
}


def trained_model(name, data, folder):
    """The path of that network, which is trained unless `folder` has it."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        with np.load(data) as arrays, threadpool_limits(1):
            images = arrays["images"][_UNSEEN:].reshape(-1, 784) / np.float32(255)
            layers = _train(RECIPES[name], images, arrays["labels"][_UNSEEN:])
        save_model(path, (1, 28, 28), layers)
    return path


def _train(recipe, images, labels):
    """Adam on the cross-entropy, under an attack whose radius grows during the first half."""
    random = np.random.default_rng(0)
    layers = [
        (np.float32(random.normal(0, (2 / n) ** 0.5, (n, m))), np.zeros(m, np.float32))
        for n, m in pairwise((784, *recipe.widths, 10))
    ]
    state = [(each, np.zeros_like(each), np.zeros_like(each)) for pair in layers for each in pair]
    order = np.concatenate([random.permutation(len(images)) for _ in range(_EPOCHS)])
    batches = order.reshape(-1, _BATCH)
    for step, batch in enumerate(batches, 1):
        radius = recipe.training_radius * min(1, 2 * step / len(batches))
        x = _attacked(layers, images[batch], labels[batch], radius)
        gradients = [
            gradient
            for inputs, slopes in zip(*_backpropagate(layers, x, labels[batch]), strict=True)
            for gradient in (inputs.T @ slopes, slopes.sum(0))
        ]
        rate = 3e-3 * min(1, 2 - 2 * step / len(batches))
        rate *= (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for (values, mean, square), gradient in zip(state, gradients, strict=True):
            gradient += 1e-2 * values  # or else the weights of blank pixels stay random
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            values -= rate * mean / (np.sqrt(square) + 1e-8)
            values[abs(values) < 1e-12] = 0  # subnormal numbers are very slow
    return layers


def _attacked(layers, x, labels, radius):
    lower, upper = np.maximum(x - radius, 0), np.minimum(x + radius, 1)
    for _ in range(_ATTACK_STEPS if radius else 0):
        gradient = _backpropagate(layers, x, labels)[1][0] @ layers[0][0].T
        x = np.clip(x + radius / 2 * np.sign(gradient), lower, upper)
    return x


def _backpropagate(layers, x, labels):
    """Each layer's inputs, and the gradient of the summed loss at its outputs."""
    inputs = []
    for weight, bias in layers:
        inputs.append(np.maximum(x, 0))
        x = inputs[-1] @ weight + bias
    odds = np.exp(np.maximum(x - x.max(1, keepdims=True), -20))
    slopes = [odds / odds.sum(1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]]
    for (weight, _), values in zip(layers[:0:-1], inputs[:0:-1], strict=True):
        slopes.insert(0, slopes[0] @ weight.T * (values > 0))
    return inputs, slopes


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data, folder = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for name in RECIPES:
        print(trained_model(name, data, folder))
