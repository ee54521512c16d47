"""The native file format: a versioned JSON description, with its arrays in a .npz file."""

import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.frontends import layers
from reluproof.frontends.companions import companion
from reluproof.frontends.limits import read_arrays
from reluproof.frontends.native import Sequential
from reluproof.frontends.native_lowered import describe_lowered, rebuild_lowered
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network

FORMAT = "reluproof-network"
VERSION = 1

_TYPES: dict[str, type[layers.Layer]] = {
    kind.__name__: kind
    for kind in (
        layers.Conv2d,
        layers.Flatten,
        layers.Linear,
        layers.MaskedReLU,
        layers.MaxPool,
        layers.Normalize,
        layers.Pool,
        layers.ReLU,
        layers.SkipBlock,
        layers.Zero,
    )
}
# Under these keys, a string names an array of the weights file.
_ARRAY_KEYS = {
    *("weight", "bias", "mask", "mean", "std"),
    *("index", "starts", "absolute_error", "input_range", "user_order"),
}


def write_native(network: Network, path: Path) -> None:
    """Built-in layers are written as they were given, and any other network in its lowered form."""
    weights = path.with_suffix(".weights.npz")
    description: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "weights": weights.name,
        "name": network.name,
        "input_shape": network.input_shape,
        "channel_axis": network.metadata.channel_axis,
        "classes": network.classes,
        "threshold": network.metadata.threshold,
    }
    if isinstance(network, Sequential) and all(map(_is_built_in, network.definition)):
        description["layers"] = [_describe(layer) for layer in network.definition]
    else:
        description["lowered"] = describe_lowered(network)
    arrays: dict[str, Any] = {}

    def stored(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            raise InputError(f"{path}: {value!r} cannot be saved; name classes by text or numbers")
        arrays[name := f"array{len(arrays)}"] = value
        return name

    text = json.dumps(description, indent=1, default=stored)
    try:
        np.savez(weights, **arrays)
        path.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot write the network ({error.strerror})") from None


def read_native(description: Any, folder: Path, name: str) -> Network:
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise InputError(f'not a native network, which is an object with "format": "{FORMAT}"')
    fields = {key: value for key, value in description.items() if key != "format"}
    if (version := fields.pop("version", None)) != VERSION:
        raise InputError(f"its version is {version!r}, but this release reads version {VERSION}")
    fields["name"] = fields.get("name") or name
    try:
        weights = fields.pop("weights", None)
        fields = _with_arrays(fields, read_arrays(companion(folder, weights)) if weights else {})
        if not isinstance(fields["name"], str):
            raise InputError("its name must be text")
        if "lowered" in fields:
            return rebuild_lowered(**fields)
        return _construct(Sequential, fields, "the network")
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(
            f"its description is malformed ({type(error).__name__}: {error})"
        ) from None


def _is_built_in(layer: layers.Layer) -> bool:
    inner = layer.layers if isinstance(layer, layers.SkipBlock) else []
    return type(layer) in _TYPES.values() and all(map(_is_built_in, inner))


def _describe(layer: layers.Layer) -> dict[str, Any]:
    accepted = inspect.signature(type(layer)).parameters
    fields = {key: value for key, value in vars(layer).items() if key in accepted}
    if "layers" in fields:
        fields["layers"] = [_describe(branch) for branch in fields["layers"]]
    return {"type": type(layer).__name__} | {k: v for k, v in fields.items() if v is not None}


def _with_arrays(value: Any, arrays: dict[str, Array], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_arrays(part, arrays, name) for name, part in value.items()}
    if isinstance(value, list):
        return [_with_arrays(part, arrays) for part in value]
    if isinstance(value, str) and key in _ARRAY_KEYS:
        if value not in arrays:
            raise InputError(f"its weights file has no array {value!r}")
        return arrays[value]
    return value


def _layer(description: Any) -> layers.Layer:
    kind = description.get("type") if isinstance(description, dict) else None
    if not isinstance(kind, str) or kind not in _TYPES:
        raise InputError(f"a layer's type is {kind!r}; choose one of {', '.join(_TYPES)}")
    fields = {key: value for key, value in description.items() if key != "type"}
    return _construct(_TYPES[kind], fields, f"a {kind} layer")


def _construct(kind: Any, fields: dict[str, Any], what: str) -> Any:
    try:
        inspect.signature(kind).bind(**fields)
    except TypeError as error:
        raise InputError(f"the keys of {what} are wrong: {error}") from None
    if "layers" in fields:
        fields = fields | {"layers": [_layer(part) for part in fields["layers"]]}
    return kind(**fields)
