"""A network on one region, with every stable neuron folded away."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Dense
from reluproof.ir.query import Ball


@dataclass(frozen=True, eq=False)
class UnitBox:
    """Coordinates t in [-1, 1] for the inputs of a box that are free to move."""

    center: Array  # of all inputs
    free: Array
    radius: Array  # of the free inputs
    balls: tuple[Ball, ...] = ()  # in terms of t

    def __len__(self) -> int:
        return len(self.free)

    def to_inputs(self, t: Array) -> Array:
        inputs = np.tile(self.center, (*t.shape[:-1], 1))
        inputs[..., self.free] += self.radius * t
        return inputs

    def from_inputs(self, inputs: Array) -> Array:
        return (inputs - self.center)[..., self.free] / self.radius


@dataclass(frozen=True, eq=False)
class Reduced:
    """`[z; outputs] = [matrix; rows] @ [t; relu(z)] + offset`, each to within its `error`.

    z holds the unstable neurons in the order of their layers, so a row reads only earlier ones.
    Each is divided by `scale`, a power of two that brings its bounds near 1. `error` also covers
    the float64 rounding of any one pass through the rows.
    """

    box: UnitBox
    matrix: Array  # (neurons, width), but for the columns of the last layer, which none reads
    rows: Array  # (outputs, width)
    offset: Array
    error: Array
    lower: Array  # (neurons,)
    upper: Array
    scale: Array
    layer: Array  # where each neuron stands in the network
    position: Array

    @property
    def inputs(self) -> int:
        return len(self.box)

    @property
    def neurons(self) -> int:
        return len(self.lower)

    @property
    def outputs(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return self.inputs + self.neurons

    @property
    def size(self) -> int:
        return self.matrix.size + self.rows.size

    @cached_property
    def stages(self) -> list[slice]:
        """The neurons of each layer."""
        edges = [0, *(np.flatnonzero(np.diff(self.layer)) + 1).tolist(), self.neurons]
        return [slice(start, stop) for start, stop in pairwise(edges) if start < stop]

    @cached_property
    def single(self) -> tuple[Array, Array]:
        """`matrix` and `rows` in float32, for heuristics."""
        return self.matrix.astype(np.float32), self.rows.astype(np.float32)

    @cached_property
    def output_reach(self) -> Array:
        """How far from its offset each output can be; never zero."""
        reach = np.abs(self.rows) @ np.append(np.ones(self.inputs), np.maximum(self.upper, 0))
        return np.where(reach > 0, reach, 1.0)

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """z and the outputs at each row of t, in its precision."""
        matrix, rows = self.single if t.dtype == np.float32 else (self.matrix, self.rows)
        values = np.empty((len(t), self.width), t.dtype)
        values[:, : self.inputs] = t
        z = np.empty((len(t), self.neurons), t.dtype)
        for stage in self.stages:
            known = self.inputs + stage.start
            z[:, stage] = values[:, :known] @ matrix[stage, :known].T + self.offset[stage]
            values[:, known : self.inputs + stage.stop] = np.maximum(z[:, stage], 0)
        return z, values @ rows.T + self.offset[self.neurons :]

    def coefficients(self, on_neurons: Array, on_outputs: Array) -> Array:
        """What weighted sums of the definitions of z and the outputs put on [t; relu(z)]."""
        total = np.asarray(on_outputs, float) @ self.rows
        total[:, : self.matrix.shape[1]] += np.asarray(on_neurons, float) @ self.matrix
        return total

    @cached_property
    def as_network(self) -> Network:
        """The same map from t to the outputs, but for the errors."""
        columns = [slice(0, self.inputs)]
        columns += [slice(self.inputs + s.start, self.inputs + s.stop) for s in self.stages]
        blocks = [(self.matrix[stage], self.offset[stage]) for stage in self.stages]
        layers = []
        for index, (block, bias) in enumerate([*blocks, (self.rows, self.offset[self.neurons :])]):
            parts = enumerate(block[:, read] for read in columns[: index + 1])
            terms = tuple(Term(source, Dense(part)) for source, part in parts if part.any())
            layers.append(Layer(terms, bias, relu=index < len(self.stages)))
        return Network(tuple(layers), (self.inputs,))

    def part(self, outputs: Array, signs: Array | float = 1.0) -> Reduced:
        """Only `signs * outputs`, and the neurons that those read, directly or not."""
        needed = np.asarray(self.rows[outputs, self.inputs :].any(0))
        for stage in reversed(self.stages):
            reads = self.matrix[stage, self.inputs : self.inputs + stage.start]
            needed[: stage.start] |= reads[needed[stage]].any(0)
        neurons = np.flatnonzero(needed)
        matrix, rows = self.matrix, self.rows[outputs] * np.reshape(signs, (-1, 1))
        if len(neurons) < self.neurons:
            columns = np.append(np.arange(self.inputs), self.inputs + neurons)
            last = np.count_nonzero(self.layer[neurons] == self.layer[neurons].max(initial=0))
            matrix = matrix[neurons].take(columns[: len(columns) - last], axis=1)
            rows = rows.take(columns, axis=1)
        offset = np.append(self.offset[neurons], self.offset[self.neurons + outputs] * signs)
        error = self.error[np.append(neurons, self.neurons + outputs)]
        parts = self.lower, self.upper, self.scale, self.layer, self.position
        return Reduced(self.box, matrix, rows, offset, error, *(part[neurons] for part in parts))

    def __repr__(self) -> str:
        sizes = " + ".join(str(stage.stop - stage.start) for stage in self.stages) or "0"
        return f"Reduced: {self.inputs} free inputs, {sizes} unstable ReLUs, {self.outputs} outputs"
