"""The body of an `assert` as a formula."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise

from reluproof.frontends.limits import MAX_CASES
from reluproof.frontends.vnnlib.formula import (
    All,
    AnyOf,
    Formula,
    Number,
    add,
    compare,
    conjoined,
    join,
    multiply,
    too_large,
    truth,
)
from reluproof.frontends.vnnlib.syntax import NUMBER, Expression, show
from reluproof.ir.errors import InputError, UnsupportedError

Lookup = Callable[[str], int]
Linear = dict[int | None, Number]  # the constant is under None

_is_number = re.compile(NUMBER).fullmatch
_OPPOSITE = {"<=": ">", "<": ">=", ">=": "<", ">": "<=", "==": "!=", "!=": "=="}
_SYNONYMS = {"=": "==", "distinct": "!="}


def _read_number(word: str) -> float:
    if math.isinf(value := float(word)):
        raise InputError(f"{show(word)} is outside the range of float64")
    return value


def read_formula(expression: Expression, lookup: Lookup, negated: bool = False) -> Formula:
    match expression:
        case "true" | "false":
            return truth((expression == "true") != negated)
        case ["not", operand]:
            return read_formula(operand, lookup, not negated)
        case ["=>", premise, conclusion]:
            return read_formula(["or", ["not", premise], conclusion], lookup, negated)
        case ["and" | "or" as connective, *operands] if operands:
            formulas = (read_formula(operand, lookup, negated) for operand in operands)
            if (connective == "and") != negated:
                return join(All, conjoined(formulas))
            if len(operands) > MAX_CASES:
                raise too_large(MAX_CASES, "cases")
            return join(AnyOf, formulas)
        case [str(word), *operands] if (relation := _SYNONYMS.get(word, word)) in _OPPOSITE:
            if len(operands) < 2 or (relation == "!=" and len(operands) > 2):
                raise InputError(f"{show(expression)} should compare two terms")
            sides = [_read_linear(operand, lookup) for operand in operands]
            relation = _OPPOSITE[relation] if negated else relation
            parts = [_relate(relation, *pair) for pair in pairwise(sides)]
            return join(AnyOf if negated else All, parts)
    raise InputError(f"{show(expression)} is not a comparison, nor an and, or or not of them")


def _relate(relation: str, left: Linear, right: Linear) -> Formula:
    if relation == "==":
        return join(All, [_relate("<=", left, right), _relate("<=", right, left)])
    if relation == "!=":
        return join(AnyOf, [_relate("<", left, right), _relate("<", right, left)])
    if relation[0] == ">":
        left, right = right, left
    difference = _sum([left, _scaled(right, -1.0)])
    terms = {variable: factor for variable, factor in difference.items() if variable is not None}
    return compare(terms, -difference.get(None, 0.0), strict=len(relation) == 1)


def _read_linear(expression: Expression, lookup: Lookup) -> Linear:
    if isinstance(expression, str):
        if _is_number(expression):
            return {None: _read_number(expression)}
        return {lookup(expression): 1}
    if len(expression) < 2 or expression[0] not in ("+", "-", "*", "/"):
        raise InputError(f"{show(expression)} is not a term made with +, -, * or /")
    first, *others = (_read_linear(operand, lookup) for operand in expression[1:])
    if expression[0] == "+":
        return _sum([first, *others])
    if expression[0] == "-":
        return _sum([first, _scaled(_sum(others), -1.0)]) if others else _scaled(first, -1.0)
    if expression[0] == "*":
        # At most one factor may hold a variable, and it goes first.
        first, *others = sorted([first, *others], key=_is_constant)
    if not all(map(_is_constant, others)):
        raise UnsupportedError(f"{show(expression)} is not linear; only linear terms are supported")
    factor: Number = 1.0
    for other in others:
        factor = multiply(factor, other.get(None, 0.0))
    if expression[0] == "/" and not (factor and others):
        raise InputError(f"{show(expression)} needs a divisor other than zero")
    return _scaled(first, 1 / Fraction(factor) if expression[0] == "/" else factor)


def _is_constant(linear: Linear) -> bool:
    return not any(factor for variable, factor in linear.items() if variable is not None)


def _scaled(linear: Linear, factor: Number) -> Linear:
    return {variable: multiply(factor, value) for variable, value in linear.items()}


def _sum(linears: list[Linear]) -> Linear:
    total: Linear = {}
    for linear in linears:
        for variable, value in linear.items():
            total[variable] = add(total.get(variable, 0.0), value)
    return total
