"""The best witness so far of an optimisation, and the limit that would prove it optimal."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline, OutOfTime
from reluproof.passes.reduction import TooLarge
from reluproof.search.goals import Depth, Nearness
from reluproof.search.options import Objective
from reluproof.search.polishing import Polished
from reluproof.search.relaxation import Relaxation
from reluproof.search.witnesses import Witnesses, wins

if TYPE_CHECKING:
    from reluproof.verify.witness import Witness


def tolerance(cost: float) -> float:
    """The gap that `optimal` allows."""
    return max(1e-5 * abs(cost), 1e-7)


@dataclass(eq=False)
class Incumbent:
    goal: Nearness | Depth
    witnesses: Witnesses
    deadline: Deadline
    limit: float = math.inf
    witness: Witness | None = None
    strict: Witness | None = None  # wins, where `witness` does not
    ideal: float = math.inf  # the cost before anything was spent on rounding or a strict win
    polished: Array | None = None

    def __post_init__(self) -> None:
        self.objective: Objective = self.goal.objective

    @property
    def cost(self) -> float:
        return math.inf if self.witness is None else self._cost_of(self.witness)

    def offer(self, parameters: Array, relaxation: Relaxation) -> bool:
        points = Polished(parameters, parameters)
        with suppress(TooLarge, OutOfTime):
            points = self.goal.polished(relaxation, parameters, self.deadline)
        self.polished = points.best
        improved = self.consider(points, parameters)
        inputs = map(self.goal.whole.model_input, (parameters, points.best))
        return any([improved, *(self.goal.exclude(x, self.limit) for x in inputs)])

    def consider(self, points: Polished, original: Array) -> bool:
        ideal = self._cost_at(points.best)
        if self._improves(ideal) and self._take_near(points, original, ideal):
            return True
        # Floats misjudge this pattern, so only what the judge says of a point counts.
        for point in (points.deeper, original):
            if self._improves(self._cost_at(point)) or self.witness is None:
                witness = self.witnesses.at(point) or self.witnesses.at(point, snap=False)
                if witness and self._improves(self._cost_of(witness)):
                    self._take(witness, None, self._cost_of(witness))
                    return True
        return False

    def _take_near(self, points: Polished, original: Array, ideal: float) -> bool:
        """Walk from the optimum of a pattern towards its deeper point until a witness holds."""
        budget = 0.5 * tolerance(ideal) + self.goal.strict_share * abs(ideal)
        rise, toward = self._cost_at(points.deeper) - ideal, points.deeper - points.best

        def first(shares: list[float], snap: bool, strict: bool, most: float) -> Witness | None:
            steps = [min(share * budget / rise, 1) if rise > 0 else share > 0 for share in shares]
            for step in dict.fromkeys(steps):
                witness = self.witnesses.at(points.best + step * toward, snap)
                if witness and (wins(witness) or not strict) and self._cost_of(witness) <= most:
                    return witness
            return None

        witness, strict = first([0.05, 0.2, 0.5, 0.85], True, True, ideal + budget), None
        if witness is None:
            most = ideal + 0.5 * tolerance(ideal)
            witness = first([0], True, False, most) or first([0.01, 0.15, 0], False, False, most)
            if witness is None:
                return False
            if not wins(witness):
                strict = first([*np.geomspace(2, 2e4, 7), math.inf], True, True, math.inf)
                strict = strict or self.witnesses.at(original)
        self._take(witness, strict if strict and wins(strict) else self._winner(), ideal)
        return True

    def _winner(self) -> Witness | None:
        return self.witness if self.witness and wins(self.witness) else self.strict

    def _take(self, witness: Witness, strict: Witness | None, ideal: float) -> None:
        self.witness, self.strict, self.ideal = witness, None if wins(witness) else strict, ideal
        self.limit = min(self.limit, self.proving_limit)

    @property
    def proving_limit(self) -> float:
        """The witness is optimal if no point costs this much or less."""
        return min(self.cost - 0.9 * tolerance(self.cost), self.ideal - 0.3 * tolerance(self.ideal))

    def _improves(self, cost: float) -> bool:
        return cost + 0.1 * tolerance(cost) < self.ideal

    def _cost_of(self, witness: Witness) -> float:
        if isinstance(self.goal, Depth):
            return -witness.margin  # logits that nearly cancel may have lost it
        return self.goal.cost(witness.perturbed_input, witness.output)

    def _cost_at(self, parameters: Array) -> float:
        whole = self.goal.whole
        model_input = whole.model_input(parameters)
        return self.goal.cost(model_input, whole.model.activations(model_input[None])[-1][0])
