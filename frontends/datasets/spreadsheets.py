"""Samples in a table: one on each line, with the label in a column."""

import logging
from pathlib import Path

import numpy as np

from reluproof.frontends.datasets.dataset import is_whole
from reluproof.frontends.tables import Line, Table, column_name, is_number, read_table
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

_LABEL_HEADINGS = {"label", "labels", "class", "classlabel", "truelabel", "target", "category"}
_INDEX_HEADINGS = {"", "unnamed0", "id", "index"}
_SUMMARIES = {"total", "totals", "sum", "mean", "average"}
_MOST_TITLES = 20
_CHOOSE = "name the column of labels with label_column= (--label-column), or pass 'none'"


def read_samples(
    path: Path, label_column: str | int | None
) -> tuple[Array, Array | None, list[str] | None]:
    """The inputs, and any labels and headings of the inputs' columns."""
    table = read_table(path)
    spelled, lines = _split_headings(table, label_column)
    headings = list(map(column_name, spelled))
    values = table.numbers([line.cells for line in lines])
    columns = list(range(values.shape[1]))
    if headings and headings[0] in _INDEX_HEADINGS and _is_row_counter(values[:, 0]):
        columns.remove(0)
    text = [column for column in columns if np.isnan(values[:, column]).all()]
    label = _label_column(table.name, label_column, headings, values, columns, text)
    # A headed column of words cannot be an input. If it was meant as one, the sizes will differ.
    for column in text if headings else ():
        if column != label and any(line.cells[column] for line in lines):
            message = "%s: the column %r holds no numbers and is left out"
            logging.getLogger("reluproof").warning(message, path, spelled[column])
            columns.remove(column)
    features = [column for column in columns if column != label]
    inputs = values[:, features]
    for row, column in np.argwhere(~np.isfinite(inputs))[:1]:
        raise _bad_cell(table, lines[row], features[column], "a finite number")
    labels = None if label is None else _labels(table, lines, label, values[:, label])
    inputs = inputs.astype(np.uint8) if _looks_like_pixels(inputs) else inputs
    return inputs, labels, [spelled[column] for column in features] if spelled else None


def read_label_list(path: Path, label_column: str | int | None) -> Array:
    """The column under a heading of labels, or else a bare column or row."""
    table = read_table(path)
    lines = table.lines
    if len(lines) == 1:
        lines = [Line(lines[0].number, [cell]) for cell in lines[0].cells]
    start, column = _label_heading(table.name, lines, label_column)
    if not (lines := lines[start:]):
        raise InputError(f"{path}: there is a heading but no label under it")
    values = table.numbers([[line.cells[column]] for line in lines]).ravel()
    return _labels(table, lines, column, values)


def _label_heading(name: str, lines: list[Line], choice: str | int | None) -> tuple[int, int]:
    """The first line of labels, and their column."""
    is_list = len(lines[0].cells) == 1
    for index, line in enumerate(lines[:_MOST_TITLES]):
        headings = list(map(column_name, line.cells))
        if (column := _named_column(name, choice, headings)) is None:
            continue
        cells = [other.cells[column] for other in lines]
        # A class can have such a name too, as in a list of y and n, or of letters.
        is_letter = is_list and headings == ["y"] and not is_number(cells[-1])
        if not is_letter and cells.count(line.cells[column]) == 1:
            return index + 1, column
    if not is_list:
        raise InputError(f"{name}: no column is headed 'label'; name one with --label-column")
    return 0, 0


def _split_headings(table: Table, label_column: str | int | None) -> tuple[list[str], list[Line]]:
    """The column names, if any, and the samples. Titles above either are dropped."""
    wanted = _LABEL_HEADINGS | {"y"}
    wanted |= {column_name(label_column)} if isinstance(label_column, str) else set()
    headings: list[str] = []
    start = 0
    for index, (_, cells) in enumerate(table.lines):
        filled = [cell for cell in cells if cell]
        numeric = [cell for cell in filled if is_number(cell)]
        is_full = 2 * len(filled) > len(cells)
        if numeric and not (is_full and _is_numbered_heading(cells, numeric, wanted)):
            is_caption = len(numeric) == 1 and not cells[-1] and not is_number(filled[0])
            if is_full and (headings or not is_caption):
                break
            continue  # a title with a number in it only if a heading follows
        start = index + 1
        # Of several heading lines (groups, names, units), the one that names the labels counts.
        if is_full and not wanted.intersection(map(column_name, headings)):
            headings = cells
    lines = table.lines[start:]
    if not lines:
        raise InputError(f"{table.name}: no line holds a sample's numbers")
    if column_name(lines[-1].cells[0]) in _SUMMARIES:
        raise InputError(f"{table.name}, line {lines[-1].number}: remove this row of totals")
    surplus = [line for line in lines if is_number(line.cells[-1])] if "" in headings[-1:] else []
    for line in surplus[:1]:
        raise InputError(
            f"{table.name}, line {line.number}: there are more cells than headings; "
            "if numbers have decimal commas, separate the cells with semicolons"
        )
    return headings, lines


def _is_numbered_heading(cells: list[str], numeric: list[str], wanted: set[str]) -> bool:
    """Whether the columns are named 0, 1, 2, ..., as pandas names those of a bare array."""
    if any(column_name(cell) in wanted for cell in cells if not is_number(cell)):
        return all(map(str.isdecimal, numeric))
    counted = numeric == [str(number) for number in range(len(numeric))]
    return counted and len(numeric) == sum(map(bool, cells)) >= 4


def _is_row_counter(values: Array) -> bool:
    """Whether a column identifies the rows: whole numbers, each used once."""
    return is_whole(values) and len(np.unique(values)) == len(values)


def _named_column(name: str, choice: str | int | None, headings: list[str]) -> int | None:
    wanted = [_LABEL_HEADINGS, {"y"}] if choice is None else [{column_name(str(choice))}]
    for names in wanted:
        found = [column for column, heading in enumerate(headings) if heading in names]
        if len(found) > 1:
            raise InputError(f"{name}: several columns are headed as labels; {_CHOOSE}")
        if found and not (names == {"y"} and choice is None and "x" in headings):
            return found[0]
    return None


def _label_column(
    name: str,
    choice: str | int | None,
    headings: list[str],
    values: Array,
    columns: list[int],
    text: list[int],
) -> int | None:
    if not isinstance(choice, int) and (named := _named_column(name, choice, headings)) is not None:
        return named
    if choice is not None:
        width = values.shape[1]
        positions = {str(column): column % width for column in range(-width, width)}
        places = {**positions, "first": 0, "last": width - 1, "none": None}
        if str(choice).lower() not in places:
            known = f"; the first are {', '.join(headings[:8])}" if headings else ""
            raise InputError(f"{name}: none of the {width} columns is {choice!r}{known}")
        return places[str(choice).lower()]
    if len(columns) < 2:
        return None
    ends = [columns[0], columns[-1]]
    found = text or [column for column in ends if is_whole(values[:, column])]
    if len(found) == 2 and not text and _looks_like_pixels(values[:, columns]):
        # ERAN puts the label first. A corner pixel shows itself by being constant or bright.
        first, last = (np.ptp(values[:, end]) > 0 and values[:, end].max() < 128 for end in ends)
        return ends[1] if last and not first else ends[0]
    if len(found) > 1:
        pair = " and ".join(repr(headings[column] if headings else column) for column in found[:2])
        raise InputError(f"{name}: the columns {pair} could both be the labels; {_CHOOSE}")
    return found[0] if found else None


def _labels(table: Table, lines: list[Line], column: int, values: Array) -> Array:
    for line in lines:
        if not line.cells[column]:
            raise _bad_cell(table, line, column, "a label")
    return np.array([line.cells[column] for line in lines]) if np.isnan(values).any() else values


def _looks_like_pixels(values: Array) -> bool:
    """Many whole numbers that use the upper half of a byte's range, and nothing beyond it."""
    if values.shape[1] < 12 or not is_whole(values):
        return False
    return bool(values.min() >= 0 and 128 <= values.max() <= 255)


def _bad_cell(table: Table, line: Line, column: int, expected: str) -> InputError:
    found = repr(line.cells[column][:40]) if line.cells[column] else "nothing"
    return InputError(
        f"{table.name}, line {line.number}, column {column + 1}: found {found} where {expected} "
        "should be; correct or remove the line"
    )
