"""Comparisons on probabilities as comparisons on the logits that a loaded network ends with."""

import decimal
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from reluproof.frontends.vnnlib.formula import Formula, Number, Row, add, compare, truth
from reluproof.ir.arrays import Array
from reluproof.ir.errors import UnsupportedError
from reluproof.ir.metadata import Head


@dataclass(frozen=True)
class DroppedHead:
    kind: Head
    width: int  # the outputs of one sample, which a softmax normalises together
    paired: bool = False  # each logit has the two outputs [1 - p, p], with p its sigmoid

    def to_logits(self, row: Row) -> Formula:
        """The formula that holds on the logits exactly where `row` holds on the outputs."""
        factors = {~variable: factor for variable, factor in row.terms.items() if variable < 0}
        if not factors:
            return row
        if self.kind == "log_softmax":
            result = self._from_logarithms(row, factors)
        elif len(factors) < len(row.terms):
            result = None
        elif self.kind == "softmax" or self.paired:
            result = self._from_softmax(row, factors)
        else:
            result = _from_sigmoids(row, factors)
        if result is None:
            raise UnsupportedError(
                f"the comparison on output {', '.join(map(str, list(factors)[:5]))} is about the "
                f"model's final {self.kind.replace('_', '-')} and is not linear in the logits; "
                "compare outputs with each other, or export the model without that last operator"
            )
        return result

    def apply(self, logits: Array) -> Array:
        """The outputs of one sample of a network that has no ONNX model to run."""
        if self.kind == "sigmoid":
            return np.exp(-np.logaddexp(0, -logits))
        logarithms = logits - np.logaddexp.reduce(logits)
        return np.exp(logarithms) if self.kind == "softmax" else logarithms

    def _sample_of(self, factors: dict[int, Number]) -> range | None:
        samples = {output // self.width for output in factors}
        first = min(samples) * self.width
        return range(first, first + self.width) if len(samples) == 1 else None

    def _from_softmax(self, row: Row, factors: dict[int, Number]) -> Formula | None:
        if (outputs := self._sample_of(factors)) is None:
            return None
        # The probabilities sum to 1, so the limit moves into the weights.
        weights = {
            self._logit(output): add(factors.get(output, 0.0), -row.limit)
            for output in (outputs if row.limit else factors)
        }
        return _compare_exponentials(weights, row.strict)

    def _logit(self, output: int) -> int | None:
        if not self.paired:
            return output
        return output // 2 if output % 2 else None  # [1 - p, p] is the softmax of [0, logit]

    def _from_logarithms(self, row: Row, factors: dict[int, Number]) -> Formula | None:
        if (outputs := self._sample_of(factors)) is None:
            return None
        # Each output is its logit less one common term, which cancels if the factors sum to 0.
        if sum(Fraction(factor) for factor in factors.values()) == 0:
            return row
        if len(factors) < len(row.terms) or self.width < 2:
            return None
        signs = {factor > 0 for factor in factors.values()}
        if len(signs) == 1 and (row.limit >= 0 if True in signs else row.limit <= 0):
            return truth(True in signs)  # every output is below 0
        if len(factors) > 1 or self.width > 2:
            return None
        # log p <= c is z - other <= c - log(1 - exp(c)).
        ((output, factor),) = factors.items()
        sign = 1 if factor > 0 else -1
        limit = _logit_of_logarithm(Fraction(row.limit) / Fraction(factor))
        other = outputs[0] + outputs[1] - output
        return Row({~output: sign, ~other: -sign}, sign * limit, row.strict, rounded=True)


def _from_sigmoids(row: Row, factors: dict[int, Number]) -> Formula | None:
    if len(factors) == 1:
        ((output, factor),) = factors.items()
        weights = {None: -row.limit, output: add(factor, -row.limit)}
        return _compare_exponentials(weights, row.strict)
    values = [Fraction(factor) for factor in factors.values()]
    if row.limit >= sum(value for value in values if value > 0):
        return truth(True)
    if row.limit <= sum(value for value in values if value < 0):
        return truth(False)
    if len(values) == 2 and abs(values[0]) == abs(values[1]) and row.limit == sum(values) / 2:
        # The sigmoid rises, and is odd about 1/2.
        signs: dict[int, Number] = {~j: 1 if factor > 0 else -1 for j, factor in factors.items()}
        return Row(signs, 0.0, row.strict)
    return None


def _compare_exponentials(weights: dict[int | None, Number], strict: bool) -> Formula | None:
    """`sum of weight * exp(logit) <= 0`, where the logit None is 0."""
    positive = [logit for logit, weight in weights.items() if weight > 0]
    negative = [logit for logit, weight in weights.items() if weight < 0]
    if not (positive and negative):
        return truth(not positive and (bool(negative) or not strict))
    if len(positive) + len(negative) > 2:
        return None
    signs = ((positive[0], 1), (negative[0], -1))
    terms: dict[int, Number] = {~logit: sign for logit, sign in signs if logit is not None}
    if weights[positive[0]] == -weights[negative[0]]:
        return compare(terms, 0.0, strict)
    ratio = -Fraction(weights[negative[0]]) / Fraction(weights[positive[0]])
    with decimal.localcontext(prec=_digits(ratio - 1)):
        limit = float(_decimal(ratio).ln())
    return Row(terms, _normal(limit), strict, rounded=True)


def _logit_of_logarithm(value: Fraction) -> float:
    # The digits also cover the cancellation near log(1/2), where the result passes through 0.
    with decimal.localcontext(prec=2 * _digits(value)):
        return _normal(float(_decimal(value) - (1 - _decimal(value).exp()).ln()))


def _digits(value: Fraction) -> int:
    """A precision that leaves 40 good digits where terms cancel down to the size of `value`."""
    lost = value.denominator.bit_length() - value.numerator.bit_length()
    return 40 + min(max(lost, 0), 1100) // 3


def _decimal(value: Fraction) -> decimal.Decimal:
    return decimal.Decimal(value.numerator) / value.denominator


def _normal(limit: float) -> float:
    if not 1e-300 < abs(limit) < 1e300:
        raise UnsupportedError("a threshold on a probability has no float64 logit; round it")
    return limit
