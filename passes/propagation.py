"""Interval and backward linear (CROWN) bounds, for a batch of boxes at once.

CROWN: Zhang, Weng, Chen, Hsieh and Daniel, NeurIPS 2018.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.network import Network
from reluproof.passes.boxes import Boxes, Columns, weighted_sums
from reluproof.passes.cones import Cone, cones, live_channels
from reluproof.passes.rounding import LARGEST_VALUE, LEAST_MARGIN, magnitudes, network_allowance

_ENTRIES_PER_STEP = 1 << 15  # keeps a step's arrays in the level-2 cache
_LEAST_ROWS_PER_STEP = 48

# The lower slope is 1 where u > -l. Off-centre, so that rounding cannot decide a symmetric case.
_SLOPE_TIE = 1.000123

Interval = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Enclosure:
    """One layer on a batch of boxes; all arrays are (boxes, neurons).

    The pre-activation lies in [lower, upper], and within `error` of its float64 formula. `error`
    also covers the rounding of a backward pass, per unit of coefficient.
    """

    lower: Array
    upper: Array
    error: Array
    bias: Array
    relu: bool
    rising: Array | None = None  # the unstable ReLUs to bound from below by z, and not by 0

    @cached_property
    def unstable(self) -> Array:
        # Written so that a NaN bound counts as unstable.
        return ~((self.lower >= 0) | (self.upper <= 0) | (not self.relu))

    @cached_property
    def live(self) -> Array:
        return np.asarray(~(self.upper <= 0).all(0) | (not self.relu))

    @cached_property
    def output(self) -> Interval:
        if self.relu:
            return np.maximum(self.lower, 0), np.maximum(self.upper, 0)
        return self.lower, self.upper

    @cached_property
    def lines(self) -> Array:
        """Slope and offset of a line below the output, then of one above, in terms of W x."""
        lines = np.empty((4, *self.lower.shape))
        if self.relu:
            low, high = np.minimum(self.lower, 0), self.output[1]
            lines[0] = high > -_SLOPE_TIE * low
            if self.rising is not None:
                np.copyto(lines[0], self.rising, where=self.unstable)
            np.divide(high, np.maximum(high - low, np.finfo(float).tiny), out=lines[2])
            np.multiply(lines[2], self.bias + self.error - low, out=lines[3])
        else:
            lines[0] = lines[2] = 1
            lines[3] = self.bias + self.error
        np.multiply(lines[0], self.bias - self.error, out=lines[1])
        return lines

    def of_box(self, box: int) -> Enclosure:
        lower, upper, error = (a[box, None].copy() for a in (self.lower, self.upper, self.error))
        return Enclosure(lower, upper, error, self.bias, self.relu)


def _finite(bounds: Array) -> Array:
    """After an overflow, nothing is known."""
    return np.where(np.isfinite(bounds), bounds, -np.inf)


class Propagation:
    """Encloses the layers of a network one after another."""

    def __init__(
        self,
        network: Network,
        boxes: Boxes,
        deadline: Deadline,
        layers: Sequence[Enclosure] = (),
    ) -> None:
        self.network, self.boxes, self.deadline = network, boxes, deadline
        self.layers = list(layers)
        self._allowance = network_allowance(network)

    def of_box(self, box: int, network: Network, deadline: Deadline) -> Propagation:
        """One box of the batch, for a `network` that begins with the layers done so far."""
        boxes = Boxes(self.boxes.lower[box, None], self.boxes.upper[box, None], self.boxes.balls)
        return Propagation(network, boxes, deadline, [layer.of_box(box) for layer in self.layers])

    def guided_by(self, points: Array) -> Propagation:
        """The same bounds, with each ReLU's lower line exact at its box's point."""
        values, layers = [points], []
        for layer, bounds in zip(self.network.layers, self.layers, strict=True):
            z = layer.preactivation(values)
            values.append(np.maximum(z, 0) if layer.relu else z)
            layers.append(replace(bounds, rising=z > bounds.error) if layer.relu else bounds)
        return Propagation(self.network, self.boxes, self.deadline, layers)

    def intervals(self, known: Interval | None = None) -> Enclosure:
        """Enclose the next layer by interval arithmetic, inside any bounds already `known`."""
        layer, count = self.network.layers[len(self.layers)], len(self.boxes)
        center = np.broadcast_to(layer.bias, (count, layer.size))
        spread = np.zeros((2 * count, layer.size))
        for source, operator in layer.terms:
            box = self.boxes.lower, self.boxes.upper
            low, high = self.layers[source - 1].output if source else box
            center = center + operator.apply((low + high) / 2)
            spread += operator.magnitude.apply(
                np.concatenate([(high - low) / 2, magnitudes(low, high)])
            )
        relative = layer.relative_error + self._allowance * (1 + layer.relative_error)
        fixed = self._allowance * np.abs(layer.bias) + layer.absolute_error * (1 + self._allowance)
        error = relative * spread[count:] + fixed
        error += LEAST_MARGIN * (error > 0)
        radius = spread[:count] + error
        if layer.relu and (radius > LARGEST_VALUE).any():  # a chord's width could overflow
            error = np.where(radius > LARGEST_VALUE, np.inf, error)
        lower, upper = center - radius, center + radius
        if known is not None:
            lower, upper = np.fmax(lower, known[0]), np.fmin(upper, known[1])
        return Enclosure(lower, upper, error, layer.bias, layer.relu)

    def tighten(self, enclosure: Enclosure, wanted: Array | None = None) -> Enclosure:
        """Tighten the next layer by linear bounds: both sides if `wanted`, else until stable."""
        top = len(self.layers)
        reads_only_input = all(term.source == 0 for term in self.network.layers[top].terms)
        owner, neuron = np.nonzero(enclosure.unstable if wanted is None else wanted)
        if not len(owner) or (reads_only_input and not self.boxes.balls):
            return enclosure
        # Row 0 bounds z from below and row 1 bounds -z.
        sides = np.stack([enclosure.lower, -enclosure.upper])
        for cone, group in cones(self.network, top, neuron, [layer.live for layer in self.layers]):
            box, at, lines = owner[group], neuron[group], self._lines_in(cone)
            # The side nearer to zero goes first: if it settles the sign, the other can stay.
            side = (sides[1, box, at] > sides[0, box, at]).astype(int)
            for _ in range(2):
                sign = 1.0 - 2 * side
                bound = self._neuron_minimum(cone, lines, box, at, sign)
                bound += sign * enclosure.bias[at] - enclosure.error[box, at]
                sides[side, box, at] = np.fmax(sides[side, box, at], bound)
                again = ~(bound >= 0) | (wanted is not None)
                box, at, side = box[again], at[again], 1 - side[again]
        return Enclosure(sides[0], -sides[1], enclosure.error, enclosure.bias, enclosure.relu)

    def finish(self, known: Sequence[Interval | None] | None = None) -> Propagation:
        """Enclose all the remaining layers, tightening the ReLUs that intervals leave unstable."""
        for index in range(len(self.layers), len(self.network.layers)):
            self.deadline.check()
            self.layers.append(self.tighten(self.intervals(known[index] if known else None)))
        return self

    def steps(self, cone: Cone, count: int) -> list[slice]:
        size = max(_ENTRIES_PER_STEP // max(cone.width, 1), _LEAST_ROWS_PER_STEP)
        return [slice(start, start + size) for start in range(0, count, size)]

    def _neuron_minimum(
        self, cone: Cone, lines: list[Array], owner: Array, neurons: Array, sign: Array
    ) -> Array:
        minimum = np.empty(len(owner))
        for step in self.steps(cone, len(owner)):
            pending = cone.rows_of(neurons[step])
            for rows in pending.values():
                rows *= sign[step, None]
            slopes, constant = self._relax(cone, lines, pending, owner[step])
            minimum[step] = constant + self.boxes.minimum(slopes, owner[step], cone.kept[0])
        return _finite(minimum)

    def output_forms(
        self, rows: Array, owner: Array, watch: Callable[[slice, int, Array], None] | None = None
    ) -> tuple[Array, Array]:
        """Slopes and constants of affine functions of the input below `rows @ output`.

        `owner` is sorted. `watch` sees the coefficients that reach each layer's output.
        """
        top = len(self.layers) - 1
        if watch:  # it expects every neuron
            cone = Cone.whole(self.network, top)
        else:
            cone = live_channels(self.network, top, len(rows), [e.live for e in self.layers[:top]])
        lines = self._lines_in(cone)
        slopes, constant = np.empty((len(rows), self.network.input_size)), np.empty(len(rows))
        for step in self.steps(cone, len(rows)):
            seen = watch and partial(watch, step)
            pending = {len(self.layers): rows[step].astype(float)}
            slopes[step], constant[step] = self._relax(cone, lines, pending, owner[step], seen)
        return slopes, constant

    def output_minimum(self, rows: Array, owner: Array) -> Array:
        return self.form_minimum(*self.output_forms(rows, owner), owner)

    def form_minimum(self, slopes: Array, constant: Array, owner: Array) -> Array:
        return _finite(constant + self.boxes.minimum(slopes, owner))

    def _lines_in(self, cone: Cone) -> list[Array]:
        kept = (cone.kept[value] for value in range(1, len(self.layers) + 1))
        return [
            layer.lines if isinstance(neurons, slice) else layer.lines.take(neurons, axis=2)
            for layer, neurons in zip(self.layers, kept, strict=True)
        ]

    def _relax(
        self,
        cone: Cone,
        all_lines: list[Array],
        pending: dict[int, Array],
        owner: Array,
        watch: Callable[[int, Array], None] | None = None,
    ) -> tuple[Array, Array]:
        self.deadline.check()
        constant = np.zeros(len(owner))
        first = owner.min()
        boxes, local = slice(first, owner.max() + 1), owner - first

        def through(layer: int, kept: Columns, coefficients: Array) -> Array:
            if watch:
                watch(layer, coefficients)
            lines = all_lines[layer][:, boxes]
            positive = np.maximum(coefficients, 0)
            coefficients -= positive
            constant[:] += weighted_sums(positive, lines[1], local)
            constant[:] += weighted_sums(coefficients, lines[3], local)
            single = lines.shape[1] == 1
            positive *= lines[0] if single else lines[0].take(local, axis=0)
            coefficients *= lines[2] if single else lines[2].take(local, axis=0)
            coefficients += positive
            return coefficients

        return cone.pull_back(pending, len(owner), through), constant
