"""A network: a topologically ordered list of layers on flat vectors."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.metadata import Metadata
from reluproof.ir.operators import Operator, Sparse


class Term(NamedTuple):
    source: int  # 0 is the network's input, i + 1 the output of layer i
    operator: Operator


@dataclass(frozen=True, eq=False)
class Layer:
    """z = sum of operator(source) + bias, followed by max(z, 0) if `relu`.

    Where the stored numbers cannot be exact (1/std, 1/9), the true z lies within
    `relative_error * sum of |operator|(|source|) + absolute_error` of that value.
    """

    terms: tuple[Term, ...]
    bias: Array
    relu: bool = False
    relative_error: float = 0.0
    absolute_error: Array | float = 0.0
    name: str = ""
    # Set on the user's own ReLU layers alone, not on those that stand for max, abs or clip.
    user_shape: tuple[int, ...] | None = None
    tightening_algorithm: str | None = None  # overrides the call's for this layer
    user_order: Array | None = None  # the neuron at each place of `user_shape`, if reordered

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def is_exact(self) -> bool:
        return not (self.relative_error or np.any(self.absolute_error))

    def for_user(self, values: Array) -> Array:
        """One value for each neuron, arranged as in the user's own layer."""
        ordered = values if self.user_order is None else values[self.user_order]
        return ordered.reshape(self.user_shape or -1)

    def preactivation(self, values: Sequence[Array]) -> Array:
        total = np.broadcast_to(self.bias, (len(values[0]), self.size))
        for source, operator in self.terms:
            total = total + operator.apply(values[source])
        return total


@dataclass(frozen=True, eq=False)
class Network:
    """The output of the last layer is the network's. Shapes describe one sample."""

    layers: tuple[Layer, ...]
    input_shape: tuple[int, ...]
    metadata: Metadata = field(default_factory=Metadata)

    @cached_property
    def input_size(self) -> int:
        return math.prod(self.input_shape)

    @property
    def output_size(self) -> int:
        return self.layers[-1].size

    @property
    def relu_count(self) -> int:
        return sum(layer.size for layer in self.layers if layer.relu)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def classes(self) -> tuple[Any, ...] | None:
        return self.metadata.classes

    def activations(self, batch: Array) -> list[Array]:
        """The flat (k, inputs) batch, then each layer's output."""
        values = [batch]
        for layer in self.layers:
            total = layer.preactivation(values)
            values.append(np.maximum(total, 0) if layer.relu else total)
        return values

    def is_sample(self, shape: tuple[int, ...]) -> bool:
        """Whether `shape` is that of one input: flat, or the network's up to axes of length 1."""
        long_axes = [size for size in shape if size != 1]
        return long_axes in ([size for size in self.input_shape if size != 1], [self.input_size])

    def __call__(self, inputs: ArrayLike) -> Array:
        """The float64 outputs: (outputs,) for one sample, (k, outputs) for a batch."""
        batch = np.asarray(inputs, dtype=np.float64)
        batch_of_one = batch.shape == (1, *self.input_shape) or (
            batch.shape == (1, self.input_size) and batch.shape != self.input_shape
        )
        if self.is_sample(batch.shape) and not batch_of_one:
            return self.activations(batch.reshape(1, -1))[-1][0]
        if batch.ndim == 0 or not self.is_sample(batch.shape[1:]):
            raise InputError(
                f"the input has shape {batch.shape}, but the network takes {self.input_shape} "
                "or a batch of those"
            )
        batch = batch.reshape(len(batch), self.input_size)
        step = max(2**20 // sum(layer.size for layer in self.layers), 1)
        starts = range(0, max(len(batch), 1), step)
        return np.concatenate([self.activations(batch[i : i + step])[-1] for i in starts])

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the layers: their weights and wiring, with any declared normalisation."""
        digest = hashlib.sha256()

        def add(*parts: Any) -> None:
            for part in parts:
                numbers = np.asarray(part, dtype="<f8")
                digest.update(repr(numbers.shape).encode() + numbers.tobytes())

        for layer in self.layers:
            add(layer.bias, layer.relu, layer.relative_error, layer.absolute_error)
            for source, operator in layer.terms:
                add(source, operator.shape)
                if isinstance(operator, Sparse):
                    add(operator.weights.data, operator.weights.indices, operator.weights.indptr)
                else:
                    add(*(getattr(operator, part.name) for part in fields(operator)))
        return digest.hexdigest()

    def __repr__(self) -> str:
        lines = [f"{self.name or 'Network'}: {self.relu_count} ReLUs", f"  v0 = {self.input_shape}"]
        for index, layer in enumerate(self.layers, 1):
            parts = [
                "{}[{}x{}](v{})".format(type(operator).__name__.lower(), *operator.shape, source)
                for source, operator in layer.terms
            ]
            affine = " + ".join([*parts, "bias"] if layer.bias.any() or not parts else parts)
            comment = f"  # {layer.name}" if layer.name else ""
            lines.append(f"  v{index} = {f'relu({affine})' if layer.relu else affine}{comment}")
        return "\n".join(lines)
