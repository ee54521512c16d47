"""Linear maps between flat vectors. Each applies itself and its transpose to rows of a batch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from reluproof.ir.arrays import LEAST_MAGNITUDE, Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Entries of the unfolded patches that a convolution holds at once: about a level-2 cache.
_PATCH_ENTRIES = 1 << 18


def rows_to_sparse(values: Array, columns: Array, width: int) -> csr_array:
    """A sparse matrix from the same number of entries in each row, zeros left out."""
    from scipy.sparse import csr_array

    kept = values != 0
    starts = np.concatenate([[0], np.cumsum(kept.sum(1))]).astype(np.int32)
    entries = values[kept], columns[kept].astype(np.int32), starts
    return csr_array(entries, shape=(len(values), width))


@dataclass(frozen=True, eq=False)
class Operator(ABC):
    """A matrix of shape (outputs, inputs), stored by its structure. `weights` is float64."""

    weights: Any

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def fan_in(self) -> int:
        """The most products that one output sums."""

    @abstractmethod
    def apply(self, batch: Array) -> Array:
        """(k, inputs) to (k, outputs)."""

    @abstractmethod
    def apply_transposed(self, batch: Array) -> Array:
        """(k, outputs) to (k, inputs)."""

    @abstractmethod
    def rows(self, indexes: Array) -> csr_array:
        """The chosen rows as a sparse matrix, with exactly the stored weights."""

    @cached_property
    def magnitude(self) -> Self:
        sizes = abs(self.weights)
        return replace(self, weights=sizes + LEAST_MAGNITUDE * (sizes > 0))

    @cached_property
    def single(self) -> Self:
        """The same map in float32, for heuristics."""
        return replace(self, weights=self.weights.astype(np.float32))

    def __getstate__(self) -> dict[str, Any]:
        # Caches stay behind when a network is sent to a worker.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True, eq=False)
class Dense(Operator):
    """`weights` is an array of shape (outputs, inputs)."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape

    @property
    def fan_in(self) -> int:
        return self.weights.shape[1]

    def apply(self, batch: Array) -> Array:
        return batch @ self.weights.T

    def apply_transposed(self, batch: Array) -> Array:
        return batch @ self.weights

    def rows(self, indexes: Array) -> csr_array:
        values = self.weights[indexes]
        columns = np.broadcast_to(np.arange(self.shape[1]), values.shape)
        return rows_to_sparse(values, columns, self.shape[1])


@dataclass(frozen=True, eq=False)
class Sparse(Operator):
    """`weights` is a scipy `csr_array` of shape (outputs, inputs), with no duplicate entries."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape

    @cached_property
    def fan_in(self) -> int:
        return int(np.diff(self.weights.indptr).max(initial=0))

    @cached_property
    def _transposed(self) -> csr_array:
        return self.weights.T.tocsr()

    def apply(self, batch: Array) -> Array:
        return (self.weights @ batch.T).T

    def apply_transposed(self, batch: Array) -> Array:
        return (self._transposed @ batch.T).T

    def rows(self, indexes: Array) -> csr_array:
        return self.weights[indexes]


@dataclass(frozen=True, eq=False)
class Gather(Operator):
    """output[i] = weights[i] * input[index[i]]: scaling, transposing, slicing and padding."""

    index: Array
    inputs: int

    @classmethod
    def diagonal(cls, weights: Array) -> Gather:
        return cls(weights, np.arange(len(weights)), len(weights))

    @classmethod
    def identity(cls, size: int) -> Gather:
        return cls.diagonal(np.ones(size))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.inputs

    @property
    def fan_in(self) -> int:
        return 1

    @cached_property
    def is_diagonal(self) -> bool:
        return np.array_equal(self.index, np.arange(self.inputs))

    @cached_property
    def _transposed(self) -> csr_array:
        return self.rows(np.arange(len(self.index))).T.tocsr()

    def apply(self, batch: Array) -> Array:
        return (batch if self.is_diagonal else batch[:, self.index]) * self.weights

    def apply_transposed(self, batch: Array) -> Array:
        return batch * self.weights if self.is_diagonal else (self._transposed @ batch.T).T

    def rows(self, indexes: Array) -> csr_array:
        return rows_to_sparse(self.weights[indexes, None], self.index[indexes, None], self.inputs)


@dataclass(frozen=True, eq=False)
class Conv(Operator):
    """A 2-D cross-correlation of a flat (channels, height, width) image, padded with zeros.

    `weights` has shape (output channels, input channels / groups, kernel height, kernel width).
    """

    input_shape: tuple[int, int, int]
    strides: tuple[int, int] = (1, 1)
    pads: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, left, bottom, right
    dilations: tuple[int, int] = (1, 1)
    groups: int = 1

    @cached_property
    def _padded_shape(self) -> tuple[int, int, int]:
        (channels, height, width), (top, left, bottom, right) = self.input_shape, self.pads
        return channels, height + top + bottom, width + left + right

    @cached_property
    def output_shape(self) -> tuple[int, int, int]:
        height, width = (
            (size - (kernel - 1) * dilation - 1) // stride + 1
            for size, kernel, dilation, stride in zip(
                self._padded_shape[1:],
                self.weights.shape[2:],
                self.dilations,
                self.strides,
                strict=True,
            )
        )
        return len(self.weights), height, width

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(np.prod(self.output_shape)), int(np.prod(self.input_shape))

    @property
    def fan_in(self) -> int:
        return self.weights[0].size

    @cached_property
    def _interior(self) -> tuple[slice, slice, slice]:
        (_, height, width), (top, left, _, _) = self.input_shape, self.pads
        return slice(None), slice(top, top + height), slice(left, left + width)

    @cached_property
    def _taps(self) -> list[tuple[slice, slice, slice]]:
        """For each kernel cell, the cells of the padded image that it meets."""
        down, across = (
            [slice(k * dilation, k * dilation + (n - 1) * stride + 1, stride) for k in range(size)]
            for size, dilation, n, stride in zip(
                self.weights.shape[2:],
                self.dilations,
                self.output_shape[1:],
                self.strides,
                strict=True,
            )
        )
        return [(slice(None), rows, columns) for rows in down for columns in across]

    @cached_property
    def _patches(self) -> Array:
        """(groups, fan_in, positions): the input that each tap reads; `inputs` means padding."""
        cells = np.full(self._padded_shape, self.shape[1])
        cells[self._interior] = np.arange(self.shape[1]).reshape(self.input_shape)
        patches = np.stack([cells[tap] for tap in self._taps], axis=1)
        return patches.reshape(self.groups, self.fan_in, -1)

    @cached_property
    def _kernels(self) -> Array:
        return self.weights.reshape(self.groups, -1, self.fan_in)

    def _in_pieces(self, step: Any, batch: Array, width: int) -> Array:
        # The batch is the last axis inside, so that every copy moves long contiguous runs.
        size = max(_PATCH_ENTRIES // self._patches.size, 8)
        result = np.empty((len(batch), width), np.result_type(batch, self.weights))
        for start in range(0, len(batch), size):
            result[start : start + size] = step(batch[start : start + size].T).T
        return result

    def _forward(self, columns: Array) -> Array:
        padded = np.zeros((len(columns) + 1, columns.shape[1]), columns.dtype)
        padded[:-1] = columns
        patches = padded.take(self._patches, axis=0).reshape(self.groups, self.fan_in, -1)
        return (self._kernels @ patches).reshape(self.shape[0], -1)

    @cached_property
    def _fold(self) -> csr_array:
        """Sums unfolded patches back into the image."""
        cells = self._patches.reshape(-1, 1)
        inside = (cells < self.shape[1]).astype(self.weights.dtype)
        return rows_to_sparse(inside, cells, self.shape[1]).T.tocsr()

    def _backward(self, columns: Array) -> Array:
        grouped = np.ascontiguousarray(columns).reshape(*self._kernels.shape[:2], -1)
        patches = self._kernels.transpose(0, 2, 1) @ grouped
        return self._fold @ patches.reshape(-1, columns.shape[1])

    def apply(self, batch: Array) -> Array:
        return self._in_pieces(self._forward, batch, self.shape[0])

    def apply_transposed(self, batch: Array) -> Array:
        return self._in_pieces(self._backward, batch, self.shape[1])

    def rows(self, indexes: Array) -> csr_array:
        channel, position = np.divmod(indexes, self._patches.shape[2])
        columns = self._patches[channel // self._kernels.shape[1], :, position]
        values = self.weights.reshape(len(self.weights), -1)[channel] * (columns < self.shape[1])
        return rows_to_sparse(values, columns, self.shape[1])
