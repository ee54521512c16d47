"""A VNN-LIB file as it is written, before it meets a network."""

from dataclasses import dataclass

from reluproof.frontends.limits import MAX_QUERY_BYTES, FilePath, read_text
from reluproof.frontends.vnnlib.assertions import is_number, read_formula, read_number
from reluproof.frontends.vnnlib.declarations import Declarations
from reluproof.frontends.vnnlib.formula import All, Formula, join
from reluproof.frontends.vnnlib.syntax import Expression, Source, show
from reluproof.ir.errors import InputError, UnsupportedError

# SMT-LIB commands that some tools add. They do not change the question.
_IGNORED = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")


@dataclass(frozen=True, eq=False)
class Property:
    """The unwanted case: the inputs are within `lower` and `upper`, and `formula` holds."""

    name: str
    declarations: Declarations
    lower: dict[int, float]
    upper: dict[int, float]
    formula: Formula


def read_property(path: FilePath) -> Property:
    return parse(read_text(path, MAX_QUERY_BYTES), str(path))


def parse(text: str, name: str) -> Property:
    source, reader = Source(text, name), _Reader()
    for offset, statement in source.statements():
        try:
            reader.read(statement)
        except InputError as error:
            raise type(error)(f"{source.place(offset)}: {error}") from None
    declarations = reader.declarations
    if not (declarations.scalars or declarations.inputs):
        raise InputError(f"{name}: the file declares no variables; is it a VNN-LIB query?")
    return Property(name, declarations, reader.lower, reader.upper, join(All, reader.assertions))


class _Reader:
    def __init__(self) -> None:
        self.declarations = Declarations()
        self.lower: dict[int, float] = {}
        self.upper: dict[int, float] = {}
        self.assertions: list[Formula] = []

    def read(self, statement: Expression) -> None:
        match statement:
            case ["assert", body]:
                if not self._read_bound(body):
                    self.assertions.append(read_formula(body, self.declarations.lookup))
            case ["declare-const", str(name), str(sort)] | [
                "declare-fun",
                str(name),
                [],
                str(sort),
            ]:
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

    def _read_bound(self, body: Expression) -> bool:
        """Take a plain bound on one input, of which a query has thousands, without any algebra."""
        match body:
            case ["<=" | ">=" as relation, str(word), str(number)] if is_number(number):
                if is_number(word) or (variable := self.declarations.lookup(word)) < 0:
                    return False
                bounds, tighter = (self.upper, min) if relation == "<=" else (self.lower, max)
                value = read_number(number)
                bounds[variable] = tighter(bounds[variable], value) if variable in bounds else value
                return True
        return False
