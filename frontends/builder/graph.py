"""The layers recorded so far, and the few ways to add one.

Every neuron has a number, its cell. A tensor is an array of cells, so reshaping, slicing, joining
and padding only move numbers about and add no layer. Negative cells stand for constants.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.builder.tidy import tidy
from reluproof.frontends.limits import check_tensor_size
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Conv, Dense, Gather, Sparse

ZERO = -1  # the cell of the constant 0
MAX_NEURONS = 1 << 23  # inputs, and the results of every step before any are merged

_SAMPLE_SHIFT = 40  # the bits above say which sample of a fixed batch a cell belongs to
_MOST_GATHERS = 3  # a longer sum is one matrix
_MOST_FILL = 8  # a matrix is stored dense while at least one entry in so many is used


class NotABatch(Exception):
    """The rows of the input are mixed, or are not all treated alike."""


class Builder:
    """With a `batch`, tensors hold that many samples on their first axis, and layers hold one."""

    def __init__(self, input_size: int, batch: int | None = None) -> None:
        _check_neurons((batch or 1) * input_size)
        self.name = ""  # given to the layers that are added next
        self.batch = batch
        self.inputs = np.arange(input_size) + (np.arange(batch or 1)[:, None] << _SAMPLE_SHIFT)
        self._layers: list[Layer] = []
        self._starts = [0, input_size]  # the first cell of each source
        self._constants = {0.0: ZERO}

    def check_room(self, neurons: int) -> None:
        _check_neurons(self._starts[-1] + neurons)

    def constant(self, values: ArrayLike) -> Array:
        """Infinite values may stand in a tensor, for a maximum to ignore, but enter no layer."""
        distinct, where = np.unique(np.asarray(values, np.float64), return_inverse=True)
        cells = [
            self._constants.setdefault(v, -1 - len(self._constants)) for v in distinct.tolist()
        ]
        return np.array(cells, dtype=np.int64)[where].reshape(np.shape(values))

    def weighted_sum(self, cells: Array, weights: Array, bias: Array, **details: Any) -> Array:
        """Row sums of (n, k) cells times (n, k) weights, plus (n,) bias. `details` go to Layer."""
        kept, spread = self._one_sample(cells, finite(weights), finite(bias))
        cells, weights, bias = _untagged(cells[kept]), weights[kept], bias[kept]
        if (cells < ZERO).any():  # a layer of their own keeps the constants' products exact
            cells = self._copy(cells)
        if (places := self._stored_places(cells[:, 0])) is not None:
            if "user_shape" in details:
                details["user_order"] = places
            order = np.argsort(places)
            cells, weights, bias = cells[order], weights[order], bias[order]
        if cells.shape[1] <= _MOST_GATHERS:
            columns = zip(cells.T, weights.T, strict=True)
            terms = [term for column in columns for term in self._gathers(*column)]
        else:
            terms = self._matrices(cells, weights)
        result = self._add(terms, bias, **details)
        return spread((result if places is None else result[places])[:, None])[:, 0]

    def matrix_product(self, cells: Array, matrix: Array) -> Array:
        """Each row of (n, inputs) cells through the (outputs, inputs) matrix."""
        kept, spread = self._one_sample(cells)
        cells, matrix = _untagged(cells[kept]), finite(matrix)
        if len(cells) > 1:  # sliding the matrix down the rows stores it once
            sliding = Conv(matrix[:, None, None, :], (1, len(cells), cells.shape[1]))
            return spread(self._slide(cells, sliding).reshape(len(matrix), -1).T)
        row, terms = cells[0], []
        if not self._fills_its_sources(row):
            row = self._copy(row)
        sources = self._sources(row)
        for source in _distinct(sources):
            own = np.flatnonzero(sources == source)
            columns = np.full(self._size(source), -1)
            columns[row[own] - self._starts[source]] = own
            weights = matrix.take(columns, axis=1)
            weights[:, columns < 0] = 0
            terms.append(Term(source, Dense(weights)))
        return spread(self._add(terms, np.zeros(len(matrix)))[None])

    def convolution(self, cells: Array, conv: Conv, relative_error: float = 0.0) -> Array:
        """Each row of (n, inputs) cells through the convolution."""
        kept, spread = self._one_sample(cells)
        cells = _untagged(cells[kept])
        images, (channels, height, width) = len(cells), conv.input_shape
        check_tensor_size((images, *conv.weights.shape), "the kernel")
        stacked = replace(
            conv,
            weights=np.tile(finite(conv.weights), (images, 1, 1, 1)),
            input_shape=(images * channels, height, width),
            groups=images * conv.groups,
        )
        return spread(self._slide(cells, stacked, relative_error).reshape(images, -1))

    def line_through(self, cells: Array, others: Array) -> tuple[Array, Array] | None:
        """The exact slopes and offsets that take `others` to `cells`, if one step at most does."""
        slopes = np.where((cells == others) & (cells >= 0), 1.0, 0.0)
        offsets = np.array(finite(self._values(cells)))
        sources = np.where(cells == others, -1, self._sources(_untagged(cells)))
        for source in _distinct(sources):
            layer, own = self._layers[source - 1] if source else None, sources == source
            if layer is None or layer.relu or len(layer.terms) != 1 or not layer.is_exact:
                return None
            before, operator = layer.terms[0]
            if not isinstance(operator, Gather):
                return None
            neurons = _untagged(cells[own]) - self._starts[source]
            sample = cells[own] - _untagged(cells[own])
            if (sample + self._starts[before] + operator.index[neurons] != others[own]).any():
                return None
            slopes[own], offsets[own] = operator.weights[neurons], layer.bias[neurons]
        return slopes, offsets

    def finish(self, outputs: list[Array]) -> tuple[Layer, ...]:
        """The layers that compute these tensors for one sample, flattened and joined."""
        samples = len(self.inputs)
        if any(cells.size % samples for cells in outputs):
            raise NotABatch
        rows = np.concatenate([cells.reshape(samples, -1) for cells in outputs], axis=1)
        self._one_sample(rows)
        if (rows[0] >> _SAMPLE_SHIFT > 0).any():
            raise NotABatch
        self.name = "output"
        last = self._as_source(rows[0])
        if last == 0:
            last = self._as_source(self._copy(rows[0]))
        return tidy(self._layers[:last])

    def _one_sample(self, cells: Array, *data: Array) -> tuple[Any, Callable[[Array], Array]]:
        """The rows of the first sample, and the way from their results to those of every row."""
        samples = len(self.inputs)
        if samples == 1:
            return slice(None), lambda result: result
        tags = cells >> _SAMPLE_SHIFT
        owner = tags.max(axis=1)
        if ((tags != owner[:, None]) & (tags >= 0)).any():
            raise NotABatch
        owner = np.where(owner < 0, np.arange(len(owner)) * samples // len(owner), owner)
        if (np.bincount(owner, minlength=samples) * samples != len(owner)).any():
            raise NotABatch
        rows = np.argsort(owner, kind="stable").reshape(samples, -1)
        if not all((part[rows] == part[rows[0]]).all() for part in (_untagged(cells), *data)):
            raise NotABatch
        twin = np.empty(len(owner), np.int64)
        twin[rows] = np.arange(rows.shape[1])
        return rows[0], lambda result: result[twin] + (owner[:, None] << _SAMPLE_SHIFT)

    def _add(self, terms: list[Term], bias: Array, **details: Any) -> Array:
        if not len(bias):
            raise InputError("a layer has no neurons")
        start = self._starts[-1]
        self.check_room(len(bias))
        if shape := details.get("user_shape"):
            shape = shape[1:] if shape[0] == self.batch and len(shape) > 1 else shape
            details["user_shape"] = shape if math.prod(shape) == len(bias) else (len(bias),)
        self._layers.append(Layer(tuple(terms), np.array(bias, float), name=self.name, **details))
        self._starts.append(start + len(bias))
        return np.arange(start, start + len(bias))

    def _size(self, source: int) -> int:
        return self._starts[source + 1] - self._starts[source]

    def _sources(self, cells: Array) -> Array:
        """The source of each cell, or -1 for a constant."""
        return np.searchsorted(self._starts, cells, side="right") - 1

    def _fills_its_sources(self, row: Array) -> bool:
        """Whether a matrix on these cells can act on their sources, with few columns of zeros."""
        size = sum(self._size(source) for source in _distinct(self._sources(row)))
        return row.min() >= ZERO and size <= _MOST_FILL * len(row) and not _repeats(row)

    def _stored_places(self, cells: Array) -> Array | None:
        """Where each cell lies in its source, if they are the whole of one source reordered.

        A result stored in that order needs no layer to undo a transpose before a convolution.
        """
        if (cells[1:] > cells[:-1]).all():
            return None
        source = int(self._sources(cells.min()))
        if source < 0 or self._size(source) != len(cells) or _repeats(cells):
            return None
        return cells - self._starts[source] if cells.max() < self._starts[source + 1] else None

    def _gathers(self, cells: Array, weights: Array) -> list[Term]:
        sources, terms = self._sources(cells), []
        for source in _distinct(sources):
            own = sources == source
            index = np.where(own, cells - self._starts[source], 0)
            terms.append(
                Term(source, Gather(np.where(own, weights, 0.0), index, self._size(source)))
            )
        return terms

    def _matrices(self, cells: Array, weights: Array) -> list[Term]:
        if _repeats(cells):
            cells = self._copy(cells)  # adding up the weights of a repeated cell would round them
        sources, terms = self._sources(cells), []
        for source in _distinct(sources):
            own = (sources == source) & (weights != 0)
            places = np.nonzero(own)[0], cells[own] - self._starts[source]
            shape = len(cells), self._size(source)
            if math.prod(shape) <= _MOST_FILL * own.sum():
                matrix = np.zeros(shape)
                matrix[places] = weights[own]
                terms.append(Term(source, Dense(matrix)))
            else:
                from scipy.sparse import csr_array

                terms.append(Term(source, Sparse(csr_array((weights[own], places), shape=shape))))
        return terms

    def _copy(self, cells: Array) -> Array:
        """A new layer that holds these cells in order."""
        self.check_room(cells.size)
        flat = cells.ravel()
        terms = self._gathers(flat, np.ones(len(flat)))
        return self._add(terms, finite(self._values(flat))).reshape(cells.shape)

    def _values(self, cells: Array) -> Array:
        """The value of each constant, and zero for any other cell."""
        return np.array(list(self._constants))[np.maximum(-1 - cells, 0)]

    def _as_source(self, cells: Array) -> int:
        """A source that holds exactly these cells in order, made if there is none."""
        flat = cells.ravel()
        source = int(self._sources(flat[0]))
        if source >= 0 and np.array_equal(flat, np.arange(*self._starts[source : source + 2])):
            return source
        self._copy(flat)
        return len(self._layers)

    def _slide(self, cells: Array, conv: Conv, relative_error: float = 0.0) -> Array:
        self.check_room(math.prod(conv.output_shape))
        check_tensor_size((conv.groups, conv.fan_in, *conv.output_shape[1:]), "the image's patches")
        terms = [Term(self._as_source(cells), conv)]
        return self._add(terms, np.zeros(conv.shape[0]), relative_error=relative_error)


def finite(values: ArrayLike) -> Array:
    numbers = np.asarray(values, dtype=np.float64)
    if not np.isfinite(numbers).all():
        raise InputError("a weight is NaN or infinite; check how the network was trained and saved")
    return numbers


def _check_neurons(count: int) -> None:
    if count > MAX_NEURONS:
        raise InputError(f"the network is larger than the limit of {MAX_NEURONS:,} neurons")


def _untagged(cells: Array) -> Array:
    return np.where(cells < 0, cells, cells & ((1 << _SAMPLE_SHIFT) - 1))


def _repeats(cells: Array) -> bool:
    """Whether a neuron occurs twice along the last axis."""
    ordered = np.sort(cells)
    return bool(((ordered[..., 1:] == ordered[..., :-1]) & (ordered[..., 1:] >= 0)).any())


def _distinct(sources: Array) -> list[int]:
    return np.flatnonzero(np.bincount(sources[sources >= 0])).tolist()
