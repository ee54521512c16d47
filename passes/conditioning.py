"""How far a MIP solver's word can be taken on a reduced network."""

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.reduced import Reduced

# An output whose terms are this many times its own size is decided by cancellation, at a scale
# near a solver's tolerances.
_WORST_CONDITION = 1e5
_SAMPLES = 32


def sensitivity(reduced: Reduced) -> Array:
    """The most that each output can move when every variable is off by one unit."""
    magnitudes, inputs = np.abs(reduced.matrix), reduced.inputs
    moves = np.ones(reduced.width)
    for stage in reduced.stages:
        known = inputs + stage.start
        moves[known : inputs + stage.stop] += magnitudes[stage, :known] @ moves[:known]
    return np.abs(reduced.rows) @ moves


def well_conditioned(reduced: Reduced) -> Array:
    """For each output, whether its values are of a size with the terms that make them."""
    corners = np.random.default_rng(0).choice([-1.0, 1.0], (_SAMPLES, reduced.inputs))
    size = np.abs(reduced(np.vstack([corners, corners / 3]))[1]).max(0)
    return sensitivity(reduced) <= _WORST_CONDITION * size
