"""A VNN-LIB file as it is written, before it meets a network."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from reluproof.frontends.limits import MAX_QUERY_BYTES, FilePath, read_text
from reluproof.frontends.vnnlib.assertions import read_formula
from reluproof.frontends.vnnlib.declarations import Declarations
from reluproof.frontends.vnnlib.formula import All, Formula, conjoined, join
from reluproof.frontends.vnnlib.syntax import NUMBER, WORD, Expression, Source, show
from reluproof.ir.errors import InputError, UnsupportedError

# SMT-LIB commands that some tools add. They do not change the question.
_IGNORED = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")
_BOUND = re.compile(rf"\s*+\(assert\s*+\(([<>])=\s++({WORD})\s++({NUMBER})\s*+\)\s*+\)")
_INPUT = re.compile(r"\s*+\(declare-const (X_(0|[1-9][0-9]{0,8})) Real\)")


@dataclass(frozen=True, eq=False)
class Property:
    """The unwanted case: the inputs are within `lower` and `upper`, and `formula` holds."""

    name: str
    declarations: Declarations
    lower: dict[int, float]
    upper: dict[int, float]
    formula: Formula


def read_property(path: FilePath) -> Property:
    if re.search(r"\.(onnx|nnet)(\.gz)?$", str(path), re.IGNORECASE):
        raise InputError(f"{path}: this is a model, where a VNN-LIB query should be")
    return parse(read_text(path, MAX_QUERY_BYTES), str(path))


def parse(text: str, name: str) -> Property:
    reader = _Reader(Source(text, name))
    try:
        formula = join(All, conjoined(reader.assertions()))
    except InputError as error:
        raise type(error)(f"{name}, line {reader.source.line(reader.start)}: {error}") from None
    declarations = reader.declarations
    if not (declarations.scalars or declarations.inputs):
        raise InputError(f"{name}: the file declares no variables; is it a VNN-LIB query?")
    return Property(name, declarations, reader.lower, reader.upper, formula)


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.start = 0  # of the statement being read
        self.declarations = Declarations()
        self.lower: dict[int, float] = {}
        self.upper: dict[int, float] = {}

    def assertions(self) -> Iterator[Formula]:
        """Those that are not plain bounds. Everything else is recorded on the way."""
        position = 0
        while (start := self.source.next_start(self._read_plain(position))) is not None:
            self.start = start
            statement, position = self.source.statement(start)
            match statement:
                case ["assert", body]:
                    yield read_formula(body, self.declarations.lookup)
                case _:
                    self._declare(statement)

    def _declare(self, statement: Expression) -> None:
        match statement:
            case ["declare-const", str(name), str(sort)]:
                self.declarations.declare_scalar(name, sort)
            case ["declare-fun", str(name), [], str(sort)]:
                self.declarations.declare_scalar(name, sort)
            case ["declare-network", str(name), *members]:
                self.declarations.declare_network(name, members)
            case ["vnnlib-version", str(version)]:
                if not version.startswith(("<1.", "<2.")):
                    raise UnsupportedError(f"VNN-LIB {show(version)} is not 1.x or 2.x")
            case [str(command), *_] if command in _IGNORED:
                pass
            case _:
                raise InputError(f"{show(statement)} is not a VNN-LIB declaration or assertion")

    def _read_plain(self, position: int) -> int:
        """Skip the algebra for inputs' declarations and bounds, which are nearly all of a query.

        Returns the position of the first statement that is anything else, or is faulty.
        """
        text, scalars = self.source.text, self.declarations.scalars
        while self.declarations.network_name is None and (found := _INPUT.match(text, position)):
            scalars[found[1]], position = int(found[2]), found.end()
        with suppress(InputError):
            while found := _BOUND.match(text, position):
                side, word, number = found.groups()
                variable, value = self.declarations.lookup(word), float(number)
                if variable < 0 or math.isinf(value):
                    break
                if side == "<":
                    if value < self.upper.get(variable, math.inf):
                        self.upper[variable] = value
                elif value > self.lower.get(variable, -math.inf):
                    self.lower[variable] = value
                position = found.end()
        return position
