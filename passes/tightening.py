"""Progressive tightening of one box: layer by layer, cheap methods first."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Lemmas, Multipliers, Neurons
from reluproof.ir.deadline import OutOfTime
from reluproof.ir.network import Network
from reluproof.ir.reduced import Reduced
from reluproof.ir.stats import ReluLayerStats
from reluproof.passes.propagation import Enclosure, Interval, Propagation
from reluproof.passes.reduction import TooLarge, reduce
from reluproof.passes.refiners import Refiners, ascent_products

# What each algorithm runs after intervals; past "linear", these are methods of `Refiners`.
LADDERS = {
    "interval_arithmetic": (),
    "linear": ("linear",),
    "slopes": ("linear", "slopes"),
    "quadratic": ("linear", "slopes", "quadratic"),
    "lp": ("linear", "lp"),
    "mip": ("linear", "lp", "mip"),
}
_SOLVER_STEPS = ("lp", "mip")


def plan(network: Network, algorithm: str) -> list[str]:
    """The algorithm for each layer: its own if it names one."""
    return [layer.tightening_algorithm or algorithm for layer in network.layers]


@dataclass(eq=False)
class Tightening:
    """Runs a propagation to its end, and keeps a record of what each bound rests on."""

    propagation: Propagation
    refiners: Refiners
    side_layer: int | None = None  # a layer whose outputs are at most zero on the region
    lemmas: list[Lemmas] | None = None  # filled if given
    algorithms: list[str] = field(default_factory=list)  # the strongest that ran, by layer
    seconds: list[float] = field(default_factory=list)
    solver_word: bool = False
    complete: bool = True

    def run(self, algorithms: Sequence[str], known: Sequence[Interval] = ()) -> Tightening:
        propagation, last = self.propagation, len(algorithms) - 1
        for index, algorithm in enumerate(algorithms):
            started = time.perf_counter()
            propagation.deadline.check()
            enclosure = propagation.intervals(known[index] if known else None)
            # Unless stability is all that matters, every ReLU and output gets both bounds.
            exhaustive = not self.refiners.until_stable and (enclosure.relu or index == last)
            ladder = LADDERS[algorithm] if enclosure.relu or exhaustive else ()
            if ladder:
                wanted = np.ones_like(enclosure.unstable) if exhaustive else None
                enclosure = propagation.tighten(enclosure, wanted)
            propagation.layers.append(enclosure)
            self.algorithms.append("linear" if ladder else "interval_arithmetic")
            positions = np.flatnonzero(enclosure.unstable[0] | exhaustive)
            if enclosure.relu:
                self._count_skipped(enclosure, positions, any(s in ladder for s in _SOLVER_STEPS))
            if ladder[1:] and len(positions):
                self._refine(index, positions, ladder[1:], exhaustive)
            self.seconds.append(time.perf_counter() - started)
        return self

    def _refine(self, index: int, positions: Array, steps: Sequence[str], exhaustive: bool) -> None:
        enclosure = self.propagation.layers[index]
        sides = np.stack([enclosure.lower[0, positions], -enclosure.upper[0, positions]])
        finished = False
        with suppress(OutOfTime, TooLarge):
            self.refiners.deadline.check()
            reduced = reduce(self.propagation, [(index, positions), *self._side_rows(index)])
            for step in steps:
                side = (sides[1] > sides[0]).astype(int)  # the one nearer to zero goes first
                rows = np.flatnonzero((sides < 0).all(0) | exhaustive)
                size = reduced.neurons * reduced.width
                if ascent_products(step, 2 * len(rows), size) > self.refiners.products:
                    break
                self.algorithms[-1] = step
                self._bound(step, reduced, index, positions, sides, rows, side[rows])
                settled = ~np.logical_or((sides < 0).all(0), exhaustive)[rows]
                if step in _SOLVER_STEPS:
                    self._count_settled(side[rows[settled]] == 0)
                rows = rows[~settled]
                self._bound(step, reduced, index, positions, sides, rows, 1 - side[rows])
            finished = True
        self.complete &= finished
        lower, upper = enclosure.lower.copy(), enclosure.upper.copy()
        lower[0, positions], upper[0, positions] = sides[0], -sides[1]
        self.propagation.layers[index] = replace(enclosure, lower=lower, upper=upper)

    def _side_rows(self, index: int) -> list[tuple[int, Array]]:
        if self.side_layer is None or self.side_layer > index:
            return []
        binding = ~(self.propagation.layers[self.side_layer].upper[0] <= 0)
        return [(self.side_layer, np.flatnonzero(binding))]

    def _bound(
        self,
        step: str,
        reduced: Reduced,
        index: int,
        positions: Array,
        sides: Array,
        rows: Array,
        side: Array,
    ) -> None:
        """Raise `sides[side, rows]` by one method."""
        extra = np.arange(len(positions), reduced.outputs)
        if not (len(extra) or (reduced.box.balls and step in _SOLVER_STEPS)):
            # An affine function of the inputs already has its exact range.
            nonlinear = reduced.rows[rows, reduced.inputs :].any(1)
            if step == "lp":
                self.refiners.stats.bound_request_count += int((~nonlinear).sum())
                self.refiners.stats.bound_interval_cutoff_count += int((~nonlinear).sum())
            rows, side = rows[nonlinear], side[nonlinear]
        signs = np.append(1.0 - 2 * side, np.ones(len(extra)))
        part = reduced.part(np.append(rows, extra), signs)
        if not len(rows) or not (part.neurons or step == "lp"):
            return
        proofs = []
        try:
            for which, bounds, found in getattr(self.refiners, step)(part, len(extra)):
                better = bounds > sides[side[which], rows[which]]
                which = which[better]
                sides[side[which], rows[which]] = bounds[better]
                if found is None:
                    self.solver_word |= bool(better.any())
                elif better.any() and self.lemmas is not None:
                    proofs.append((which, replace(found[better], outputs=signs[which, None])))
        finally:
            if proofs and self.lemmas is not None:
                neurons = Neurons(part.layer, part.position, part.scale)
                proved = rows[np.concatenate([which for which, _ in proofs])]
                found = Multipliers.joined([found for _, found in proofs])
                self.lemmas.append(Lemmas(index, positions[proved], neurons, found))

    def _count_skipped(self, enclosure: Enclosure, refined: Array, solver_wanted: bool) -> None:
        stats = self.refiners.stats
        if not solver_wanted:
            stats.bound_request_count += 2 * enclosure.lower.size
            stats.bound_interval_arithmetic_count += 2 * enclosure.lower.size
            return
        constant = np.delete(_is_constant(enclosure), refined)
        active = np.delete(enclosure.lower[0] >= 0, refined)[~constant]
        stats.bound_request_count += 2 * int(constant.sum()) + len(active)
        stats.bound_constant_expression_count += 2 * int(constant.sum())
        stats.bound_interval_cutoff_count += len(active)
        self._count_settled(active)

    def _count_settled(self, active: Array) -> None:
        stats = self.refiners.stats
        stats.bound_request_count += len(active)
        stats.bound_upper_skipped_count += int(active.sum())
        stats.bound_lower_skipped_count += int((~active).sum())


def _is_constant(enclosure: Enclosure) -> Array:
    """Whether only the allowance for rounding keeps the bounds apart."""
    return (enclosure.upper - enclosure.lower <= 4 * enclosure.error)[0]


def relu_statistics(
    propagation: Propagation, algorithms: Iterable[str], seconds: Iterable[float]
) -> list[ReluLayerStats]:
    rows = []
    layers = zip(propagation.network.layers, propagation.layers, algorithms, seconds, strict=False)
    for layer, enclosure, algorithm, elapsed in layers:
        if layer.relu:
            zero = enclosure.upper[0] <= 0
            constant = _is_constant(enclosure) & ~zero & ~enclosure.unstable[0]
            split = int(enclosure.unstable.sum())
            linear = layer.size - int(zero.sum() + constant.sum()) - split
            counts = int(zero.sum()), int(constant.sum()), linear, split
            rows.append(ReluLayerStats(layer.name, algorithm, *counts, elapsed))
    return rows
