"""A problem with bounds on every neuron, and the cases that those leave open."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.bounds import LayerBounds
from reluproof.ir.certificate import Lemmas
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError
from reluproof.ir.reduced import Reduced
from reluproof.passes.analysis import Analysis
from reluproof.passes.propagation import Interval, Propagation
from reluproof.passes.reduction import reduce
from reluproof.passes.refiners import Refiners, ascent_products
from reluproof.passes.rounding import LEAST_MARGIN
from reluproof.passes.tightening import LADDERS, Tightening, relu_statistics
from reluproof.search.context import Context
from reluproof.search.problem import Problem, worst_rows


@dataclass(frozen=True, eq=False)
class Relaxation:
    problem: Problem
    propagation: Propagation
    open: Array  # indexes of cases
    slopes: Array  # (rows, parameters) of the linear bound on each row
    least: Array  # a lower bound on each row
    lemmas: tuple[Lemmas, ...] = ()  # behind the latest tightening
    solver_word: bool = False
    ran: tuple[str, ...] = ()  # the strongest algorithm of the latest tightening, by layer

    @classmethod
    def of(cls, problem: Problem, propagation: Propagation, cases: Array) -> Relaxation:
        """Close those of `cases` that the linear bound on one of their rows refutes."""
        members = problem.members[cases]
        rows = np.flatnonzero(members.any(0))
        units, owner = np.zeros((len(rows), members.shape[1])), np.zeros(len(rows), int)
        units[np.arange(len(rows)), rows] = 1
        slopes = np.zeros((members.shape[1], problem.network.input_size))
        least = np.full(len(slopes), -np.inf)
        slopes[rows], constant = propagation.output_forms(units, owner)
        least[rows] = propagation.form_minimum(slopes[rows], constant, owner)
        refuted = worst_rows(least[None], members)[0] > LEAST_MARGIN
        return cls(problem, propagation, cases[~refuted], slopes, least)

    @classmethod
    def plain(
        cls, problem: Problem, deadline: Deadline, started: Propagation | None = None
    ) -> Relaxation:
        """Interval and linear bounds; `started` may hold those of the model's own layers."""
        layers = started.layers if started else ()
        propagation = Propagation(problem.network, problem.boxes, deadline, layers)
        return cls.of(problem, propagation.finish(), np.arange(len(problem.cases)))

    def tightened(
        self, algorithms: list[str], context: Context, products: float = np.inf
    ) -> Relaxation:
        known = [(layer.lower, layer.upper) for layer in self.propagation.layers]
        tighter = tighten(self.problem, algorithms, context, known, self.open, products)
        least = np.maximum(self.least, tighter.least)
        return replace(tighter, least=least, solver_word=tighter.solver_word or self.solver_word)

    @property
    def unstable_count(self) -> int:
        pairs = zip(self.problem.network.layers, self.propagation.layers, strict=True)
        return sum(int(((b.lower < 0) & (b.upper > 0)).sum()) for layer, b in pairs if layer.relu)

    @cached_property
    def rows(self) -> Array:
        """The rows of the open cases, which are the outputs of `reduced`."""
        return np.flatnonzero(self.problem.members[self.open].any(0))

    @cached_property
    def members(self) -> Array:
        """(open cases, `rows`)."""
        return self.problem.members[np.ix_(self.open, self.rows)]

    @cached_property
    def reduced(self) -> Reduced:
        return self.reduced_with()

    def reduced_with(self, *more: tuple[int, Array]) -> Reduced:
        last = len(self.propagation.layers) - 1
        whole = reduce(self.propagation, [(last, self.rows), *more])
        return whole.part(np.arange(whole.outputs))

    def hardest(self, count: int) -> Array:
        """Open cases, those with the lowest bounds first."""
        least = worst_rows(self.least[None], self.problem.members[self.open])[0]
        return self.open[np.argsort(least)[:count]]

    def still_to_run(self, algorithms: list[str]) -> list[str]:
        """The plan for a further round. Leading layers that have had their algorithm are done."""
        layers = zip(algorithms, self.ran, self.propagation.layers, strict=True)
        pending = [wanted != ran and bounds.unstable.any() for wanted, ran, bounds in layers]
        done = [*pending, True].index(True)
        return ["linear"] * done + algorithms[done:]

    def affords_more(self, algorithms: list[str], products: float) -> bool:
        """Whether a round with this budget would give some layer more than the last one did."""
        reduced = self.reduced
        for stage in reduced.stages[1:]:
            layer, size = reduced.layer[stage.start], stage.start * (reduced.inputs + stage.start)
            had, ladder = self.ran[layer] if self.ran else "linear", LADDERS[algorithms[layer]]
            steps = ladder[ladder.index(had) + 1 :] if had in ladder else ()
            if (
                steps
                and ascent_products(steps[0], 2 * (stage.stop - stage.start), size) <= products
            ):
                return True
        return False

    @property
    def least_excess(self) -> float:
        """No point has a smaller excess in any case."""
        own = self.problem.members & ~self.problem.is_side
        return float(worst_rows(self.least[None], own).min())


def tighten(
    problem: Problem,
    algorithms: list[str],
    context: Context,
    known: list[Interval],
    cases: Array,
    products: float = np.inf,
) -> Relaxation:
    """Run each layer's algorithm, then the user's passes. Half of the time stays unspent."""
    options, deadline = context.options, context.deadline
    if options.certify:
        checkable = {"mip": "lp", "interval_arithmetic": "linear"}
        algorithms = [checkable.get(name, name) for name in algorithms]
    budget = deadline.within(deadline.remaining / 2)
    refiners = Refiners(
        budget,
        options.backend,
        options.tightening_options,
        True,
        context.stats,
        context.map,
        products,
    )
    propagation = Propagation(problem.network, problem.boxes, deadline)
    tightening = Tightening(
        propagation, refiners, problem.side_layer, [] if options.certify else None
    )
    tightening.run(algorithms, known)
    solver_word, names = tightening.solver_word, tightening.algorithms
    if options.passes:
        solver_word |= _run_own_passes(propagation, names, context)
    context.stats.relu_layers = relu_statistics(propagation, names, tightening.seconds)
    relaxation = Relaxation.of(problem, propagation, cases)
    return replace(
        relaxation, lemmas=tuple(tightening.lemmas or ()), solver_word=solver_word, ran=tuple(names)
    )


def _run_own_passes(propagation: Propagation, names: list[str], context: Context) -> bool:
    """Narrow the enclosures and their `names`; returns whether that rests on a pass's word."""
    network, boxes = propagation.network, propagation.boxes
    layers = tuple(
        LayerBounds(layer.name, bounds.lower[0].copy(), bounds.upper[0].copy(), name, 0.0)
        for layer, bounds, name in zip(network.layers[:-1], propagation.layers, names, strict=False)
    )
    body = replace(network, layers=network.layers[:-1])
    after = Analysis(body, boxes.lower[0], boxes.upper[0], layers).then(*context.options.passes)
    if not isinstance(after, Analysis) or after.network is not body:
        raise InputError("a pass given to a search must return an Analysis of the same network")
    changed = False
    for index, bounds in enumerate(after.layers):
        old = propagation.layers[index]
        lower, upper = np.fmax(old.lower, bounds.lower), np.fmin(old.upper, bounds.upper)
        changed |= bool((lower > old.lower).any() or (upper < old.upper).any())
        propagation.layers[index] = replace(old, lower=lower, upper=upper)
        names[index] = bounds.algorithm
    return changed
