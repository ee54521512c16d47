"""IR to IR: bounds, stability, reduction and lowering to a MIP."""

from reluproof.passes.analysis import Analysis, Pass
from reluproof.passes.standalone import (
    Fuse,
    IntervalBounds,
    LinearBounds,
    LowerToMIP,
    LPBounds,
    MarkStable,
    MIPBounds,
    QuadraticBounds,
    Reduce,
    SlopeBounds,
)

__all__ = [
    "Analysis",
    "Fuse",
    "IntervalBounds",
    "LPBounds",
    "LinearBounds",
    "LowerToMIP",
    "MIPBounds",
    "MarkStable",
    "Pass",
    "QuadraticBounds",
    "Reduce",
    "SlopeBounds",
]
