"""Linear comparisons with exact coefficients, joined by `and` and `or`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from reluproof.frontends.limits import MAX_CASES, MAX_NUMBER_BITS
from reluproof.ir.errors import InputError

# Both kinds are exact. Floats are kept for as long as possible because they are far quicker.
Number = float | Fraction


def add(left: Number, right: Number) -> Number:
    if not (left and right):
        return left or right
    return _limited(Fraction(left) + Fraction(right))


def multiply(left: Number, right: Number) -> Number:
    if left == 1 or left == -1:
        return right if left == 1 else -right
    return _limited(Fraction(left) * Fraction(right))


def _limited(number: Fraction) -> Fraction:
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > MAX_NUMBER_BITS:
        raise InputError(f"a computed number is longer than the limit of {MAX_NUMBER_BITS} bits")
    return number


def nearest_float(number: Number) -> float:
    """The nearest float64, which is off by at most one unit roundoff, relatively."""
    size = max(number, -number)
    if size > sys.float_info.max or (size < sys.float_info.min and float(number) != number):
        raise InputError("a number is outside the range of float64; rescale the comparison")
    return float(number)


@dataclass(eq=False, slots=True)
class Row:
    """`sum of coefficient * variable <= limit`, or `<` if strict.

    Input i is the variable i, and output j is the variable ~j. No coefficient is zero.
    """

    terms: dict[int, Number]
    limit: Number
    strict: bool = False
    rounded: bool = False  # the limit is a logarithm, rounded to the nearest float64

    @property
    def bounded_input(self) -> int | None:
        """The input, if the row reads one input and nothing else."""
        if len(self.terms) == 1 and (variable := next(iter(self.terms))) >= 0:
            return variable
        return None


@dataclass(eq=False, slots=True)
class All:
    parts: list[Formula]


@dataclass(eq=False, slots=True)
class AnyOf:
    parts: list[Formula]


Formula = Row | All | AnyOf


def truth(value: bool) -> Formula:
    return All([]) if value else AnyOf([])


def compare(terms: dict[int, Number], limit: Number, strict: bool) -> Formula:
    terms = {variable: factor for variable, factor in terms.items() if factor}
    return Row(terms, limit, strict) if terms else truth(limit > 0 if strict else limit >= 0)


def join(kind: type[All | AnyOf], parts: Iterable[Formula]) -> Formula:
    """Flattened, with constant parts folded away: only a whole formula is ever true or false."""
    flat: list[Formula] = []
    deciding = None
    for part in parts:
        if isinstance(part, kind):
            flat += part.parts
        elif isinstance(part, Row) or part.parts:
            flat.append(part)
        else:
            deciding = part  # the remaining parts are still read, for their errors
    return deciding or (flat[0] if len(flat) == 1 else kind(flat))


def rewrite(formula: Formula, rule: Callable[[Row], Formula]) -> Formula:
    if isinstance(formula, Row):
        return rule(formula)
    return join(type(formula), [rewrite(part, rule) for part in formula.parts])


def conjoined(parts: Iterable[Formula]) -> Iterator[Formula]:
    """The parts of a conjunction, refused as soon as they multiply out to too many cases."""
    cases = 1
    for part in parts:
        cases *= max(len(part.parts), 1) if isinstance(part, AnyOf) else 1
        if cases > MAX_CASES:
            raise too_large(MAX_CASES, "cases")
        yield part


def too_large(limit: int, what: str) -> InputError:
    return InputError(
        f"the query multiplies out to more than the limit of {limit:,} {what}; "
        "split it into several queries"
    )
