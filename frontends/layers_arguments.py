"""Checks the arguments of native layers, which come from Python or from a JSON file."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.builder.graph import finite
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError


def whole_numbers(values: Any, name: str, least: int) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, values if np.iterable(values) else [values]))
    except TypeError:
        numbers = ()
    if not numbers or not least <= min(numbers) <= max(numbers) < 2**31:
        raise InputError(f"{name} is {values!r}, but must be whole numbers from {least} up")
    return numbers


def repeated(values: Any, count: int, name: str, least: int) -> tuple[int, ...]:
    numbers = whole_numbers(values, name, least)
    if count % len(numbers):
        raise InputError(f"{name} is {values!r}, but {len(numbers)} numbers do not fit an image")
    return tuple(number for number in numbers for _ in range(count // len(numbers)))


def choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    for allowed in choices:
        if str(value).lower() == str(allowed).lower():
            return allowed
    raise InputError(f"{name} is {value!r}; choose one of {', '.join(filter(None, choices))}")


def real_array(values: ArrayLike, what: str, rank: int | None = None) -> Array:
    """A float64 copy, so that later changes to the user's array do not reach the network."""
    try:
        numbers = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{what} must be an array of real numbers") from None
    if not numbers.size or rank not in (None, numbers.ndim):
        raise InputError(
            f"{what} has shape {numbers.shape}; it needs {rank or 'some'} non-empty axes"
        )
    return finite(numbers)


def bias_vector(values: ArrayLike | None, outputs: int, layer: str) -> Array:
    bias = np.zeros(outputs) if values is None else real_array(values, f"the bias of {layer}")
    if not bias.size == max(bias.shape, default=1) == outputs:
        raise InputError(
            f"{layer} has {outputs} outputs but a bias of shape {bias.shape}; if the weight comes "
            "from another framework, pass its layout"
        )
    return bias.ravel()


def stored_params(
    params: Mapping[str, Any], name: str, size: Sequence[int], matrix_name: str, bias_name: str
) -> tuple[Any, Any]:
    keys = f"{name}/{matrix_name}", f"{name}/{bias_name}"
    for key in keys:
        if key not in params:
            raise InputError(f"the parameters have no entry {key!r}")
    if (shape := np.shape(params[keys[0]])) != tuple(size):
        raise InputError(f"{keys[0]!r} has shape {shape}, but {tuple(size)} is expected")
    return params[keys[0]], params[keys[1]]
