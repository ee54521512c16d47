"""VNN-COMP instance lists: a model, a query and a time limit on each line."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reluproof.frontends.limits import FilePath
from reluproof.frontends.tables import Line, column_name, is_number, read_table
from reluproof.ir.errors import InputError

_MODEL = re.compile(r"\.(onnx|nnet|json)(\.gz)?$", re.IGNORECASE).search
_QUERY = re.compile(r"\.(vnnlib|smt2?)(\.gz)?$", re.IGNORECASE).search


@dataclass(frozen=True)
class Instance:
    line: int
    onnx: str  # as the list spells it
    vnnlib: str
    timeout: float  # infinite if the list gives none
    folder: Path
    problem: str | None = None  # why the line cannot be run

    def locate(self, name: str) -> Path:
        path = self.folder / name.replace("\\", "/")
        # Benchmarks ship their files compressed, and list them without the suffix.
        packed = Path(f"{path}.gz")
        return packed if not os.path.exists(path) and os.path.exists(packed) else path


def read_instances(path: FilePath) -> list[Instance]:
    table = read_table(path)
    first = next((i for i, line in enumerate(table.lines) if _names_files(line)), None)
    if first is None:
        raise InputError(f"{path}: no line is like MODEL.onnx,QUERY.vnnlib,SECONDS")
    headings = table.lines[:first]
    lines = [line for line in table.lines[first:] if not line.cells[0].startswith("#")]
    model, query = (_best_column(lines, test) for test in (_MODEL, _QUERY))
    if model is None or query is None or model == query:
        raise InputError(f"{path}: a column of .onnx files and one of .vnnlib files are needed")
    limit = _timeout_column(table.name, headings, lines, {model, query})
    seconds = [math.inf] * len(lines)
    if limit is not None:
        seconds = table.numbers([[line.cells[limit]] for line in lines]).ravel().tolist()

    def instance(line: Line, timeout: float) -> Instance:
        (number, cells), problem = line, None
        if not (cells[model] and cells[query]):
            problem = f"{path}, line {number}: a model and a query are needed"
        elif limit is not None and not timeout >= 0:
            problem = f"{path}, line {number}: {cells[limit]!r} is not a time limit in seconds"
        timeout = math.inf if problem else timeout
        return Instance(number, cells[model], cells[query], timeout, Path(path).parent, problem)

    return list(map(instance, lines, seconds))


def _names_files(line: Line) -> bool:
    """Whether this is an instance, even a faulty one, rather than a title or a heading."""
    files = [cell for cell in line.cells if _MODEL(cell) or _QUERY(cell)]
    return bool(files) and sum(map(bool, line.cells)) > 1 and not line.cells[0].startswith("#")


def _best_column(lines: list[Line], test: Callable[[str], object]) -> int | None:
    columns = range(len(lines[0].cells))
    counts = [sum(bool(test(line.cells[column])) for line in lines) for column in columns]
    return counts.index(max(counts)) if max(counts) else None


def _timeout_column(
    name: str, headings: list[Line], lines: list[Line], taken: set[int]
) -> int | None:
    others = [column for column in range(len(lines[0].cells)) if column not in taken]
    named = [
        column
        for column in others
        if any(re.search("time|sec|limit", column_name(line.cells[column])) for line in headings)
    ]
    numeric = [c for c in others if any(is_number(line.cells[c]) for line in lines)]
    filled = [c for c in others if any(line.cells[c] for line in lines)]
    found = [column for column in named if column in numeric] or numeric or filled[:1]
    if len(found) > 1:
        raise InputError(f"{name}: several columns could be the time limit; head one 'timeout'")
    return found[0] if found else None
