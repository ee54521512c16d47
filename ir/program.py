"""The solver-neutral mixed-integer program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from reluproof.ir.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise `cost @ x + offset`, plus `quadratic @ x**2` if given, subject to

    `row_lower <= matrix @ x <= row_upper` and `lower <= x <= upper`, with x whole where `integer`.
    A row's side may be infinite; every column is bounded.
    """

    cost: Array
    matrix: csr_array
    row_lower: Array
    row_upper: Array
    lower: Array
    upper: Array
    integer: Array  # of bool
    offset: float = 0.0
    quadratic: Array | None = None  # non-negative; only with no integer column
    names: tuple[str, ...] | None = None  # of the columns, for files

    def __repr__(self) -> str:
        rows, columns = self.matrix.shape
        return (
            f"Program: {columns} variables ({int(self.integer.sum())} integer), "
            f"{rows} constraints, {self.matrix.nnz} coefficients"
        )
