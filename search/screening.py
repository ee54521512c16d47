"""Plain bounds for many queries at once, which settle most inputs of a robust network."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reluproof.ir.deadline import Deadline
from reluproof.ir.network import Network
from reluproof.ir.query import Query
from reluproof.passes.boxes import Boxes
from reluproof.passes.propagation import Propagation
from reluproof.passes.rounding import LEAST_MARGIN

_VALUES_PER_BATCH = 1 << 19


def can_screen(query: Query) -> bool:
    """One box, and exact rows on the outputs alone."""
    if not query.cases:
        return False
    region = query.cases[0].region
    plain = all(
        case.region is region
        and len(case.constraints)
        and case.constraints.on_input is None
        and not case.constraints.relative_error
        for case in query.cases
    )
    return (
        plain and region.is_box and region.is_bounded and bool(np.all(region.lower <= region.upper))
    )


def batch_size(network: Network) -> int:
    return max(_VALUES_PER_BATCH // sum(layer.size for layer in network.layers), 1)


def screen(
    network: Network, queries: Sequence[Query], deadline: Deadline
) -> tuple[Propagation, list[bool]]:
    """The bounds on all the boxes, and whether they refute each query."""
    regions = [query.cases[0].region for query in queries]
    boxes = Boxes(np.array([r.lower for r in regions]), np.array([r.upper for r in regions]))
    propagation = Propagation(network, boxes, deadline).finish()
    cases = [case.constraints for query in queries for case in query.cases]
    rows = np.concatenate([case.on_output for case in cases])
    case_of_row = np.repeat(np.arange(len(cases)), [len(case) for case in cases])
    query_of_case = np.repeat(np.arange(len(queries)), [len(query.cases) for query in queries])
    least = propagation.output_minimum(rows, query_of_case[case_of_row])
    impossible = least - np.concatenate([case.limit for case in cases]) > LEAST_MARGIN
    is_open = np.bincount(case_of_row, impossible, len(cases)) == 0
    return propagation, (np.bincount(query_of_case, is_open, len(queries)) == 0).tolist()
