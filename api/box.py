"""A range for each input, for tabular data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from reluproof.arguments import as_interval, per_input
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.query import Region
from reluproof.perturbations import Perturbation
from reluproof.verify.membership import Membership, Origin, in_box


@dataclass(eq=False, init=False)
class Box(Perturbation):
    """Each input lies between `lower` and `upper`, except the `fixed` ones, which keep their value.

    `fixed` is a list of flat indexes or a boolean mask. The default domain (0, 1) does not apply.
    """

    lower: Array
    upper: Array
    fixed: Array

    uses_default_domain = False

    def __init__(self, lower: ArrayLike, upper: ArrayLike, fixed: ArrayLike | None = None) -> None:
        self.lower, self.upper = as_interval(lower, upper, "the box")
        self.fixed = np.array([] if fixed is None else fixed)
        if not self.fixed.size:
            self.fixed = np.zeros(0, int)
        if self.fixed.dtype.kind not in "biu":
            raise InputError("fixed must be a list of input indexes or a boolean mask")

    def encode(self, origin: Origin) -> Region:
        return Region(*self._ends(origin))

    def verify_witness(self, origin: Origin, point: Array, parameters: Array) -> Membership:
        return in_box(point, *self._ends(origin))

    @property
    def label(self) -> str:
        return "box"

    def _ends(self, origin: Origin) -> tuple[Array, Array]:
        if self.fixed.dtype == bool:
            fixed = per_input(self.fixed, origin.shape, "the mask of fixed inputs")
        elif ((self.fixed < 0) | (self.fixed >= origin.x.size)).any():
            raise InputError(f"fixed must hold input indexes from 0 to {origin.x.size - 1}")
        else:
            fixed = np.isin(np.arange(origin.x.size), self.fixed)
        return (
            np.where(fixed, origin.x, per_input(self.lower, origin.shape, "the box's lower end")),
            np.where(fixed, origin.x, per_input(self.upper, origin.shape, "the box's upper end")),
        )
