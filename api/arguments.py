"""Checks and converts the plain arguments that a user passes."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.backends.registry import get_backend
from reluproof.cores import job_count
from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.search.options import Options


def require_network(value: object) -> None:
    if not isinstance(value, Network):
        raise InputError(f"a {type(value).__name__} is not a network; get one from rp.load_network")


def as_options(*, jobs: int | None = 1, passes: Any = (), **others: Any) -> Options:
    """The arguments that steer a search. One that is None keeps its default."""
    known = [field.name for field in fields(Options)]
    if unknown := [name for name in others if name not in known]:
        raise InputError(
            f"there is no argument {unknown[0]!r}; the search's settings are {', '.join(known)}"
        )
    given = {name: value for name, value in others.items() if value is not None}
    for name in ("solver_options", "tightening_options"):
        if not isinstance(solver_options := given.get(name, {}), Mapping):
            raise InputError(f"{name} must be a dictionary, such as {{'time_limit': 5}}")
        if solver_options:  # checked now, since most searches never reach the solver
            from reluproof.backends.guarded import check_options

            check_options(get_backend(given.get("backend", Options.backend)), solver_options)
    passes = passes or ()
    if not (isinstance(passes, Sequence) and all(map(callable, passes))):
        raise InputError("passes must be a list of passes, such as [LinearBounds(), my_pass]")
    return Options(jobs=job_count(jobs), passes=tuple(passes), **given)


def as_numbers(values: ArrayLike, name: str) -> Array:
    """A float64 copy, which is exact for every smaller float type. Infinities may stay."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cSU":
            raise TypeError
        array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a real number or an array of them") from None
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN; pass a number")
    return array


def as_number(value: Any, name: str, minimum: float = -math.inf) -> float:
    array = as_numbers(value, name)
    if array.ndim or not np.isfinite(array):
        raise InputError(f"{name} must be one finite number")
    if array < minimum:
        raise InputError(f"{name} is {array:g}; it must be at least {minimum:g}")
    return float(array)


def as_interval(lower: ArrayLike, upper: ArrayLike, name: str) -> tuple[Array, Array]:
    low, high = as_numbers(lower, f"{name}'s lower end"), as_numbers(upper, f"{name}'s upper end")
    try:
        empty = (low > high) | np.isposinf(low) | np.isneginf(high)
    except ValueError:
        raise InputError(f"{name}'s ends differ in shape: {low.shape} and {high.shape}") from None
    if empty.any():
        where = f" at position {empty.argmax()}" if empty.ndim else ""
        raise InputError(f"{name} is empty{where}: its lower end must not be above its upper end")
    return low, high


def per_input(values: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
    """One value for each input of a network with this input shape, flat."""
    array, size = np.asarray(values), math.prod(shape)
    if array.size == size and array.squeeze().shape in ((size,), tuple(n for n in shape if n != 1)):
        return array.reshape(size)
    try:
        return np.broadcast_to(array, shape).flatten()
    except ValueError:
        raise InputError(
            f"{name} has shape {array.shape}, but the network takes {shape}; "
            "pass one number, or an array of that shape"
        ) from None


def as_seconds(value: float | None, name: str) -> float:
    """None is no limit."""
    return math.inf if value is None or value == math.inf else as_number(value, name, minimum=0)


def deadline_after(time_limit: float | None) -> Deadline:
    return Deadline.after(as_seconds(time_limit, "time_limit"))


def writable_path(file: str | os.PathLike[str]) -> Path:
    """Checked before any long work, whose result would otherwise be lost."""
    path = Path(file)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    return path


def refuse_to_overwrite(output: str | os.PathLike[str] | None, inputs: Iterable[Any]) -> None:
    if output is None or not os.path.isfile(output):
        return
    paths = (source for source in inputs if isinstance(source, str | os.PathLike))
    if any(os.path.exists(path) and os.path.samefile(path, output) for path in paths):
        raise InputError(f"{output} is one of the inputs; name another file to write to")
