"""A reduced network as a scaled, solver-neutral MIP.

Columns are the inputs t, each unstable ReLU's output h, its input z and its phase a, then the
columns of the objective. With a in [0, 1] the rows are the triangle relaxation, and fixing a
splits the ReLU, so one matrix serves the MIP, its LP and every pattern's LP.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Multipliers
from reluproof.ir.program import Program
from reluproof.ir.query import Ball, Distance
from reluproof.ir.reduced import Reduced

SMALLEST_ENTRY = 2e-9  # solvers drop smaller ones without a word
NO_ROWS = np.zeros(0, int)


class Deviation(NamedTuple):
    """The norm of `matrix @ [t; h] + offset`; `reach` bounds the size of each component."""

    matrix: Any  # sparse
    offset: Array
    reach: Array
    order: float

    @classmethod
    def of_inputs(cls, reduced: Reduced, distance: Distance) -> Deviation:
        """A distance given on the box's own coordinates, in terms of t."""
        from scipy.sparse import csr_array

        box, scale = reduced.box, np.broadcast_to(distance.scale, distance.center.shape)
        shape = len(scale), reduced.width
        matrix = csr_array((box.radius / scale[box.free], (box.free, np.arange(len(box)))), shape)
        return cls.of(matrix, (box.center - distance.center) / scale, distance.order)

    @classmethod
    def of_outputs(cls, reduced: Reduced, outputs: Array, distance: Distance) -> Deviation:
        from scipy.sparse import csr_array

        rows, scale = reduced.neurons + outputs, np.broadcast_to(distance.scale, outputs.shape)
        offset = (reduced.offset[rows] - distance.center) / scale
        return cls.of(csr_array(reduced.rows[outputs] / scale[:, None]), offset, distance.order)

    @classmethod
    def of_ball(cls, reduced: Reduced, ball: Ball) -> Deviation:
        from scipy.sparse import diags_array

        factors = 1 / np.broadcast_to(ball.distance.scale, reduced.inputs)
        matrix = diags_array(factors, shape=(reduced.inputs, reduced.width)).tocsr()
        return cls.of(matrix, -ball.distance.center * factors, ball.distance.order)

    @classmethod
    def of(cls, matrix: Any, offset: Array, order: float) -> Deviation:
        reach = abs(matrix) @ np.ones(matrix.shape[1]) + np.abs(offset)
        moving = np.flatnonzero(reach)
        return cls(matrix[moving], offset[moving], reach[moving], order)


class _Norm(NamedTuple):
    """`total` is at least (norm / unit) ** power; without it, `squares` are the components."""

    unit: float
    power: int
    total: int | None
    squares: Array = NO_ROWS


class _Builder:
    def __init__(self) -> None:
        self.entries: list[tuple[Array, Array, Array]] = []
        self.sides: list[Array] = []
        self.ranges: list[Array] = []
        self.names: list[tuple[str, int]] = []
        self.height = self.width = 0

    def columns(self, name: str, count: int, lower: Any, upper: Any) -> Array:
        self.ranges.append(np.stack([np.broadcast_to(end, count) for end in (lower, upper)]) * 1.0)
        self.names.append((name, count))
        self.width += count
        return np.arange(self.width - count, self.width)

    def rows(self, count: int, lower: Any, upper: Any, block: Any, *terms: Any) -> Array:
        """Rows of `block`, which reads the first columns, plus a (columns, factors) per term."""
        from scipy.sparse import coo_array

        rows = self.height + np.arange(count)
        if block is not None:
            block = coo_array(block)
            self.entries.append((self.height + block.row, block.col, block.data))
        for columns, factors in terms:
            self.entries.append(tuple(np.broadcast_arrays(rows, columns, factors)))  # type: ignore[arg-type]
        self.sides.append(np.stack([np.broadcast_to(end, count) for end in (lower, upper)]) * 1.0)
        self.height += count
        return rows

    def program(self, integer: Array) -> Program:
        from scipy.sparse import csr_array

        rows, columns, values = (np.concatenate(part) for part in zip(*self.entries, strict=True))
        ranges, sides = np.hstack(self.ranges), np.hstack(self.sides)
        small = np.abs(values) < SMALLEST_ENTRY
        effect = np.abs(values[small]) * np.abs(ranges).max(0)[columns[small]]
        widening = np.bincount(rows[small], effect, self.height)
        kept = values[~small], (rows[~small].astype(np.int32), columns[~small].astype(np.int32))
        is_integer = np.zeros(self.width, bool)
        is_integer[integer] = True
        return Program(
            np.zeros(self.width),
            csr_array(kept, (self.height, self.width)),
            sides[0] - widening,
            sides[1] + widening,
            ranges[0],
            ranges[1],
            is_integer,
        )


@dataclass(frozen=True, eq=False)
class Encoding:
    """A program with no cost yet, and the way back from its solutions."""

    reduced: Reduced
    program: Program
    names: Sequence[tuple[str, int]]
    phases: Array  # columns
    violation: int  # the column that every target row stays below, in units of `violation_unit`
    violation_unit: float
    outputs: Array  # those that became rows, in order, divided by `output_units`
    output_units: Array
    norm: _Norm | None

    @cached_property
    def relaxed(self) -> Program:
        return replace(self.program, integer=np.zeros_like(self.program.integer))

    def deepest(self, program: Program, violation: float = math.inf) -> Program:
        """Minimise the violation, which is at most the one given."""
        cost, upper = np.zeros_like(program.cost), program.upper.copy()
        cost[self.violation] = 1
        upper[self.violation] = np.clip(violation, -upper[self.violation], upper[self.violation])
        return replace(program, cost=cost, upper=upper)

    def nearest(self, program: Program, violation: float, within: float = math.inf) -> Program:
        """Minimise the distance, which is at most `within`, under a limit on the violation."""
        assert self.norm is not None
        program, cost = self.deepest(program, violation), np.zeros_like(program.cost)
        unit, power, total, squares = self.norm
        if total is None:
            quadratic = cost.copy()
            quadratic[squares] = 1
            return replace(program, cost=cost, quadratic=quadratic)
        cost[total] = 1
        program.upper[total] = min(program.upper[total], (within / unit) ** power)
        return replace(program, cost=cost)

    def distance_at(self, objective: float) -> float:
        assert self.norm is not None
        return self.norm.unit * max(objective, 0) ** (1 / self.norm.power)

    def split(self, program: Program, signs: Array) -> Program:
        """Fix the ReLUs whose sign is not zero."""
        lower, upper = program.lower.copy(), program.upper.copy()
        lower[self.phases], upper[self.phases] = signs > 0, signs >= 0
        return replace(program, lower=lower, upper=upper)

    def inputs(self, point: Array) -> Array:
        return np.clip(point[: self.reduced.inputs], -1, 1)

    def multipliers(self, duals: Array) -> Multipliers:
        neurons = self.reduced.neurons
        weights = np.zeros((1, self.reduced.outputs))
        on_rows = duals[neurons : neurons + len(self.outputs)]
        weights[0, self.outputs] = np.maximum(-on_rows, 0) / self.output_units
        return Multipliers(weights, duals[None, :neurons].copy())

    def named(self, program: Program) -> Program:
        names = tuple(f"{name}{index}" for name, count in self.names for index in range(count))
        return replace(program, names=names)


def lower_to_mip(
    reduced: Reduced,
    targets: Array = NO_ROWS,
    sides: Array = NO_ROWS,
    deviation: Deviation | None = None,
    cuts: Sequence[Array] = (),
    same_units: bool = False,
    quadratic: bool = False,
    choice: Array | None = None,
) -> Encoding:
    """Require outputs `sides` to be at most 0, and outputs `targets` at most the violation.

    An L2 norm is approximated from outside, by tangents that include those at each [t; h] of
    `cuts`; with `quadratic`, an L2 `deviation` is left exact, for a QP. Unless `same_units`, each
    target's violation is relative to its own reach. With `choice`, which numbers a case for each
    target, only the targets of one case need hold.
    """
    build, neurons = _Builder(), reduced.neurons
    low, high = reduced.lower, reduced.upper
    build.columns("t", reduced.inputs, -1, 1)
    h = build.columns("h", neurons, 0, np.maximum(high, 0))
    z = build.columns("z", neurons, low, high)
    a = build.columns("a", neurons, low >= 0, (high > 0) | (low >= 0))

    outputs = np.concatenate([targets, sides])
    units, rows = reduced.output_reach[outputs], neurons + outputs
    unit = float(units[: len(targets)].max()) if same_units and len(targets) else 1.0
    share = np.zeros(len(outputs))
    share[: len(targets)] = unit / units[: len(targets)] if same_units else 1
    limit = (reduced.error[rows] - reduced.offset[rows]) / units
    extent = float(((1 + np.abs(limit))[: len(targets)] / share[: len(targets)]).max(initial=1))
    violation = build.columns("violation", 1, -extent, extent)

    offset, error = reduced.offset[:neurons], reduced.error[:neurons]
    build.rows(neurons, offset - error, offset + error, -reduced.matrix, (z, 1.0))
    terms, integer = [(violation, -share)], a
    if choice is not None and choice.any():
        chosen = build.columns("case", choice.max() + 1, 0, 1)
        leeway = (1 + np.abs(limit) + share * extent) * (share > 0)
        terms.append((chosen[np.append(choice, 0 * sides)], leeway))
        limit, integer = limit + leeway, np.append(a, chosen)
    build.rows(len(rows), -np.inf, limit, reduced.rows[outputs] / units[:, None], *terms)
    if len(integer) > len(a):
        build.entries.append((np.full(len(chosen), build.height), chosen, np.ones(len(chosen))))
        build.rows(1, 1, 1, None)
    build.rows(neurons, 0, np.inf, None, (h, 1.0), (z, -1.0))
    build.rows(neurons, -np.inf, 0, None, (h, 1.0), (a, -high))
    build.rows(neurons, -np.inf, -low, None, (h, 1.0), (z, -1.0), (a, -low))

    for ball in reduced.box.balls:
        _add_norm(build, Deviation.of_ball(reduced, ball), ball.radius, cuts, "ball")
    norm = None
    if deviation is not None:
        radius = float(np.linalg.norm(np.append(deviation.reach, 0), deviation.order))
        norm = _add_norm(build, deviation, radius, None if quadratic else cuts, "distance")
    program = build.program(integer)
    return Encoding(reduced, program, build.names, a, int(violation[0]), unit, outputs, units, norm)


def _add_norm(
    build: _Builder, deviation: Deviation, radius: float, cuts: Sequence[Array] | None, name: str
) -> _Norm:
    """Columns for a norm that is at most `radius`."""
    unit = min(float(deviation.reach.max(initial=0)), radius) or 1.0
    matrix, offset, count = deviation.matrix / unit, deviation.offset / unit, len(deviation.offset)
    reach, power = np.minimum(deviation.reach, radius) / unit, 2 if deviation.order == 2 else 1
    name = f"{name}{len(build.names)}_"
    if power == 2 and cuts is None:
        components = build.columns(name, count, -2 * reach, 2 * reach)
        build.rows(count, -offset, -offset, matrix, (components, -1.0))
        return _Norm(unit, power, None, components)
    total = build.columns(name, 1, 0, (radius / unit) ** power)
    parts = total
    if deviation.order != np.inf:
        parts = build.columns(name + "part", count, 0, reach**power)
        build.entries.append((np.full(count, build.height), parts, np.ones(count)))
        build.rows(1, -np.inf, 0, None, (total, -1.0))
    if power == 1:
        for sign in (1, -1):
            build.rows(count, -np.inf, -sign * offset, sign * matrix, (parts, -1.0))
        return _Norm(unit, power, int(total[0]))
    grid = [sign * reach * fraction for sign in (1, -1) for fraction in (0.5, 0.12, 0.03)]
    for at in [*grid, *(matrix @ cut + offset for cut in cuts or ())]:
        used = np.flatnonzero(np.abs(at) > 1e-6)  # d^2 >= 2 at d - at^2
        tangents = matrix[used].multiply(2 * at[used, None])
        build.rows(
            len(used), -np.inf, (at * (at - 2 * offset))[used], tangents, (parts[used], -1.0)
        )
    return _Norm(unit, power, int(total[0]))
