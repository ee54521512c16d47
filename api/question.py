"""All that is asked about a sample, and its translation into a query."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from reluproof.arguments import as_number, as_numbers, per_input
from reluproof.classifiers import target_rows
from reluproof.domains import Domain, as_domain, is_default, require_inside
from reluproof.frontends.declarations import class_count
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.ir.query import Case, Distance, Query, Region
from reluproof.perturbations import NormBall, Perturbation, Unrestricted
from reluproof.plain import plain
from reluproof.restate import describe_network
from reluproof.search.answer import Judge
from reluproof.search.options import Closest, Feasibility, Objective, Worst
from reluproof.verify.membership import Membership, Origin, in_domain
from reluproof.verify.witness import Witness, judge_classification

OBJECTIVES = ("closest", "worst", "feasibility")


class Posed(NamedTuple):
    """The arguments of `Verifier.solve`."""

    query: Query
    judge: Judge
    objective: Objective


@dataclass(frozen=True, eq=False)
class Question:
    """Checks its values. `domain` becomes None for a family that the default must not clip."""

    perturbation: Perturbation = field(default_factory=Unrestricted)
    norm_order: float = 1
    scale: Any = None
    objective: str = "closest"
    margin: float = 0.0
    domain: Domain = (0, 1)
    _layouts: dict[tuple[int, ...], Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.perturbation, Perturbation):
            raise InputError(
                f"the perturbation is {self.perturbation!r}; pass a family such as rp.LInfBall(0.1)"
            )
        if np.ndim(self.norm_order) or self.norm_order not in (1, 2, math.inf):
            raise InputError(f"norm_order is {self.norm_order!r}; choose 1, 2 or math.inf")
        if self.objective not in OBJECTIVES:
            raise InputError(
                f"the objective is {self.objective!r}; choose one of {', '.join(OBJECTIVES)}"
            )
        scale = None if self.scale is None else as_numbers(self.scale, "scale")
        if scale is not None and not (np.isfinite(scale) & (scale > 0)).all():
            raise InputError("scale must be positive and finite; Box(fixed=) holds a feature still")
        domain = as_domain(self.domain)
        if is_default(domain) and not self.perturbation.uses_default_domain:
            domain = None
        object.__setattr__(self, "scale", scale)
        object.__setattr__(self, "domain", domain)
        object.__setattr__(self, "margin", as_number(self.margin, "margin"))

    def check_domain(self, network: Network, inputs: Array) -> None:
        """Refuse a flat sample, or a batch of them, that is not finite or not in the domain."""
        require_inside(inputs, *self._layout(network)[0])

    def pose(self, network: Network, x: Array, targets: Iterable[int]) -> Posed:
        """Ask whether a change of the flat input `x` reaches one of the class indexes `targets`."""
        chosen, origin = tuple(map(int, targets)), self._origin(network, x)
        region = _clipped(self._encode(origin), origin)
        cases = tuple(Case(region, rows) for rows in target_rows(network, chosen, self.margin))
        distance = Distance(origin.x, self.norm_order, origin.scale)

        def judge(point: Array, parameters: Array) -> Witness:
            membership = self._membership(origin, point, parameters)
            length = float(distance(point))
            return judge_classification(
                network, origin.x, point, membership, chosen, self.margin, length
            )

        objective: Objective = Feasibility()
        if self.objective == "closest":
            objective = Closest(distance)
        elif self.objective == "worst":
            if len(chosen) == class_count(network):
                raise InputError(
                    "every class is a target, so no margin is the worst; leave one out"
                )
            objective = Worst(offset=self.margin)
        return Posed(Query(cases), judge, objective)

    def region(self, network: Network, x: Array) -> Region:
        origin = self._origin(network, x)
        return _clipped(self._encode(origin), origin)

    def unperturbed_parameters(self, network: Network, x: Array) -> Array | None:
        """The region's parameters for `x` itself, if the family can name them."""
        origin = self._origin(network, x)
        if self._encode(origin).generator is None:
            return origin.x
        parameters = self.perturbation.unperturbed_parameters(origin)
        return None if parameters is None else np.asarray(parameters, np.float64).ravel()

    def clipped_count(self, network: Network, x: Array) -> int | None:
        """How many inputs' ranges the domain cuts short; None if the family gives them none."""
        origin = self._origin(network, x)
        region, (lower, upper) = self._encode(origin), origin.domain
        if region.generator is not None or isinstance(self.perturbation, Unrestricted):
            return None
        return int(((region.lower < lower) | (region.upper > upper)).sum())

    def covers_domain(self, network: Network) -> bool:
        """Whether the family is a ball so large that it restricts nothing."""
        (lower, upper), scale = self._layout(network)
        ball = self.perturbation
        return isinstance(ball, NormBall) and bool(
            ball.radius >= np.linalg.norm((upper - lower) / scale, ball.order)
        )

    def describe(self, network: Network) -> dict[str, Any]:
        """The question as JSON data."""
        family = self.perturbation
        return describe_network(network) | plain(
            {
                "region": {
                    "family": type(family).__name__,
                    "label": family.label,
                    "parameters": family.describe(),
                },
                "domain": self.domain,
                "norm": f"{self.norm_order:g}",
                "scale": self.scale,
                "objective": self.objective,
                "margin": self.margin,
            }
        )

    def _layout(self, network: Network) -> tuple[tuple[Array, Array], Array | float]:
        """The domain and the scale, flat."""
        shape = network.input_shape
        if shape not in self._layouts:
            ends = self.domain or (-math.inf, math.inf)
            self._layouts[shape] = (
                tuple(per_input(end, shape, "the domain") for end in ends),
                1.0 if self.scale is None else per_input(self.scale, shape, "scale"),
            )
        return self._layouts[shape]

    def _origin(self, network: Network, x: Array) -> Origin:
        center = np.asarray(x, np.float64)
        axis = network.metadata.channel_axis
        return Origin(center, network.input_shape, axis, *self._layout(network))

    def _encode(self, origin: Origin) -> Region:
        region = self.perturbation.encode(origin)
        if isinstance(self.perturbation, NormBall):
            return region  # needs no checking, and runs once per image
        name = f"{type(self.perturbation).__name__}.encode"
        if not isinstance(region, Region):
            raise InputError(f"{name} must return an rp.Region")
        generator = region.generator
        if generator is not None and generator.output_size != origin.x.size:
            raise InputError(
                f"{name}: the generator makes {generator.output_size} values, "
                f"but the network takes {origin.x.size}"
            )
        shape = origin.shape if generator is None else generator.input_shape
        lower, upper = (
            per_input(as_numbers(end, f"{name}: the box"), shape, f"{name}: the box")
            for end in (region.lower, region.upper)
        )
        return replace(region, lower=lower, upper=upper)

    def _membership(self, origin: Origin, point: Array, parameters: Array) -> Membership:
        own = self.perturbation.verify_witness(origin, point, parameters)
        if isinstance(own, bool | np.bool_):
            own = Membership(bool(own), bool(own), {})
        elif not isinstance(own, Membership):
            name = type(self.perturbation).__name__
            raise InputError(f"{name}.verify_witness must return a bool or an rp.Membership")
        inside = in_domain(point, origin.domain)
        return Membership(
            own.verified and inside.verified, own.exact and inside.exact, own.auxiliary
        )


def _clipped(region: Region, origin: Origin) -> Region:
    if region.generator is not None:
        return region
    lower, upper = origin.domain
    box = np.maximum(region.lower, lower), np.minimum(region.upper, upper)
    return Region(*box, region.balls, constraints=region.constraints)
