"""The array type of the IR, and the constants of float64 rounding."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

UNIT_ROUNDOFF = 2.0**-53

# Magnitudes that are not zero count as at least this, so that no product of two underflows.
LEAST_MAGNITUDE = 1e-100
