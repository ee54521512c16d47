"""Whether a run in some float type could overflow, which the bounds on its rounding leave out."""

import numpy as np

from reluproof.ir.deadline import Deadline
from reluproof.ir.network import Network
from reluproof.ir.query import Region
from reluproof.passes.boxes import Boxes
from reluproof.passes.propagation import Propagation


def may_overflow(network: Network, region: Region, dtype: str) -> bool:
    """`network` is unfused and carries the type's rounding."""
    if (region.lower > region.upper).any():
        return False
    box = region.lower[None], region.upper[None]
    if region.generator:
        box = _intervals(region.generator, Boxes(*box)).layers[-1].output
    largest = [np.abs(box).max()]
    for layer, bounds in zip(network.layers, _intervals(network, Boxes(*box)).layers, strict=True):
        if layer.relative_error:
            # The error is at least that share of the sum of the magnitudes of all the terms.
            largest.append((bounds.error / layer.relative_error + bounds.error).max())
    return not np.max(largest) < float(np.finfo(dtype).max) / 2


def _intervals(network: Network, boxes: Boxes) -> Propagation:
    propagation = Propagation(network, boxes, Deadline())
    for _ in network.layers:
        propagation.layers.append(propagation.intervals())
    return propagation
