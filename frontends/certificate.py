"""The certificate file: a .npz archive with a versioned JSON header and a pool per number type."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import IO, Any, get_args, get_origin, get_type_hints

import numpy as np

from reluproof.frontends.limits import (
    MAX_QUERY_BYTES,
    FilePath,
    check_bytes,
    parse_json,
    read_arrays,
)
from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Certificate, Proof
from reluproof.ir.errors import InputError
from reluproof.ir.query import Case, Constraints, Query, Region

FORMAT = "reluproof-certificate"
VERSION = 1
_POOLS = ("float64", "float32", "int64", "bool")


@dataclass(frozen=True)
class Box:
    """One region of the claim, with its cases and their proof."""

    lower: Array
    upper: Array
    cases: tuple[Constraints, ...]
    proof: Proof


def write_certificate(certificate: Certificate, file: IO[bytes], note: dict[str, Any]) -> None:
    """`note` says in words what was asked. Nothing checks it."""
    pools: dict[str, list[Array]] = {name: [np.zeros(0, name)] for name in _POOLS}
    used = dict.fromkeys(_POOLS, 0)

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = value.dtype.name if value.dtype.name in pools else "int64"
            pools[name].append(value.astype(name, casting="safe", copy=False).ravel())
            used[name] += value.size
            return [name, used[name] - value.size, value.shape]
        parts = {part.name: getattr(value, part.name) for part in fields(value)}
        return {"type": type(value).__name__} | parts

    groups = zip(certificate.query.by_region().items(), certificate.proofs, strict=True)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "network": certificate.network,
        "arithmetic": certificate.arithmetic,
        "note": note,
        "boxes": [Box(box.lower, box.upper, (*cases,), proof) for (box, cases), proof in groups],
    }
    text = np.frombuffer(json.dumps(header, default=encoded).encode(), np.uint8)
    arrays: dict[str, Any] = {name: np.concatenate(pools[name]) for name in _POOLS if used[name]}
    np.savez(file, header=text, **arrays)


def read_certificate(path: FilePath) -> tuple[Certificate, Any]:
    """The certificate and its note. Only the types are checked here."""
    arrays = read_arrays(path)
    text = arrays["header"].tobytes() if "header" in arrays else b"null"
    check_bytes(len(text), f"{path}: the header", MAX_QUERY_BYTES)
    header = parse_json(text.decode(errors="replace"), path)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"{path}: this is not a reluproof certificate")
    if (version := header.get("version")) != VERSION:
        raise InputError(f"{path}: its version is {version!r}; this release reads {VERSION}")
    try:
        decoder = _Decoder(arrays, path)
        boxes = decoder.value(header["boxes"], tuple[Box, ...])
        network, arithmetic = (decoder.value(header[key], str) for key in ("network", "arithmetic"))
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path}: the certificate is malformed ({error!r})") from None
    regions = [(Region(box.lower, box.upper), box) for box in boxes if box.cases]
    query = Query(tuple(Case(region, rows) for region, box in regions for rows in box.cases))
    proofs = tuple(box.proof for _, box in regions)
    return Certificate(network, arithmetic, query, proofs), header.get("note")


_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


@dataclass
class _Decoder:
    pools: dict[str, Array]
    path: FilePath
    unpacked: int = 0

    def value(self, data: Any, kind: Any) -> Any:
        """Build only what the annotation `kind` allows."""
        options = get_args(kind) if get_origin(kind) is UnionType or _is_optional(kind) else [kind]
        for option in options:
            if get_origin(option) is tuple and isinstance(data, list):
                return tuple(self.value(part, get_args(option)[0]) for part in data)
            if option == Array and isinstance(data, list):
                return self._array(*data)
            if is_dataclass(option) and isinstance(data, dict) and data["type"] == option.__name__:  # type: ignore[union-attr]
                parts = _hints(option).items()
                return option(**{name: self.value(data[name], hint) for name, hint in parts})  # type: ignore[operator]
            if type(data) is option or (option is float and type(data) is int):
                return data
        raise TypeError(f"a {type(data).__name__} is out of place")

    def _array(self, name: str, start: int, shape: list[int]) -> Array:
        pool = self.pools.get(name, np.zeros(0, _POOLS[_POOLS.index(name)]))
        if pool.dtype.name != name or start < 0 or not 0 < len(shape) < 3 or min(shape) < 0:
            raise ValueError("an array is misdescribed")
        self.unpacked += math.prod(int(size) or 1 for size in shape) * pool.itemsize
        check_bytes(self.unpacked, f"{self.path}: the unpacked certificate")
        return pool[start : start + math.prod(shape)].reshape(shape)


def _is_optional(kind: Any) -> bool:
    return type(None) in get_args(kind)
