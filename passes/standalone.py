"""The passes as users run and compose them: each maps an `Analysis` to a new one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from reluproof.backends.contract import Backend
from reluproof.ir.bounds import LayerBounds, NetworkBounds
from reluproof.ir.deadline import Deadline, OutOfTime
from reluproof.ir.errors import InputError
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Gather
from reluproof.passes.analysis import Analysis
from reluproof.passes.boxes import Boxes
from reluproof.passes.fusion import fuse
from reluproof.passes.lowering import lower_to_mip
from reluproof.passes.propagation import Interval, Propagation
from reluproof.passes.reduction import reduce
from reluproof.passes.refiners import Refiners
from reluproof.passes.tightening import LADDERS, Tightening, plan


def known_bounds(analysis: Analysis) -> list[Interval]:
    return [(layer.lower[None], layer.upper[None]) for layer in analysis.layers]


def _tightened(analysis: Analysis, algorithms: Sequence[str], refiners: Refiners) -> Analysis:
    if not analysis.layers and refiners.deadline != Deadline():
        analysis = IntervalBounds()(analysis)  # something to return, whatever the time limit
    network, old = analysis.network, analysis.layers
    boxes = Boxes(analysis.lower[None], analysis.upper[None])
    tightening = Tightening(Propagation(network, boxes, refiners.deadline), refiners)
    try:
        with np.errstate(all="ignore"):
            tightening.run(algorithms, known_bounds(analysis))
    except OutOfTime:
        tightening.complete = False
    layers = list(old)
    for index, seconds in enumerate(tightening.seconds):
        enclosure, algorithm = tightening.propagation.layers[index], tightening.algorithms[index]
        if old:
            seconds += old[index].seconds
            algorithm = old[index].algorithm if not LADDERS[algorithm] else algorithm
        lower, upper = np.fmax(enclosure.lower[0], -np.inf), np.fmin(enclosure.upper[0], np.inf)
        name = network.layers[index].name
        layers[index : index + 1] = [LayerBounds(name, lower, upper, algorithm, seconds)]
    proof = "solver" if tightening.solver_word else analysis.proof
    complete = analysis.complete and tightening.complete
    return Analysis(network, analysis.lower, analysis.upper, tuple(layers), proof, complete)


@dataclass(frozen=True)
class _Bounds:
    """Tightens whatever bounds the analysis has. Both sides of every ReLU and output are done."""

    algorithm: ClassVar[str]
    time_limit: float | None = None

    def _refiners(self) -> Refiners:
        return Refiners(Deadline.after(self.time_limit))

    def __call__(self, analysis: Analysis) -> Analysis:
        algorithms = [self.algorithm] * len(analysis.network.layers)
        return _tightened(analysis, algorithms, self._refiners())


@dataclass(frozen=True)
class _SolverBounds(_Bounds):
    backend: str | Backend = "highs"
    options: Mapping[str, Any] = field(default_factory=dict)  # "time_limit" is per solve

    def _refiners(self) -> Refiners:
        return Refiners(Deadline.after(self.time_limit), self.backend, self.options)


class IntervalBounds(_Bounds):
    """Interval arithmetic."""

    algorithm = "interval_arithmetic"


class LinearBounds(_Bounds):
    """Backward linear bounds (CROWN)."""

    algorithm = "linear"


class SlopeBounds(_Bounds):
    """Linear bounds with slopes optimised for each neuron: near the LP's, with no solver."""

    algorithm = "slopes"


class QuadraticBounds(_Bounds):
    """A semidefinite relaxation: tighter than the LP where many ReLUs are unstable at once."""

    algorithm = "quadratic"


class LPBounds(_SolverBounds):
    """The triangle relaxation, with each bound recomputed from the solver's duals."""

    algorithm = "lp"


class MIPBounds(_SolverBounds):
    """The exact range of each neuron, on the solver's word."""

    algorithm = "mip"


class Fuse:
    """Merges scalings, shifts and permutations into their neighbours. Drops any bounds."""

    def __call__(self, analysis: Analysis) -> Analysis:
        return Analysis(fuse(analysis.network), analysis.lower, analysis.upper)


class MarkStable:
    """Records the sign of each ReLU whose bounds settle it."""

    def __call__(self, analysis: Analysis) -> Analysis:
        analysis = analysis if analysis.layers else IntervalBounds()(analysis)
        phases = tuple(
            np.where(layer.relu & (b.upper <= 0), -1, (b.lower >= 0) | (not layer.relu))
            for layer, b in zip(analysis.network.layers, analysis.layers, strict=True)
        )
        return replace(analysis, phases=phases)


class Reduce:
    """Folds the stable ReLUs away."""

    def __call__(self, analysis: Analysis) -> Analysis:
        analysis = MarkStable()(analysis)
        layers, size = analysis.network.layers, analysis.network.output_size
        copy = Layer((Term(len(layers), Gather.identity(size)),), np.zeros(size))
        network = replace(analysis.network, layers=(*layers, copy))
        boxes = Boxes(analysis.lower[None], analysis.upper[None])
        propagation = Propagation(network, boxes, Deadline())
        for known in [*known_bounds(analysis), None]:
            propagation.layers.append(propagation.intervals(known))
        return replace(analysis, reduced=reduce(propagation, [(len(layers), np.arange(size))]))


@dataclass(frozen=True)
class LowerToMIP:
    """The program that minimises `weights @ output`; with no weights, it has no objective."""

    weights: Sequence[float] | None = None

    def __call__(self, analysis: Analysis) -> Analysis:
        analysis = Reduce()(analysis)
        reduced = analysis.reduced
        assert reduced is not None
        weights = np.zeros(reduced.outputs) if self.weights is None else np.asarray(self.weights)
        if weights.shape != (reduced.outputs,):
            raise InputError(f"weights must hold one number for each of {reduced.outputs} outputs")
        encoding = lower_to_mip(reduced)
        cost = np.zeros_like(encoding.program.cost)
        cost[: reduced.width] = weights @ reduced.rows
        offset = float(weights @ reduced.offset[reduced.neurons :])
        program = replace(encoding.program, cost=cost, offset=offset)
        return replace(analysis, program=encoding.named(program))


def network_bounds(
    network: Network,
    lower: Any,
    upper: Any,
    algorithm: str,
    backend: str | Backend,
    options: Mapping[str, Any],
    deadline: Deadline,
) -> NetworkBounds:
    """Run the weaker algorithms first, so that results nest and a time limit leaves the most."""
    analysis = Analysis(fuse(network), lower, upper)
    wanted = plan(analysis.network, algorithm)
    refiners = Refiners(deadline, backend, options)
    analysis = IntervalBounds()(analysis)
    for depth in range(max(len(LADDERS[name]) for name in wanted)):
        rung = [(name, *LADDERS[name][: depth + 1])[-1] for name in wanted]
        analysis = _tightened(analysis, rung, refiners)
    return analysis.bounds
