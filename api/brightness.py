"""Changes of brightness and contrast."""

from dataclasses import dataclass

import numpy as np

from reluproof.arguments import as_number
from reluproof.ir.arrays import Array
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Dense, Gather
from reluproof.ir.query import Region
from reluproof.perturbations import Perturbation
from reluproof.verify.membership import Membership, Origin, in_box
from reluproof.verify.tolerances import arrays_are_close


@dataclass(frozen=True)
class BrightnessContrast(Perturbation):
    """`(1 + c) * x + b`, clipped to the domain, for |b| <= `brightness` and |c| <= `contrast`."""

    brightness: float = 0.0
    contrast: float = 0.0

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast"):
            object.__setattr__(self, name, as_number(getattr(self, name), name, minimum=0))

    def encode(self, origin: Origin) -> Region:
        size = origin.x.size
        layers = [Layer((Term(0, Dense(np.stack([np.ones(size), origin.x], 1))),), origin.x)]
        # clip(z) = z + relu(lower - z) - relu(z - upper), on the sides that are finite.
        clipped = [Term(1, Gather.identity(size))]
        for sign, end in zip((-1.0, 1.0), origin.domain, strict=True):
            if (finite := np.isfinite(end)).any():
                excess = Term(1, Gather.diagonal(sign * finite))
                layers.append(Layer((excess,), np.where(finite, -sign * end, 0), relu=True))
                clipped.append(Term(len(layers), Gather.diagonal(np.full(size, -sign))))
        generator = Network((*layers, Layer(tuple(clipped), np.zeros(size))), (2,))
        return Region(-self._limits, self._limits, generator=generator)

    def verify_witness(self, origin: Origin, point: Array, parameters: Array) -> Membership:
        brightness, contrast = parameters.tolist()
        allowed = in_box(parameters, -self._limits, self._limits)
        expected = np.clip((1 + contrast) * origin.x + brightness, *origin.domain)
        matches = arrays_are_close(point, expected)
        values = {"brightness": brightness, "contrast": contrast}
        return Membership(allowed.verified and matches, allowed.exact and matches, values)

    def unperturbed_parameters(self, origin: Origin) -> Array:
        return np.zeros(2)

    @property
    def label(self) -> str:
        return f"brightness-{self.brightness}-contrast-{self.contrast}"

    @property
    def _limits(self) -> Array:
        return np.array([self.brightness, self.contrast])
