"""Bounds on every ReLU layer and on the output, over a box of inputs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from reluproof.arguments import as_options, deadline_after, require_network
from reluproof.backends.contract import Backend
from reluproof.backends.registry import get_backend
from reluproof.cores import one_core
from reluproof.display import Readable, Rows, as_text
from reluproof.ir.bounds import LayerBounds, NetworkBounds
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.passes.standalone import network_bounds
from reluproof.plain import plain
from reluproof.ranges import input_box
from reluproof.restate import question_lines


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Readable, NetworkBounds):
    tightening_algorithm: str
    seconds: float
    question: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        layers = [_layer_data(layer) | _stability(layer) for layer in self.layers]
        return plain(vars(self) | {"layers": layers, "output": _layer_data(self.output)})

    def _summary(self) -> tuple[str, list[Rows]]:
        header = "layer", "size", "mean width", "max width", "active", "inactive", "unstable"
        table: list[tuple[str, ...]] = [(*header, "algorithm", "seconds")]
        for layer in (*self.layers, self.output):
            data = _layer_data(layer)
            counts = ["-"] * 3 if layer is self.output else map(str, _stability(layer).values())
            widths = f"{data['mean_width']:.5g}", f"{data['max_width']:.5g}"
            size, seconds = str(layer.lower.size), f"{layer.seconds:.3f}"
            table.append((layer.name, size, *widths, *counts, layer.algorithm, seconds))
        headline = f"{self.tightening_algorithm} bounds in {self.seconds:.2f} s"
        if self.proof == "solver":
            headline += ", resting on a MIP solver's word"
        if not self.complete:
            headline += "; valid, but a time limit left some looser than was asked"
        return headline, [table, question_lines(self.question)]


def compute_bounds(
    net: Network,
    lower: ArrayLike,
    upper: ArrayLike,
    tightening_algorithm: str = "lp",
    time_limit: float | None = None,
    *,
    tightening_options: Mapping[str, Any] | None = None,
    backend: str | Backend = "highs",
) -> Bounds:
    """Bound the input of each ReLU layer, and the output, for lower <= input <= upper.

    The algorithms are "interval_arithmetic", "linear", "lp" and "mip", from loosest to exact;
    "slopes" and "quadratic" tighten "linear" without a solver.
    Bounds that `time_limit` cuts short are still valid, and `complete` is then False.
    """
    started, deadline = time.perf_counter(), deadline_after(time_limit)
    require_network(net)
    options = as_options(
        tightening_algorithm=tightening_algorithm,
        tightening_options=tightening_options,
        backend=backend,
    )
    algorithm = "lp" if options.tightening_algorithm == "auto" else options.tightening_algorithm
    box, description = input_box(net, lower, upper)
    if not box.is_bounded:
        raise InputError("bounds need a finite box; give every input a finite lower and upper end")
    with one_core():
        found = network_bounds(
            net,
            box.lower,
            box.upper,
            algorithm,
            get_backend(options.backend),
            options.tightening_options,
            deadline,
        )
    seconds = time.perf_counter() - started
    return Bounds(
        **vars(found), tightening_algorithm=algorithm, seconds=seconds, question=description
    )


def comparison(results: Sequence[Bounds]) -> str:
    """The table of each result, then the question that they share."""
    parts = []
    for bounds in results:
        headline, (table, question) = bounds._summary()
        parts.append(f"{headline}\n{as_text(table)}")
    return "\n\n".join([*parts, as_text(question)])


def _layer_data(layer: LayerBounds) -> dict[str, Any]:
    widths = layer.upper - layer.lower
    return vars(layer) | {"mean_width": widths.mean(), "max_width": widths.max()}


def _stability(layer: LayerBounds) -> dict[str, int]:
    return {"active": layer.active, "inactive": layer.inactive, "unstable": layer.unstable}
