"""A box of inputs that the user gives by its two ends, with no sample and no domain."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.arguments import as_interval, per_input
from reluproof.ir.network import Network
from reluproof.ir.query import Region
from reluproof.plain import plain
from reluproof.restate import describe_network


def input_box(
    network: Network, lower: ArrayLike, upper: ArrayLike
) -> tuple[Region, dict[str, Any]]:
    """The flat box, and its description as JSON data."""
    low, high = (
        end if np.size(end) == 1 else per_input(end, network.input_shape, f"the {side} end")
        for side, end in (("lower", lower), ("upper", upper))
    )
    low, high = as_interval(np.squeeze(low), np.squeeze(high), "the box")
    region = {"family": "Box", "label": "box", "parameters": {"lower": low, "upper": high}}
    box = Region(np.full(network.input_size, low), np.full(network.input_size, high))
    return box, describe_network(network) | plain({"region": region, "domain": None})
