"""The variables of a query: the scalars of VNN-LIB 1.0, or the tensors of 2.0."""

import math
import re

from reluproof.frontends.limits import check_tensor_size
from reluproof.frontends.vnnlib.syntax import Expression, show
from reluproof.ir.errors import InputError, UnsupportedError
from reluproof.ir.metadata import Tensor

ELEMENT_TYPES = ("real", "float16", "float32", "float64")

_SCALAR = re.compile(r"([XY])_(0|[1-9][0-9]{0,8})")
_INDEXED = re.compile(r"([^\s\[]+)\s*(?:\[\s*((?:[0-9]{1,18}\s*,\s*)*+[0-9]{1,18})?\s*\])?")
_UNSUPPORTED = {
    "declare-hidden": "hidden nodes (declare-hidden)",
    "equal-to": "several networks (equal-to)",
    "isomorphic-to": "several networks (isomorphic-to)",
}


class Declarations:
    """Numbers the variables as `Row` does: row-major, through the tensors in order."""

    def __init__(self) -> None:
        self.network_name: str | None = None  # only 2.0 has one
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.scalars: dict[str, int] = {}
        self._tensors: dict[str, tuple[tuple[int, ...], int]] = {}  # shape and first variable
        self._counts = {"declare-input": 0, "declare-output": 0}

    @property
    def input_count(self) -> int:
        return self._counts["declare-input"] or sum(v >= 0 for v in self.scalars.values())

    def declare_scalar(self, name: str, sort: str) -> None:
        if self.network_name is not None:
            raise InputError("declare-const (VNN-LIB 1.0) cannot be mixed with declare-network")
        if not (parts := _SCALAR.fullmatch(name)):
            raise InputError(f"{show(name)} is not named like X_0 (an input) or Y_0 (an output)")
        if sort.lower() != "real":
            raise UnsupportedError(f"{name} has the type {show(sort)}; declare it as Real")
        self.scalars[name] = int(parts[2]) if parts[1] == "X" else ~int(parts[2])

    def declare_network(self, name: str, members: list[Expression]) -> None:
        if self.scalars:
            raise InputError("declare-network (VNN-LIB 2.0) cannot be mixed with declare-const")
        if self.network_name is not None:
            raise UnsupportedError("several networks in one query are not supported")
        self.network_name = name
        for member in members:
            match member:
                case [str(keyword), *_] if keyword in _UNSUPPORTED:
                    raise UnsupportedError(f"{_UNSUPPORTED[keyword]} are not supported")
                case ["declare-input", *_, "initialized"]:
                    raise UnsupportedError("initialized inputs are not supported")
                # The tokenizer joins a shape to the word before it.
                case [str(keyword), str(tensor), str(typed_shape)] if keyword in self._counts:
                    self._declare_tensor(keyword, tensor, typed_shape)
                case _:
                    raise InputError(f"{show(member)} is not like (declare-input X real [1,2])")
        if not (self.inputs and self.outputs):
            raise InputError(f"the network {show(name)} needs an input and an output")

    def _declare_tensor(self, keyword: str, name: str, typed_shape: str) -> None:
        dtype, shape = _split(typed_shape)
        if dtype.lower() not in ELEMENT_TYPES:
            raise UnsupportedError(
                f"{show(name)} has the type {show(dtype)}; use one of {', '.join(ELEMENT_TYPES)}"
            )
        if not re.fullmatch(r"[A-Za-z_][\w-]*", name) or name in self._tensors:
            raise InputError(f"{show(name)} is not a name, or is declared twice")
        check_tensor_size(shape, name)
        first, is_input = self._counts[keyword], keyword == "declare-input"
        self._counts[keyword] += math.prod(shape)
        self._tensors[name] = shape, first if is_input else ~first
        (self.inputs if is_input else self.outputs).append(Tensor(name, shape, dtype.lower()))

    def lookup(self, word: str) -> int:
        if (variable := self.scalars.get(word)) is not None:
            return variable
        name, indexes = _split(word)
        if name not in self._tensors:
            raise InputError(f"{show(word)} is neither a number nor a declared variable")
        shape, first = self._tensors[name]
        if len(indexes) != len(shape) or any(map(int.__ge__, indexes, shape)):
            raise InputError(f"{show(word)} is not an element of {name}, of shape {list(shape)}")
        position = 0
        for index, size in zip(indexes, shape, strict=True):
            position = position * size + index
        return first + position if first >= 0 else first - position


def _split(word: str) -> tuple[str, tuple[int, ...]]:
    if not (parts := _INDEXED.fullmatch(word)) or word.count(",") >= 64:
        raise InputError(f"{show(word)} should have whole numbers in its brackets, as in X[0,1]")
    return parts[1], tuple(map(int, parts[2].split(","))) if parts[2] else ()
