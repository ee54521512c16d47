"""Fold the stable neurons of a network away, on the one box that its bounds hold for."""

import math
from collections.abc import Sequence

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.reduced import Reduced
from reluproof.passes.boxes import Columns
from reluproof.passes.cones import Cone, cones
from reluproof.passes.propagation import Propagation
from reluproof.passes.rounding import allowance

MAX_ENTRIES = 1 << 27  # of the reduced matrix: 1 GB


class TooLarge(Exception):
    """The unstable part of the network does not fit in a dense matrix of floats."""


def reduce(propagation: Propagation, outputs: Sequence[tuple[int, Array]]) -> Reduced:
    """A form whose outputs are the pre-activations of each (layer, positions), in that order.

    Exact on the box: max(z, 0) is z where lower >= 0, and 0 where upper <= 0.
    """
    layers, box = propagation.layers, propagation.boxes.unit_box()
    depth = max(layer for layer, _ in outputs)
    unstable = [np.flatnonzero(layer.unstable[0]) for layer in layers[:depth]]
    blocks = [*enumerate(unstable), *outputs]
    starts = np.cumsum([0, *(len(positions) for _, positions in blocks)])
    inputs, neurons = len(box), int(starts[depth])
    last = next((len(positions) for positions in reversed(unstable) if len(positions)), 0)
    shapes = (neurons, inputs + neurons - last), (int(starts[-1]) - neurons, inputs + neurons)
    if sum(map(math.prod, shapes)) > MAX_ENTRIES:
        raise TooLarge(f"{neurons} ReLUs are unstable over {inputs} free inputs")
    matrix, output_rows = map(np.zeros, shapes)
    offset, error = np.zeros((2, starts[-1]))
    ranges = (np.vstack([b.lower, b.upper])[:, at] for b, at in zip(layers, unstable, strict=False))
    lower, upper = np.hstack([np.zeros((2, 0)), *ranges])
    scale = np.ldexp(1.0, np.frexp(np.maximum(upper, -lower))[1])  # so that scaling is exact
    if not np.isfinite([lower, upper, scale]).all():
        raise TooLarge("the bounds of some ReLUs overflow float64")
    column_of = np.full(len(box.center), -1)
    column_of[box.free] = np.arange(inputs)

    def fill(cone: Cone, positions: Array, rows: Array) -> None:
        block = np.zeros((len(rows), shapes[int(rows[0] >= neurons)][1]))

        def through(index: int, kept: Columns, coefficients: Array) -> Array:
            layer = layers[index]
            stays = layer.unstable[0, kept]
            rank = np.searchsorted(unstable[index], np.arange(len(layer.bias))[kept][stays])
            block[:, inputs + starts[index] + rank] = coefficients[:, stays]
            coefficients *= layer.live[kept] & ~stays
            offset[rows] += coefficients @ layer.bias[kept]
            error[rows] += np.abs(coefficients) @ layer.error[0, kept]
            return coefficients

        slopes = cone.pull_back(cone.rows_of(positions), len(positions), through)
        offset[rows] += slopes @ box.center[cone.kept[0]]
        if slopes.shape[1] == inputs == len(column_of):
            np.multiply(slopes, box.radius, out=block[:, :inputs])
        else:
            columns = column_of[cone.kept[0]]
            free = columns[columns >= 0]
            block[:, free] = slopes[:, columns >= 0] * box.radius[free]
        block[:, inputs:] *= scale[: block.shape[1] - inputs]
        size = np.abs(block).sum(1) + np.abs(offset[rows]) + error[rows]
        if rows[0] >= neurons:
            output_rows[rows - neurons] = block
        else:
            matrix[rows] = block / scale[rows, None]
            size += scale[rows]
        error[rows] += allowance(inputs + 2 * neurons + len(output_rows)) * size

    live = [layer.live for layer in layers]
    for start, (index, positions) in zip(starts, blocks, strict=False):
        layer, rows = layers[index], start + np.arange(len(positions))
        offset[rows], error[rows] = layer.bias[positions], layer.error[0, positions]
        for cone, group in cones(propagation.network, index, positions, live):
            for step in propagation.steps(cone, len(group)):
                propagation.deadline.check()
                fill(cone, positions[group[step]], rows[group[step]])

    offset[:neurons] /= scale
    error[:neurons] /= scale
    layer_of = np.repeat(np.arange(depth), np.diff(starts[: depth + 1]))
    position = np.concatenate([np.zeros(0, int), *unstable])
    ranges_and_places = lower / scale, upper / scale, scale, layer_of, position
    return Reduced(box, matrix, output_rows, offset, error, *ranges_and_places)
