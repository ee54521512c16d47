"""Judges a candidate point on the network as it was loaded, before any pass touched it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.metadata import Metadata
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Dense
from reluproof.ir.query import Constraints, Query
from reluproof.verify.enclosure import rounding_error
from reluproof.verify.evaluation import Evaluation
from reluproof.verify.membership import Membership, in_box
from reluproof.verify.replay import Replay, replays
from reluproof.verify.tolerances import (
    in_closed_interval,
    satisfies_target,
    target_margin,
    target_mask,
)


@dataclass(frozen=True, eq=False)
class Witness:
    perturbed_input: Array
    output: Array
    margin: float  # by how much the target wins, or the room left in a query's tightest row
    distance: float | None
    target_verified: bool  # within the tolerances, like `perturbation_verified`
    perturbation_verified: bool
    holds: bool  # in the region and on target in real arithmetic; implies `verified`
    replayed: bool | None = None  # the ONNX model agrees; None if it was not or cannot be run
    strict_input: Array | None = None  # a point that wins strictly, where this one only ties
    auxiliary: dict[str, Any] = field(default_factory=dict)  # from the perturbation family

    @property
    def verified(self) -> bool:
        return self.target_verified and self.perturbation_verified

    @property
    def blur_kernel(self) -> Array | None:
        return self.auxiliary.get("blur_kernel")


def judge_classification(
    network: Network,
    x: Array,
    point: Array,
    membership: Membership,
    targets: Iterable[int],
    margin: float,
    distance: float | None,
) -> Witness:
    """Whether a target's logit is at least `margin` above that of every other class.

    A single logit is class 1 and competes with its threshold, which is class 0. The witness is
    shaped like `x`.
    """
    evaluation, targets = _evaluate(network, point), list(targets)
    single = network.output_size == 1
    is_target = target_mask(targets, 2 if single else network.output_size)
    cut, cut_error = _threshold_logit(network.metadata) if single else (0.0, 0.0)

    def scores(logits: Array, of_class_0: float = cut) -> Array:
        return np.array([of_class_0, logits[0]]) if single else logits

    def lead(of_targets: Array, of_others: Array) -> Fraction:
        return Fraction(of_targets[is_target].max()) - Fraction(of_others[~is_target].max())

    def wins(lower: Array, upper: Array) -> bool | None:
        if is_target.all():
            return True
        lower, upper = scores(lower, cut - cut_error), scores(upper, cut + cut_error)
        if lead(lower, upper) >= margin:
            return True
        return False if lead(upper, lower) < margin else None

    def label_changes(run: Replay) -> bool:
        ahead = target_margin(scores(run.logits), targets)
        if not (np.isfinite(run.logits).all() and ahead >= margin):
            return False
        # A negative margin does not ask for another label.
        return margin < 0 or (ahead > 0 and _wins_after_head(network, run, targets))

    proved = membership.exact and evaluation.proves(wins)
    observed, met = satisfies_target(scores(evaluation.output), targets, margin)
    if proved and not is_target.all():
        observed = evaluation.measure(lambda lower, upper: lead(scores(lower), scores(upper)))
    holds = bool(proved and met and membership.verified)
    return Witness(
        evaluation.point.reshape(np.shape(x)),
        evaluation.output,
        observed,
        distance,
        met,
        bool(membership.verified),
        holds,
        _all_runs(map(label_changes, replays(network, evaluation.point))) if holds else None,
        auxiliary=dict(membership.auxiliary),
    )


def judge_query(network: Network, query: Query, point: Array) -> Witness:
    """Whether the point is in some case of a query whose regions are boxes."""
    evaluation = _evaluate(network, point)
    point = evaluation.point
    candidates = [
        (membership, rows)
        for region, cases in query.by_region().items()
        for membership in [in_box(point, region.lower, region.upper)]
        for rows in cases
        if region.is_box
    ]
    inside = [rows for membership, rows in candidates if membership.exact]
    nearly_inside = [rows for membership, rows in candidates if membership.verified]
    proved = any(_proves_rows(evaluation, rows) for rows in inside)
    sides = [
        (_left_side(rows, point, evaluation.output), rows.limit)
        for rows in nearly_inside or [rows for _, rows in candidates]
    ]
    met = bool(np.isfinite(evaluation.output).all()) and any(
        in_closed_interval(left, -math.inf, limit) for left, limit in sides
    )
    room = [float((limit - left).min(initial=math.inf)) for left, limit in sides]

    def meets_rows(run: Replay) -> bool:
        replayed = Evaluation((Layer((), run.logits),), point)
        return any(_proves_rows(replayed, replace(rows, relative_error=0.0)) for rows in inside)

    holds = proved and met
    return Witness(
        point,
        evaluation.output,
        max(room, default=-math.inf),
        None,
        met,
        bool(nearly_inside),
        holds,
        _all_runs(map(meets_rows, replays(network, point))) if holds else None,
    )


def judge_value(network: Network, point: Array, membership: Membership, weights: Array) -> Witness:
    """A point that need only be in the region. Its margin is `weights @ output`."""

    def least(lower: Array, upper: Array) -> Fraction:
        terms = zip(weights, np.where(weights > 0, lower, upper), strict=True)
        return sum(
            (Fraction(weight) * Fraction(end) for weight, end in terms if weight), Fraction()
        )

    evaluation = _evaluate(network, point)
    value = evaluation.measure(least)
    finite = math.isfinite(value)
    return Witness(
        evaluation.point,
        evaluation.output,
        value,
        None,
        finite,
        bool(membership.verified),
        bool(finite and membership.verified and membership.exact),
        auxiliary=dict(membership.auxiliary),
    )


def _evaluate(network: Network, point: Array) -> Evaluation:
    return Evaluation(network.layers, np.array(point, np.float64).reshape(network.input_size))


def _all_runs(outcomes: Iterable[bool]) -> bool | None:
    outcomes = list(outcomes)
    return all(outcomes) if outcomes else None


def _threshold_logit(metadata: Metadata) -> tuple[float, float]:
    """The logit at which a one-logit classifier changes class, and a bound on its error."""
    if metadata.head != "sigmoid":
        return metadata.threshold or 0.0, 0.0
    if metadata.threshold is None or metadata.threshold == 0.5:
        return 0.0, 0.0
    above, below = math.log(metadata.threshold), math.log1p(-metadata.threshold)
    return above - below, rounding_error(8) * (abs(above) + abs(below))


def _wins_after_head(network: Network, run: Replay, targets: list[int]) -> bool:
    """Softmax and sigmoid can round a narrow win in the logits back to a tie."""
    if network.metadata.head is None:
        return True
    for output in run.outputs:
        if output.dtype.kind != "f":
            continue
        scores = output.ravel()
        if network.output_size == 1 and len(scores) <= 2:
            threshold = network.metadata.threshold
            scores = np.array([0.5 if threshold is None else threshold, scores[-1]], output.dtype)
        elif len(scores) != network.output_size:
            continue
        if not target_margin(scores, targets) > 0:
            return False
    return True


@np.errstate(all="ignore")
def _left_side(rows: Constraints, point: Array, output: Array) -> Array:
    total = np.zeros(len(rows))
    for matrix, values in ((rows.on_input, point), (rows.on_output, output)):
        if matrix is not None:
            total += matrix @ values
    return total


def _proves_rows(evaluation: Evaluation, rows: Constraints) -> bool:
    matrices = enumerate((rows.on_input, rows.on_output))
    limit_error = rows.relative_error * abs(rows.limit)
    excess = Layer(
        tuple(Term(source, Dense(matrix)) for source, matrix in matrices if matrix is not None),
        -rows.limit,
        relative_error=rows.relative_error,
        absolute_error=np.nextafter(limit_error, np.inf, out=limit_error, where=limit_error > 0),
    )
    strict = np.zeros(len(rows), bool) if rows.strict is None else rows.strict

    def met(lower: Array, upper: Array) -> bool | None:
        if np.where(strict, upper < 0, upper <= 0).all():
            return True
        return False if (lower > 0).any() else None

    return bool(np.isfinite(rows.limit).all()) and evaluation.proves(met, excess)
