"""The domain: the range of values that an input can have at all."""

from typing import Any

import numpy as np

from reluproof.arguments import as_interval
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

Domain = tuple[Any, Any] | None  # each end a float or an array; None for no limits


def as_domain(domain: Any) -> Domain:
    if domain is None:
        return None
    try:
        lower, upper = domain
    except (TypeError, ValueError):
        raise InputError("the domain must be a pair (lower, upper), or None") from None
    low, high = as_interval(lower, upper, "the domain")
    return low if low.ndim else float(low), high if high.ndim else float(high)


def is_default(domain: Domain) -> bool:
    return domain is not None and all(np.ndim(end) == 0 for end in domain) and domain == (0, 1)


def span(lower: Any, upper: Any) -> str:
    """An interval for people, or the envelope of one interval per input."""
    varies = np.min(lower) != np.max(lower) or np.min(upper) != np.max(upper)
    return f"[{np.min(lower):g}, {np.max(upper):g}]" + (" (per input)" if varies else "")


def require_inside(inputs: Array, lower: Array, upper: Array) -> None:
    """Refuse a flat sample, or a batch of them, that is not finite or not in the domain."""
    batch = inputs.reshape(-1, len(lower))
    least, most = batch.min(0), batch.max(0)
    if not (np.isfinite(least).all() and np.isfinite(most).all()):
        raise InputError("the input holds NaN or infinite values; remove or fill them")
    outside = (least < lower) | (most > upper)
    if not outside.any():
        return
    low, high = float(least.min()), float(most.max())
    remedy = "state its real range with domain= (--domain LO HI, or --domain none)"
    if lower.min() == 0 and -10 < low < 0 < high < 20:
        remedy = (
            f"it looks standardised: pass raw data with mean and std (--mean, --std), or {remedy}"
        )
    elif upper.max() == 1 and low >= 0 and 20 <= high <= 255:
        remedy = f"divide pixels by 255, or {remedy}"
    first = int(outside.argmax())
    value = float(least[first] if least[first] < lower[first] else most[first])
    raise InputError(
        f"the input ranges from {low:g} to {high:g}, outside the domain {span(lower, upper)} "
        f"(position {first} is {value}); {remedy}"
    )
