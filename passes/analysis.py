"""What passes take and return: a network, a box, and all that is known about them so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from reluproof.ir.arrays import Array
from reluproof.ir.bounds import LayerBounds, NetworkBounds
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.ir.program import Program
from reluproof.ir.reduced import Reduced


@dataclass(frozen=True, eq=False)
class Analysis:
    network: Network
    lower: Array  # the input box; a number or any array shaped like the input will do
    upper: Array
    layers: tuple[LayerBounds, ...] = ()  # flat pre-activation bounds, for every IR layer
    proof: str = "bounds"  # "solver" once a bound rests on anything but our own arithmetic
    complete: bool = True  # False once a time limit has cut a pass short
    phases: tuple[Array, ...] = ()  # for every IR layer: 1 linear, -1 always zero, 0 unstable
    reduced: Reduced | None = None
    program: Program | None = None

    def __post_init__(self) -> None:
        for name in ("lower", "upper"):
            side = np.asarray(getattr(self, name), dtype=np.float64)
            if side.size != 1 and not self.network.is_sample(side.shape):
                raise InputError(
                    f"{name} has shape {side.shape}, but the network takes "
                    f"{self.network.input_shape}"
                )
            if not np.isfinite(side).all():
                raise InputError(f"{name} must be finite: bounds need a bounded box")
            object.__setattr__(self, name, np.broadcast_to(side.ravel(), self.network.input_size))
        if (crossed := np.flatnonzero(self.lower > self.upper)).size:
            raise InputError(f"the box is empty: lower is above upper at input {crossed[0]}")

    def then(self, *passes: Pass) -> Analysis:
        """Run passes in order."""
        analysis = self
        for run in passes:
            analysis = run(analysis)
        return analysis

    def tightened(self, layer: int, lower: ArrayLike, upper: ArrayLike, algorithm: str) -> Analysis:
        """Intersect one layer's bounds with a pass's own, which nothing here can check."""
        self._require_bounds()
        old = self.layers[layer]
        low, high = np.fmax(old.lower, np.ravel(lower)), np.fmin(old.upper, np.ravel(upper))
        if (low > high).any():
            raise InputError(f"the bounds of {algorithm} on layer {layer} contradict those known")
        new = replace(old, lower=low, upper=high, algorithm=algorithm)
        layers = (*self.layers[:layer], new, *self.layers[layer + 1 :])
        return Analysis(self.network, self.lower, self.upper, layers, "solver", self.complete)

    def _require_bounds(self) -> None:
        if not self.layers:
            raise InputError("no bounds have been computed yet; run IntervalBounds first")

    @property
    def bounds(self) -> NetworkBounds:
        """The bounds before the user's own ReLU layers, and on the output."""
        self._require_bounds()
        users = tuple(
            replace(b, lower=layer.for_user(b.lower), upper=layer.for_user(b.upper))
            for layer, b in zip(self.network.layers, self.layers, strict=True)
            if layer.user_shape is not None
        )
        output = replace(self.layers[-1], name="output")
        if self.network.layers[-1].relu:
            lower, upper = np.maximum(output.lower, 0), np.maximum(output.upper, 0)
            output = replace(output, lower=lower, upper=upper)
        return NetworkBounds(users, output, self.proof, self.complete)

    def __repr__(self) -> str:
        title, source, *layers = repr(self.network).splitlines()
        lines = [title, f"{source} in [{self.lower.min():.4g}, {self.upper.max():.4g}]"]
        for index, line in enumerate(layers):
            lines.append(line)
            if self.layers:
                b = self.layers[index]
                lines.append(
                    f"       {b.algorithm}: within [{b.lower.min():.4g}, {b.upper.max():.4g}], "
                    f"mean width {np.mean(b.upper - b.lower):.4g}"
                )
            if self.phases and self.network.layers[index].relu:
                inactive, unstable, active = np.bincount(self.phases[index] + 1, minlength=3)
                lines.append(f"       {active} active, {inactive} inactive, {unstable} unstable")
        return "\n".join([*lines, *(repr(part) for part in (self.reduced, self.program) if part)])


Pass = Callable[[Analysis], Analysis]
