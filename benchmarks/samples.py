"""Self-made models, data and queries for features.py, at a usual size or some times that."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from models import save_model

import reluproof as rp

_SHAPES = {1: (1, 16, 16), 10: (1, 40, 64)}
_HIDDEN = (12, 8)


class Samples:
    """Files in `parent/SCALE`, each kind with `scale` times its usual size."""

    def __init__(self, parent, scale):
        folder = self.folder = parent / str(scale)
        folder.mkdir()
        self._random = np.random.default_rng(0)
        shape = _SHAPES[scale]
        size = int(np.prod(shape))

        # One query. The inputs grow but not the ReLUs, as exact search is exponential in those,
        # and each radius reaches about as far into the first layer at any size.
        self.radii = {"inf": 0.8 / size**0.5, "2": 0.7, "1": 0.2 * size**0.5}
        self.model, self.image = folder / "model.onnx", folder / "image.npy"
        self.x = self._random.uniform(0.2, 0.8, shape).astype(np.float32)
        save_model(self.model, shape, self._classifier(size))
        np.save(self.image, self.x[None])
        self.net = rp.load_network(self.model)
        self.query = self._write_query(self.radii["inf"] / 10)

        self.large_model = folder / "large.onnx"
        save_model(self.large_model, (784,), self._dense(784, 256 * scale, 256, 10))

        # 10,240 ReLUs for each unit of scale.
        self.conv_model = folder / "conv.onnx"
        kernels = [
            (self._random.normal(0, (9 * n) ** -0.5, (m, n, 3, 3)), np.zeros(m))
            for n, m in pairwise((1, 16, 16, 8))
        ]
        save_model(self.conv_model, shape, kernels + self._dense(8 * size, 10))

        # Whole datasets, for the demo's network.
        self.digit_model, digits = rp.demo_files()
        data = rp.load_dataset(digits)
        picks = np.resize(np.arange(len(data)), 96 * scale)
        self.digits = folder / "digits.npz"
        np.savez(self.digits, images=data.inputs[picks], labels=data.labels[picks])
        self.npz, self.csv = folder / "many.npz", folder / "many.csv"
        pixels = self._random.random((2000 * scale, 64)).round(4)
        labels = self._random.integers(10, size=len(pixels))
        np.savez(self.npz, images=pixels, labels=labels)
        header = ",".join([*(f"pixel{i}" for i in range(64)), "label"])
        np.savetxt(self.csv, np.c_[pixels, labels], "%g", ",", header=header, comments="")

        # More lines of the usual size.
        self.instances = folder / "instances.csv"
        self.instances.write_text("../1/model.onnx,../1/query.vnnlib,10\n" * 10 * scale)

    @cached_property
    def run(self):
        """A finished run with certificates."""
        net, data = rp.load_network(self.digit_model), rp.load_dataset(self.digits)
        options = {"certify": True, "jobs": 1, "progress": False}
        rp.evaluate(net, data, perturbation=rp.LInfBall(0.04), out=self.folder / "run", **options)
        return self.folder / "run"

    def _dense(self, *widths):
        return [
            (self._random.normal(0, (2 / n) ** 0.5, (n, m)), np.zeros(m))
            for n, m in pairwise(widths)
        ]

    def _classifier(self, size):
        """At `x`, every size has the same activations, and so about the same difficulty."""
        self._random = np.random.default_rng(1)
        later = self._dense(*_HIDDEN, 4)
        at_x = self._random.normal(0, 1.5, _HIDDEN[0])
        [(weight, _)] = self._dense(size, _HIDDEN[0])
        return [(weight, at_x - self.x.ravel() @ weight), *later]

    def _write_query(self, radius):
        label, path = int(self.net(self.x).argmax()), self.folder / "query.vnnlib"
        outputs = range(self.net.output_size)
        lines = [f"(declare-const X_{i} Real)" for i in range(self.x.size)]
        lines += [f"(declare-const Y_{i} Real)" for i in outputs]
        for i, value in enumerate(self.x.ravel()):
            lines.append(f"(assert (>= X_{i} {value - radius:.6f}))")
            lines.append(f"(assert (<= X_{i} {value + radius:.6f}))")
        rivals = " ".join(f"(and (>= Y_{i} Y_{label}))" for i in outputs if i != label)
        path.write_text("\n".join([*lines, f"(assert (or {rivals}))\n"]))
        return path
