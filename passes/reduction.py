"""Fold the stable neurons of a network away, on the one box that its bounds hold for."""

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
    """The unstable part of the network does not fit in memory as a dense matrix."""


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
    if starts[-1] * (inputs + neurons) > MAX_ENTRIES:
        raise TooLarge(f"{neurons} ReLUs are unstable over {inputs} free inputs")
    matrix = np.zeros((starts[-1], inputs + neurons))
    offset, error, lower, upper = np.zeros((4, starts[-1]))
    column_of = np.full(len(box.center), -1)
    column_of[box.free] = np.arange(inputs)

    def fill(cone: Cone, positions: Array, rows: Array) -> None:
        def through(index: int, kept: Columns, coefficients: Array) -> Array:
            layer = layers[index]
            stays = layer.unstable[0, kept]
            rank = np.searchsorted(unstable[index], np.arange(len(layer.bias))[kept][stays])
            matrix[rows[:, None], inputs + starts[index] + rank] = coefficients[:, stays]
            coefficients *= layer.live[kept] & ~stays
            offset[rows] += coefficients @ layer.bias[kept]
            error[rows] += np.abs(coefficients) @ layer.error[0, kept]
            return coefficients

        slopes = cone.pull_back(cone.rows_of(positions), len(positions), through)
        offset[rows] += slopes @ box.center[cone.kept[0]]
        columns = column_of[cone.kept[0]]
        free = columns[columns >= 0]
        matrix[rows[:, None], free] = slopes[:, columns >= 0] * box.radius[free]

    live = [layer.live for layer in layers]
    for start, (index, positions) in zip(starts, blocks, strict=False):
        layer, rows = layers[index], start + np.arange(len(positions))
        offset[rows], error[rows] = layer.bias[positions], layer.error[0, positions]
        lower[rows], upper[rows] = layer.lower[0, positions], layer.upper[0, positions]
        for cone, group in cones(propagation.network, index, positions, live):
            for step in propagation.steps(cone, len(group)):
                propagation.deadline.check()
                fill(cone, positions[group[step]], rows[group[step]])

    lower, upper = lower[:neurons], upper[:neurons]
    reach = np.maximum(upper, -lower)
    sizes = np.abs(matrix) @ np.concatenate([np.ones(inputs), upper]) + np.abs(offset) + error
    sizes[:neurons] += reach
    error += allowance(sum(matrix.shape)) * sizes
    scale = np.ldexp(1.0, np.frexp(reach)[1])  # a power of two, so that scaling is exact
    matrix[:neurons] /= scale[:, None]
    matrix[:, inputs:] *= scale
    offset[:neurons] /= scale
    error[:neurons] /= scale
    layer_of = np.repeat(np.arange(depth), np.diff(starts[: depth + 1]))
    position = np.concatenate([np.zeros(0, int), *unstable])
    return Reduced(box, matrix, offset, error, lower / scale, upper / scale, scale, layer_of, position)
