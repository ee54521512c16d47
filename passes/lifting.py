"""A reduced network of any depth as one hidden layer, over more inputs.

Write each ReLU before the last stage as its chord's slope times z, plus a residual:
relu(z) = slope * z + half * (1 + x) for some x in [-1, 1]. With those x as further inputs, every z
is affine. The equations that tie each x to its ReLU stay, for multipliers to enforce.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.reduced import Reduced
from reluproof.passes.rounding import allowance


@dataclass(frozen=True, eq=False)
class Lifted:
    """`[z; outputs] = matrix @ [t; x] + offset`, to within `error`; outputs add `last @ relu(z)`
    over the last stage."""

    reduced: Reduced
    matrix: Array
    last: Array
    offset: Array
    error: Array
    slope: Array  # of the neurons before the last stage
    half: Array

    @cached_property
    def single(self) -> Array:
        return self.matrix.astype(np.float32)


def lift(reduced: Reduced) -> Lifted:
    inputs, tied = reduced.inputs, reduced.stages[-1].start
    low, high = np.minimum(reduced.lower[:tied], 0), np.maximum(reduced.upper[:tied], 0)
    slope = high / np.maximum(high - low, np.finfo(float).tiny)
    # Whatever the slope's rounding, the residual is largest at an end of the range.
    half = np.maximum(-slope * low, (1 - slope) * high) / 2 * (1 + 8 * UNIT_ROUNDOFF)
    original = np.vstack([reduced.matrix, reduced.rows[:, : inputs + tied]])
    matrix, offset, error = original.copy(), reduced.offset.copy(), reduced.error.copy()
    matrix[:, inputs:] *= half
    for stage in reduced.stages[:-1]:
        later, known = slice(stage.stop, None), inputs + stage.start
        reads = original[later, known : inputs + stage.stop]
        matrix[later, :known] += (reads * slope[stage]) @ matrix[stage, :known]
        offset[later] += reads @ (slope[stage] * offset[stage] + half[stage])
        size = np.abs(matrix[stage]).sum(1) + np.abs(offset[stage]) + 2 * half[stage]
        error[later] += np.abs(reads) @ (
            slope[stage] * error[stage] + allowance(sum(matrix.shape)) * size
        )
    return Lifted(reduced, matrix, reduced.rows[:, inputs + tied :], offset, error, slope, half)
