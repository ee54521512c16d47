"""The numeric comparisons of MIPVerify.jl, which set the three `verified` flags of a witness."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

WITNESS_VERIFICATION_ATOL = 1e-8
WITNESS_VERIFICATION_RTOL = 1e-8


def _close(first: Array, second: Array, atol: float, rtol: float) -> Array:
    """`math.isclose` for each pair, except that infinities are close to nothing."""
    with np.errstate(all="ignore"):
        gap = abs(first - second)
        allowed = np.maximum(atol, rtol * np.maximum(abs(first), abs(second)))
    return np.isfinite(gap) & (gap <= allowed)


def in_closed_interval(
    value: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    atol: float = WITNESS_VERIFICATION_ATOL,
    rtol: float = WITNESS_VERIFICATION_RTOL,
) -> bool:
    """Whether every value is finite and in [lower, upper], or close to the end that it passes."""
    value, lower, upper = (np.asarray(part, np.float64) for part in (value, lower, upper))
    above = (value >= lower) | _close(value, lower, atol, rtol)
    below = (value <= upper) | _close(value, upper, atol, rtol)
    return bool(np.isfinite(value).all() and above.all() and below.all())


def arrays_are_close(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether the shapes match and each pair of values is finite and within the tolerances."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    return first.shape == second.shape and bool(
        _close(first, second, WITNESS_VERIFICATION_ATOL, WITNESS_VERIFICATION_RTOL).all()
    )


def target_mask(targets: int | Iterable[int], classes: int) -> Array:
    indexes = np.array(list(targets) if isinstance(targets, Iterable) else [targets])
    if not indexes.size:
        raise InputError("the target set is empty; name at least one class")
    if indexes.dtype.kind not in "iu" or indexes.min() < 0 or indexes.max() >= classes:
        raise InputError(f"the targets are {indexes.tolist()}; use indexes from 0 to {classes - 1}")
    mask = np.zeros(classes, bool)
    mask[indexes] = True
    return mask


def target_margin(output: ArrayLike, target_indexes: int | Iterable[int]) -> float:
    """The largest target logit minus the largest other one; infinite if all are targets."""
    logits = np.asarray(output, np.float64).ravel()
    mask = target_mask(target_indexes, len(logits))
    return math.inf if mask.all() else float(logits[mask].max()) - float(logits[~mask].max())


def satisfies_target(
    output: ArrayLike, target_indexes: int | Iterable[int], required_margin: float = 0.0
) -> tuple[float, bool]:
    """The margin, and whether it meets `required_margin` within the tolerances."""
    margin = target_margin(output, target_indexes)
    met = margin >= required_margin or arrays_are_close(margin, required_margin)
    return margin, bool(met and np.isfinite(np.asarray(output, np.float64)).all())
