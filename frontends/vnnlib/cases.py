"""A formula multiplied out into the cases of an IR query."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from reluproof.frontends.limits import MAX_CASES, MAX_EXPANDED_COMPARISONS, MAX_EXPANDED_ENTRIES
from reluproof.frontends.vnnlib.formula import All, AnyOf, Formula, Row, nearest_float, too_large
from reluproof.ir.arrays import UNIT_ROUNDOFF, Array
from reluproof.ir.query import Case, Constraints, Query, Region


def to_query(formula: Formula, lower: Array, upper: Array, outputs: int) -> Query:
    """The cases of `formula` within a box. Cases with equal boxes share one region."""
    parts = formula.parts if isinstance(formula, All) else [formula]
    # What holds in every case is applied once, so that a large box is not multiplied out.
    lower, upper, common = _narrow(lower, upper, [part for part in parts if isinstance(part, Row)])
    rest = All([*common, *(part for part in parts if not isinstance(part, Row))])
    _check_size(_measure(rest), len(lower), outputs)

    by_box: dict[bytes, Region] = {}
    by_bounds: dict[tuple[Row, ...], tuple[Region, set[Row]]] = {}
    cases = []
    for rows in _conjunctions(rest):
        bounds = tuple(row for row in rows if row.bounded_input is not None)
        if bounds not in by_bounds:
            low, high, kept = _narrow(lower, upper, list(bounds))
            region = by_box.setdefault(low.tobytes() + high.tobytes(), Region(low, high))
            by_bounds[bounds] = region, set(bounds).difference(kept)
        region, in_box = by_bounds[bounds]
        constraints = _constraints([row for row in rows if row not in in_box], len(lower), outputs)
        cases.append(Case(region, constraints))
    return Query(tuple(cases))


def _narrow(lower: Array, upper: Array, rows: list[Row]) -> tuple[Array, Array, list[Row]]:
    """The box under the rows that bound one input, and the rows that it does not say exactly."""
    lower, upper, kept = lower + 0.0, upper + 0.0, []  # adding zero copies, and drops the sign of 0
    for row in rows:
        if (variable := row.bounded_input) is None:
            kept.append(row)
            continue
        edge, exact = _edge(row, variable)
        if row.terms[variable] > 0:
            upper[variable] = min(upper[variable], edge)
        else:
            lower[variable] = max(lower[variable], edge)
        if not exact:
            kept.append(row)
    return lower, upper, kept


def _edge(row: Row, variable: int) -> tuple[float, bool]:
    """The bound that a row puts on its one input, rounded outward, and whether that is all."""
    factor = row.terms[variable]
    if factor == 1 or factor == -1:
        quotient = row.limit if factor == 1 else -row.limit
    else:
        quotient = Fraction(row.limit) / Fraction(factor)
    edge = nearest_float(quotient) + 0.0
    if edge == quotient:
        return edge, not row.strict
    if (edge < quotient) == (factor > 0):
        edge = math.nextafter(edge, math.inf if factor > 0 else -math.inf)
    return edge, False


def _constraints(rows: list[Row], inputs: int, outputs: int) -> Constraints:
    on_output, on_input = np.zeros((len(rows), outputs)), None
    limit, exact = np.empty(len(rows)), True
    for index, row in enumerate(rows):
        limit[index] = rounded = nearest_float(row.limit) + 0.0
        exact = exact and rounded == row.limit and not row.rounded
        for variable, factor in row.terms.items():
            rounded = nearest_float(factor)
            exact = exact and rounded == factor
            if variable < 0:
                on_output[index, ~variable] = rounded
                continue
            if on_input is None:
                on_input = np.zeros((len(rows), inputs))
            on_input[index, variable] = rounded
    strict = np.array([row.strict for row in rows]) if any(row.strict for row in rows) else None
    return Constraints(limit, on_output, on_input, strict, 0.0 if exact else 2 * UNIT_ROUNDOFF)


def _conjunctions(formula: Formula) -> Iterator[tuple[Row, ...]]:
    if isinstance(formula, Row):
        yield (formula,)
    elif isinstance(formula, AnyOf):
        for part in formula.parts:
            yield from _conjunctions(part)
    else:
        for choice in product(*map(_conjunctions, formula.parts)):
            yield tuple(chain.from_iterable(choice))


class _Size(NamedTuple):
    """Upper limits on what multiplying out a formula makes."""

    cases: int
    boxes: int  # other than the one that it starts from
    comparisons: int
    rows: int  # comparisons that are not plain bounds
    reads_inputs: bool  # in such a row


def _measure(formula: Formula) -> _Size:
    if isinstance(formula, Row):
        variable = formula.bounded_input
        in_box = variable is not None and _edge(formula, variable)[1]
        reads_inputs = not in_box and max(formula.terms) >= 0
        return _Size(1, int(variable is not None), 1, int(not in_box), reads_inputs)
    cases, boxes, comparisons, rows, reads_inputs = int(isinstance(formula, All)), 0, 0, 0, False
    for part in map(_measure, formula.parts):
        reads_inputs |= part.reads_inputs
        if isinstance(formula, AnyOf):
            cases, boxes = cases + part.cases, boxes + part.boxes
            comparisons, rows = comparisons + part.comparisons, rows + part.rows
        else:
            comparisons = comparisons * part.cases + part.comparisons * cases
            rows = rows * part.cases + part.rows * cases
            cases *= part.cases
            boxes = min((boxes + 1) * (part.boxes + 1) - 1, cases)
        if cases > MAX_CASES:
            raise too_large(MAX_CASES, "cases")
    return _Size(cases, boxes, comparisons, rows, reads_inputs)


def _check_size(size: _Size, inputs: int, outputs: int) -> None:
    if size.comparisons > MAX_EXPANDED_COMPARISONS:
        raise too_large(MAX_EXPANDED_COMPARISONS, "comparisons")
    width = outputs + inputs * size.reads_inputs
    if 2 * size.boxes * inputs + size.rows * width > MAX_EXPANDED_ENTRIES:
        raise too_large(MAX_EXPANDED_ENTRIES, "numbers")
