"""Delimited text as spreadsheets save it: the one reader behind datasets and instance lists."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np

from reluproof.frontends.limits import FilePath, check_tensor_size, read_text
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group}'\s]\d{{3}})+|\d+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_WITH_POINT = _number_pattern(".", ",")
_WITH_COMMA = _number_pattern(",", ".")
is_number = re.compile(f"{_WITH_POINT.pattern}|{_WITH_COMMA.pattern}").fullmatch


class Line(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The lines that hold anything, all of one width, without empty columns or outer spaces."""

    name: str
    separator: str
    lines: list[Line]

    def numbers(self, rows: Sequence[Sequence[str]]) -> Array:
        """The value of each cell, or NaN, under the one decimal mark that fits all."""
        columns = list(zip(*rows, strict=True))
        plain = [_plain_column(cells, "," if self.separator == ";" else ".") for cells in columns]
        others = (cells for cells, values in zip(columns, plain, strict=True) if values is None)
        if not any(map(is_number, chain.from_iterable(others))):
            words = np.full(len(rows), np.nan)
            return np.column_stack([words if values is None else values for values in plain])
        numeric = list(filter(is_number, dict.fromkeys(chain.from_iterable(rows))))
        grouping = "," if self._decimal_mark(numeric) == "." else "."
        # All are respelled in one string, since a dataset has millions.
        joined = re.sub(rf"[{grouping}'\s]", "", ";".join(numeric))
        respelled = joined.replace(",", ".").replace("\N{MINUS SIGN}", "-").split(";")
        value_of = dict(zip(numeric, map(float, respelled), strict=True)).get
        return np.array([list(map(value_of, row)) for row in rows], np.float64)

    def _decimal_mark(self, cells: list[str]) -> str:
        commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
        needs_comma = next(filterfalse(_WITH_POINT.fullmatch, commas + points), None)
        if not (commas or needs_comma) and (self.separator != ";" or not points):
            return "."
        needs_point = next(filterfalse(_WITH_COMMA.fullmatch, commas + points), None)
        if needs_comma and needs_point:
            raise InputError(
                f"{self._place(needs_comma)} has a decimal comma ({needs_comma}) but "
                f"{self._line(needs_point)} a decimal point ({needs_point}); use one of them"
            )
        if needs_comma or needs_point:
            return "," if needs_comma else "."
        # Every mark is followed by three digits. Semicolons go with decimal commas, and a file
        # with three decimals in every number is not grouping thousands.
        if self.separator == ";" and not points:
            return ","
        if len(points) == len(cells):
            return "."
        unclear = (commas + points)[0]
        raise InputError(
            f"{self._place(unclear)}: {unclear} may have decimals or a thousands separator; "
            "save the file with commas between cells, decimal points and no grouping"
        )

    def _line(self, cell: str) -> str:
        return f"line {next(line.number for line in self.lines if cell in line.cells)}"

    def _place(self, cell: str) -> str:
        return f"{self.name}, {self._line(cell)}"


def _plain_column(cells: Sequence[str], decimal: str) -> Array | None:
    """The values, if all are ungrouped numbers with this decimal mark: no pattern is needed."""
    joined = ";".join(cells)
    if not joined or joined.encode().translate(None, f"0123456789{decimal}eE+-;".encode()):
        return None
    try:
        return np.loadtxt([joined.replace(decimal, ".")], delimiter=";").reshape(len(cells))
    except ValueError:
        return None


def read_table(path: FilePath) -> Table:
    text = read_text(path)
    hint = re.match(r'"?sep=([^\w\r\n"])"?(?=[\r\n])', text, re.IGNORECASE)
    text = text[hint.end() :] if hint else text
    separator = hint[1] if hint else _find_separator(text)
    _check_size(text, separator, path)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        lines = [Line(reader.line_num, list(map(str.strip, cells))) for cells in reader]
    except (csv.Error, ValueError) as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check the quotes") from None
    lines = [line for line in lines if any(line.cells)]
    if not lines:
        raise InputError(f"{path}: the file is empty")
    return Table(str(path), separator, _aligned(lines, str(path)))


def _check_size(text: str, separator: str, path: FilePath) -> None:
    """Short lines are filled up to the longest, so a small file can make a huge table."""
    lines = text.splitlines()
    width = 1 + max((line.count(separator) for line in lines), default=0)
    check_tensor_size((len(lines), width), f"{path}: the table")


def _find_separator(text: str) -> str:
    """From the last line with content, which is data rather than a title."""
    body = text.rstrip(' \t\r\n;,"')
    last = body[max(body.rfind("\n"), body.rfind("\r")) + 1 :].strip()
    unquoted = "".join(last.split('"')[::2])
    for separator in "\t;,":
        if separator in unquoted:
            return separator
    words = last.split()
    if len(words) > 1 and all(map(is_number, words)):
        return " "
    return next((separator for separator in "\t;" if separator in text), ",")


def _aligned(lines: list[Line], name: str) -> list[Line]:
    width = max(len(line.cells) for line in lines)
    check_tensor_size((len(lines), width), f"{name}: the table")
    for line in lines:
        line.cells.extend([""] * (width - len(line.cells)))
    used = [column for column in range(width) if any(line.cells[column] for line in lines)]
    if len(used) == width:
        return lines
    return [Line(number, [cells[column] for column in used]) for number, cells in lines]


def column_name(cell: str) -> str:
    """A heading without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", cell.casefold())
