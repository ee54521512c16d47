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
    """`[z; outputs] = matrix @ [t; relu(z)] + offset`, each row to within its `error`.

    z holds the unstable neurons in the order of their layers, so a row reads only earlier ones.
    Each is divided by `scale`, a power of two that brings its bounds near 1. `error` also covers
    the float64 rounding of any one pass through the rows.
    """

    box: UnitBox
    matrix: Array  # (neurons + outputs, inputs + neurons)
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
        return len(self.offset) - self.neurons

    @cached_property
    def stages(self) -> list[slice]:
        """The neurons of each layer."""
        edges = [0, *(np.flatnonzero(np.diff(self.layer)) + 1).tolist(), self.neurons]
        return [slice(start, stop) for start, stop in pairwise(edges) if start < stop]

    @cached_property
    def single(self) -> Array:
        """The matrix in float32, for heuristics."""
        return self.matrix.astype(np.float32)

    @cached_property
    def output_reach(self) -> Array:
        """How far from its offset each output can be; never zero."""
        sizes = np.concatenate([np.ones(self.inputs), np.maximum(self.upper, 0)])
        reach = np.abs(self.matrix[self.neurons :]) @ sizes
        return np.where(reach > 0, reach, 1.0)

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """z and the outputs at each row of t, in its precision."""
        matrix = self.single if t.dtype == np.float32 else self.matrix
        values = np.empty((len(t), matrix.shape[1]), t.dtype)
        values[:, : self.inputs] = t
        z = np.empty((len(t), self.neurons), t.dtype)
        for stage in self.stages:
            known = self.inputs + stage.start
            z[:, stage] = values[:, :known] @ matrix[stage, :known].T + self.offset[stage]
            values[:, known : self.inputs + stage.stop] = np.maximum(z[:, stage], 0)
        return z, values @ matrix[self.neurons :].T + self.offset[self.neurons :]

    @cached_property
    def as_network(self) -> Network:
        """The same map from t to the outputs, but for the errors."""
        blocks = [*self.stages, slice(self.neurons, None)]
        columns = [slice(0, self.inputs)]
        columns += [slice(self.inputs + s.start, self.inputs + s.stop) for s in self.stages]
        layers = []
        for index, rows in enumerate(blocks):
            parts = enumerate(self.matrix[rows, read] for read in columns[: index + 1])
            terms = tuple(Term(source, Dense(part)) for source, part in parts if part.any())
            layers.append(Layer(terms, self.offset[rows], relu=index < len(self.stages)))
        return Network(tuple(layers), (self.inputs,))

    def part(self, neurons: Array, rows: Array, signs: Array | float = 1.0) -> Reduced:
        """Keep `neurons`, with `signs * rows` as the outputs. Nothing kept may read the rest."""
        kept = np.concatenate([neurons, rows])
        columns = np.concatenate([np.arange(self.inputs), self.inputs + neurons])
        factors = np.ones(len(kept))
        factors[len(neurons) :] = signs
        return Reduced(
            self.box,
            self.matrix[kept][:, columns] * factors[:, None],
            self.offset[kept] * factors,
            self.error[kept] * np.abs(factors),
            self.lower[neurons],
            self.upper[neurons],
            self.scale[neurons],
            self.layer[neurons],
            self.position[neurons],
        )

    def needed_by(self, rows: Array) -> Array:
        """The neurons that `rows` read, directly or not."""
        needed = self.matrix[rows, self.inputs :].any(0)
        for stage in reversed(self.stages):
            needed |= self.matrix[stage, self.inputs :][needed[stage]].any(0)
        return np.flatnonzero(needed)

    def __repr__(self) -> str:
        sizes = " + ".join(str(stage.stop - stage.start) for stage in self.stages) or "0"
        return f"Reduced: {self.inputs} free inputs, {sizes} unstable ReLUs, {self.outputs} outputs"
