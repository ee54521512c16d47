"""Programs as free-format MPS and as CPLEX LP text, with every digit of every number."""

import math
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from reluproof.ir.errors import InputError
from reluproof.ir.program import Program

_INFINITY = "1e30"  # what every reader takes as infinite
_TERMS_PER_LINE = 5  # LP readers limit the length of a line
# Names that a reader could take for a number or a keyword.
_RESERVED = re.compile(
    r"\d.*|e[\de].*|e|inf.*|nan.*|(min|max)(imi[sz]e|imum)?|st|subject|such|free|end|sos|name|rhs"
    r"|(bound|general|integer|semi|row|column|range)s?|gen|int|bin|binary|binaries|endata|objsense|",
    re.IGNORECASE,
)


def write_program(program: Program, path: str | os.PathLike[str]) -> None:
    """Write the format that the suffix names. If that fails, an existing file stays as it was."""
    path = Path(path)
    writer = {".mps": mps_text, ".lp": lp_text}.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"{path}: the format is unknown; end the name with .mps or .lp")
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        file = partial.open("w", encoding="ascii")
        try:
            with file:
                file.writelines(writer(program))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror}); choose another") from error


def column_names(program: Program) -> list[str]:
    """The program's own names where both formats allow them, and distinct ones in any case."""
    if program.names is None:
        return [f"x{index}" for index in range(len(program.cost))]
    names = [re.sub(r"\W", "_", name, flags=re.ASCII)[:60] for name in program.names]
    names = [f"x_{name}" if _RESERVED.fullmatch(name) else name for name in names]
    if len(set(names)) < len(names):
        return [f"x{index}_{name}" for index, name in enumerate(names)]
    return names


def _number(value: float) -> str:
    return repr(float(value)).replace("inf", _INFINITY)


def _sides(program: Program) -> list[tuple[float, float]]:
    return list(zip(program.row_lower.tolist(), program.row_upper.tolist(), strict=True))


def _curvatures(program: Program, names: list[str]) -> list[tuple[str, str]]:
    """Both formats state the quadratic cost doubled."""
    if program.quadratic is None:
        return []
    return [(name, _number(2 * q)) for name, q in zip(names, program.quadratic, strict=True) if q]


def mps_text(program: Program) -> Iterator[str]:
    """The file in short pieces, so that a caller can watch the time between them."""
    names, sides = column_names(program), _sides(program)
    # A range is a rounded difference; stating the smaller side keeps its error to the last digit.
    kinds = ["E" if low == high else "G" if abs(low) < abs(high) else "L" for low, high in sides]
    yield "NAME reluproof FREE\nROWS\n N cost\n"
    yield from (f" {kind} r{row}\n" for row, kind in enumerate(kinds))

    yield "COLUMNS\n"
    matrix, marked = program.matrix.tocsc().astype(float), False
    matrix.sum_duplicates()
    for column, (start, stop) in enumerate(pairwise(matrix.indptr.tolist())):
        if program.integer[column] != marked:
            marked = not marked
            yield f" marker 'MARKER' '{'INTORG' if marked else 'INTEND'}'\n"
        name, rows, values = names[column], matrix.indices[start:stop], matrix.data[start:stop]
        yield f" {name} cost {_number(program.cost[column])}\n"
        entries = zip(rows.tolist(), values.tolist(), strict=True)
        yield "".join([f" {name} r{row} {value!r}\n" for row, value in entries])
    if marked:
        yield " marker 'MARKER' 'INTEND'\n"

    yield "RHS\n"
    if program.offset:
        yield f" side cost {_number(-program.offset)}\n"
    for row, (low, high) in enumerate(sides):
        yield f" side r{row} {_number(low if kinds[row] == 'G' else high)}\n"
    yield "RANGES\n"
    for row, (low, high) in enumerate(sides):
        if low != high and math.isfinite(high - low):
            yield f" range r{row} {_number(high - low)}\n"
    yield "BOUNDS\n"
    for name, low, high in zip(names, program.lower.tolist(), program.upper.tolist(), strict=True):
        yield f" LO bound {name} {_number(low)}\n UP bound {name} {_number(high)}\n"
    if curvatures := _curvatures(program, names):
        yield "QUADOBJ\n"
        yield from (f" {name} {name} {value}\n" for name, value in curvatures)
    yield "ENDATA\n"


def lp_text(program: Program) -> Iterator[str]:
    """A row with two different sides becomes two rows: readers disagree on ranges."""
    names, matrix = column_names(program), program.matrix.astype(float)
    matrix.sum_duplicates()
    # Naming every column here fixes their order.
    yield "Minimize\n cost:" + _sum(program.cost.tolist(), names)
    if curvatures := _curvatures(program, names):
        yield "\n + [" + "\n +".join(f" {value} {name}^2" for name, value in curvatures) + " ] / 2"
    if program.offset:
        yield f" {float(program.offset):+}"

    yield "\nSubject To\n"
    spans = pairwise(matrix.indptr.tolist())
    for row, ((low, high), (start, stop)) in enumerate(zip(_sides(program), spans, strict=True)):
        columns = [names[column] for column in matrix.indices[start:stop].tolist()]
        total = _sum(matrix.data[start:stop].tolist(), columns) or f" 0 {names[0]}"
        if low == high:
            yield f" r{row}:{total} = {_number(low)}\n"
            continue
        if low != -math.inf:
            yield f" r{row}{'' if high == math.inf else '_lower'}:{total} >= {_number(low)}\n"
        if high != math.inf:
            yield f" r{row}:{total} <= {_number(high)}\n"

    yield "Bounds\n"
    for name, low, high in zip(names, program.lower.tolist(), program.upper.tolist(), strict=True):
        yield f" {_number(low)} <= {name} <= {_number(high)}\n"
    if program.integer.any():
        yield "General\n"
        yield from (
            f" {name}\n" for name, whole in zip(names, program.integer, strict=True) if whole
        )
    yield "End\n"


def _sum(values: list[float], names: list[str]) -> str:
    terms = [f" {value:+} {name}" for value, name in zip(values, names, strict=True)]
    starts = range(0, len(terms), _TERMS_PER_LINE)
    return "\n".join("".join(terms[start : start + _TERMS_PER_LINE]) for start in starts)
