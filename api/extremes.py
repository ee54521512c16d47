"""The exact range of an output over a box, for regressors and controllers."""

import time
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from reluproof.arguments import as_numbers, as_options, deadline_after, require_network
from reluproof.cores import one_core
from reluproof.display import Readable, Rows
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.ir.query import Case, Constraints, Query
from reluproof.plain import plain
from reluproof.ranges import input_box
from reluproof.restate import question_lines
from reluproof.search.options import Worst
from reluproof.search.verifier import Verifier
from reluproof.verify.membership import in_box
from reluproof.verify.witness import Witness, judge_value


@dataclass(frozen=True, eq=False, repr=False)
class Extreme(Readable):
    """The true extreme lies between `value`, which `input` attains, and the proven `bound`."""

    value: float | None  # None if time ran out before any point was checked
    bound: float
    input: Array | None
    output: Array | None  # all of the network's outputs at `input`
    optimal: bool
    proof: str | None  # behind `bound`: "bounds" or "solver"
    reason: str | None  # why it is not optimal
    question: dict[str, Any]
    total_time: float

    def __bool__(self) -> NoReturn:
        raise TypeError("an extreme is not true or false; read .value, .bound and .optimal")

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def _summary(self) -> tuple[str, list[Rows]]:
        terms = [(i, weight) for i, weight in enumerate(self.question["weights"]) if weight]
        goal = " + ".join(f"y[{i}]" if w == 1 else f"{w:g} y[{i}]" for i, w in terms) or "0"
        value = "unknown" if self.value is None else f"{self.value:.7g}"
        lines = [
            ("optimal", "yes" if self.optimal else f"no: {self.reason}"),
            ("bound", f"{self.bound:.7g}" + (f" (proof: {self.proof})" if self.proof else "")),
            ("time", f"{self.total_time:.2f} s"),
        ]
        headline = f"{self.question['objective']} {goal}: {value}"
        return headline, [lines, question_lines(self.question)]


def maximize(
    net: Network,
    lower: ArrayLike,
    upper: ArrayLike,
    output: int | ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> Extreme:
    """The largest value of one output, or of `weights @ outputs`, for lower <= input <= upper.

    `output` is an index or the weights; it may be left out if there is only one. `options` are
    those of `find_adversarial_example` that steer the search, such as `strategy` and `backend`.
    """
    return _extreme(net, lower, upper, 1, _weights(net, output, weights), time_limit, options)


def minimize(
    net: Network,
    lower: ArrayLike,
    upper: ArrayLike,
    output: int | ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> Extreme:
    """The smallest value; see `maximize`."""
    return _extreme(net, lower, upper, -1, _weights(net, output, weights), time_limit, options)


def _weights(network: Network, output: Any, weights: Any) -> Array:
    require_network(network)
    count = network.output_size
    if output is not None and weights is not None:
        raise InputError("pass either output= or weights=, not both")
    if weights is None and np.ndim(output) == 0:
        index = 0 if output is None and count == 1 else output
        if not isinstance(index, int | np.integer) or not 0 <= index < count:
            raise InputError(f"output is {output!r}; pass an index from 0 to {count - 1}")
        return (np.arange(count) == index).astype(float)
    values = as_numbers(output if weights is None else weights, "weights").ravel()
    if len(values) != count or not np.isfinite(values).all():
        raise InputError(f"weights must be {count} finite numbers, one for each output")
    return values


def _extreme(
    network: Network,
    lower: ArrayLike,
    upper: ArrayLike,
    sign: int,
    weights: Array,
    time_limit: float | None,
    options: dict[str, Any],
) -> Extreme:
    started, deadline = time.perf_counter(), deadline_after(time_limit)
    box, description = input_box(network, lower, upper)
    settings = as_options(**options)
    # The room left in this row is the value to maximise.
    row = Constraints(np.zeros(1), on_output=-sign * weights[None])

    def judge(point: Array, parameters: Array) -> Witness:
        return judge_value(network, point, in_box(point, box.lower, box.upper), sign * weights)

    with one_core():
        query = Query((Case(box, row),))
        answer = Verifier(network, settings).solve(query, judge, Worst(required=False), deadline)
    witness, bound = answer.witness, answer.objective_bound
    shapes = [np.shape(end) for end in (lower, upper) if np.size(end) == network.input_size]
    shape = next(filter(None, shapes), network.input_shape)
    goal = {"objective": "maximize" if sign > 0 else "minimize", "weights": weights.tolist()}
    return Extreme(
        value=None if witness is None else sign * witness.margin + 0.0,
        bound=sign * (np.inf if bound is None else bound),
        input=None if witness is None else witness.perturbed_input.reshape(shape),
        output=None if witness is None else witness.output,
        optimal=answer.optimal,
        proof=answer.proof,
        reason=answer.reason,
        question=description | goal | {"arithmetic": settings.arithmetic},
        total_time=time.perf_counter() - started,
    )
