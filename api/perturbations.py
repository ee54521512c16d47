"""The base class of perturbation families, and the families that are balls."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from reluproof.arguments import as_number
from reluproof.ir.arrays import Array
from reluproof.ir.query import Ball, Distance, Region
from reluproof.verify.membership import Membership, Origin, in_ball, in_domain


class Perturbation(ABC):
    """A family of changes to an input. Subclass it with `encode` and `verify_witness`."""

    # False for a family that states its own range, which the domain (0, 1) must not clip.
    uses_default_domain: ClassVar[bool] = True

    @abstractmethod
    def encode(self, origin: Origin) -> Region:
        """A region that contains every allowed input.

        Without a generator the region's parameters are the inputs, and its box is clipped to the
        domain for you. With one, keep the generated input inside `origin.domain` yourself.
        """

    def verify_witness(self, origin: Origin, point: Array, parameters: Array) -> bool | Membership:
        """Whether `point`, which the search made from `parameters`, is an allowed input.

        Decide from the family's own definition, not from `encode`. Until this is overridden no
        witness passes, so no answer is `adversarial`.
        """
        return False

    def unperturbed_parameters(self, origin: Origin) -> Array | None:
        """The parameters from which the generator makes `origin.x`, if there are any."""
        return None

    def describe(self) -> dict[str, Any]:
        """The values that tell this family from others of its class."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def label(self) -> str:
        """A short name for reports and folders."""
        return type(self).__name__


@dataclass(frozen=True)
class Unrestricted(Perturbation):
    """Any input of the domain."""

    def encode(self, origin: Origin) -> Region:
        return Region(*origin.domain)

    def verify_witness(self, origin: Origin, point: Array, parameters: Array) -> Membership:
        return in_domain(point, origin.domain)

    @property
    def label(self) -> str:
        return "unrestricted"


@dataclass(frozen=True)
class NormBall(Perturbation):
    """The inputs of the domain within `radius` of the original, in units of `scale`."""

    radius: float
    order: ClassVar[float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", as_number(self.radius, "the radius", minimum=0))

    def encode(self, origin: Origin) -> Region:
        reach = self.radius * origin.scale
        if self.radius and isinstance(reach, np.ndarray):
            reach = np.where(origin.scale == 1, reach, np.nextafter(reach, np.inf))
        box = -_sum_rounded_up(-origin.x, reach), _sum_rounded_up(origin.x, reach)
        if self.order == math.inf:
            return Region(*box)
        return Region(*box, (Ball(Distance(origin.x, self.order, origin.scale), self.radius),))

    def verify_witness(self, origin: Origin, point: Array, parameters: Array) -> Membership:
        return in_ball(origin.x, point, self.radius, self.order, origin.domain, origin.scale)

    @property
    def label(self) -> str:
        return f"l{self.order}-norm-bounded-{self.radius}"


class LInfBall(NormBall):
    """Every input may move by at most `radius`."""

    order = math.inf


class L1Ball(NormBall):
    """The absolute changes add up to at most `radius`."""

    order = 1


class L2Ball(NormBall):
    """The change has a Euclidean length of at most `radius`."""

    order = 2


def _sum_rounded_up(first: Array, second: Array | float) -> Array:
    total = first + second
    share = total - first
    lost = (first - (total - share)) + (second - share)  # exact, by Knuth's two-sum
    return np.nextafter(total, np.inf, out=total, where=lost > 0)
