"""The array type of the IR, and the constants of float64 rounding."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

UNIT_ROUNDOFF = 2.0**-53
