"""One region and its cases, as a single network from the region's parameters to the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Dense, Gather
from reluproof.ir.query import Constraints, Region
from reluproof.passes.boxes import Boxes

FEW_INPUTS = 12  # so few that splitting them pays


@dataclass(frozen=True, eq=False)
class Problem:
    """`network` gives the excess of each row over its limit: first the rows of the cases, then
    the region's side constraints. A point is in a case if none of its rows is positive."""

    model: Network
    region: Region
    cases: Sequence[Constraints]

    @cached_property
    def boxes(self) -> Boxes:
        return Boxes(self.region.lower[None], self.region.upper[None], self.region.balls)

    @property
    def is_empty(self) -> bool:
        region = self.region
        return bool((region.lower > region.upper).any()) or any(
            ball.distance(np.clip(ball.distance.center, region.lower, region.upper))
            > ball.radius * (1 + 1e-9)
            for ball in region.balls
        )

    @cached_property
    def free_count(self) -> int:
        return int(np.count_nonzero(self.region.upper > self.region.lower))

    @cached_property
    def _owner(self) -> Array:
        """The case of each row, and -1 for side constraints. An empty case has the row 0 <= 1."""
        counts = [max(len(rows), 1) for rows in self.cases]
        counts.append(len(self.region.constraints or ()))
        return np.repeat([*range(len(self.cases)), -1], counts)

    @cached_property
    def is_side(self) -> Array:
        return self._owner < 0

    @cached_property
    def members(self) -> Array:
        """(cases, rows): which rows must hold together."""
        return (self._owner == np.arange(len(self.cases))[:, None]) | self.is_side

    @cached_property
    def strict(self) -> Array:
        flags = np.zeros(len(self._owner), bool)
        for owner, rows in [*enumerate(self.cases), (-1, self.region.constraints)]:
            if rows and rows.strict is not None:
                flags[self._owner == owner] = rows.strict
        return flags

    @cached_property
    def _prefix(self) -> tuple[Layer, ...]:
        """The generator, a copy of the input that it makes, then the side constraints."""
        layers: tuple[Layer, ...] = ()
        if generator := self.region.generator:
            size = generator.output_size
            copy = Layer((Term(len(generator.layers), Gather.identity(size)),), np.zeros(size))
            layers = (*generator.layers, copy)
        if sides := self.region.constraints:
            layers = (*layers, _excess_layer([sides], 0, len(layers)))
        return layers

    @property
    def input_layer(self) -> int | None:
        """The layer that holds the model's input, if the parameters are not that input."""
        return len(self.region.generator.layers) if self.region.generator else None

    @property
    def side_layer(self) -> int | None:
        return len(self._prefix) - 1 if self.region.constraints else None

    @cached_property
    def network(self) -> Network:
        shift, first = len(self._prefix), 0 if self.input_layer is None else self.input_layer + 1
        body = [
            replace(
                layer, terms=tuple(Term(s + shift if s else first, op) for s, op in layer.terms)
            )
            if shift
            else layer
            for layer in self.model.layers
        ]
        blocks = [rows or Constraints(np.ones(1)) for rows in self.cases]
        sides = np.flatnonzero(self.is_side)
        blocks.append(Constraints(np.zeros(len(sides))))
        excess = _excess_layer(blocks, first, shift + len(body))
        if len(sides):
            index = np.maximum(np.arange(excess.size) - sides[0], 0)
            copied = Term(shift, Gather(self.is_side * 1.0, index, len(sides)))
            excess = replace(excess, terms=(*excess.terms, copied))
        return Network((*self._prefix, *body, excess), (len(self.region.lower),))

    def excess(self, parameters: Array) -> Array:
        """(points, cases): the largest excess in each case, in float64."""
        return worst_rows(self.network.activations(parameters)[-1], self.members)

    def model_input(self, parameters: Array) -> Array:
        generator = self.region.generator
        return generator.activations(parameters[None])[-1][0] if generator else parameters


def worst_rows(values: Array, members: Array) -> Array:
    """The largest of `values`, which has a column for each row, in each case."""
    case, row = np.nonzero(members)
    return np.maximum.reduceat(values[:, row], np.searchsorted(case, range(len(members))), axis=1)


def _excess_layer(blocks: Sequence[Constraints], inputs: int, outputs: int) -> Layer:
    terms = []
    for source, part in ((inputs, "on_input"), (outputs, "on_output")):
        matrices = [getattr(rows, part) for rows in blocks]
        if widths := [matrix.shape[1] for matrix in matrices if matrix is not None]:
            filled = [
                np.zeros((len(rows), widths[0])) if matrix is None else matrix
                for rows, matrix in zip(blocks, matrices, strict=True)
            ]
            terms.append(Term(source, Dense(np.vstack(filled, dtype=float))))
    limit = np.concatenate([rows.limit for rows in blocks], dtype=float)
    error = max(rows.relative_error for rows in blocks)
    return Layer(tuple(terms), -limit, False, error, error * np.abs(limit), "rows")
