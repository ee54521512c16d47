"""Backends by name: built in, registered by a call, or installed through an entry point."""

from importlib import import_module
from typing import Any

from reluproof.backends.contract import Backend
from reluproof.ir.errors import InputError

ENTRY_POINT_GROUP = "reluproof.backends"

_BUILT_IN = {"highs": "HighsBackend", "cbc": "CbcBackend"}  # each in the module of its name
_backends: dict[str, Backend] = {}


def register_backend(name: str, backend: Backend | type[Backend]) -> None:
    """Make `backend=name` mean this backend, or an instance of this class."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"a backend's name must be text that is not empty, not {name!r}")
    if _key(name) in _BUILT_IN:
        raise InputError(f"the backend {name!r} is built in; register yours under another name")
    _backends[_key(name)] = _instance(backend)


def get_backend(backend: str | Backend) -> Backend:
    if not isinstance(backend, str):
        return _instance(backend)
    name = _key(backend)
    if name not in _backends:
        _backends[name] = _instance(_load(name))
    return _backends[name]


def backend_names() -> list[str]:
    return sorted({*_BUILT_IN, *_backends, *_entry_points()})


def _key(name: str) -> str:
    return name.strip().lower()


def _entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {_key(entry.name): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _load(name: str) -> Any:
    if name in _BUILT_IN:
        return getattr(import_module(f"reluproof.backends.{name}"), _BUILT_IN[name])
    entry = _entry_points().get(name)
    if entry is None:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(backend_names())}")
    try:
        return entry.load()
    except Exception as error:
        raise InputError(
            f"the backend {name!r} ({entry.value}) does not load: {error!r}; reinstall its package"
        ) from error


def _instance(candidate: Any) -> Backend:
    backend = candidate() if isinstance(candidate, type) else candidate
    missing = [part for part in ("name", "capabilities", "solve") if not hasattr(backend, part)]
    if missing:
        raise InputError(
            f"a {type(backend).__name__} is not a backend: it has no {' or '.join(missing)}; "
            "see reluproof.backends.contract.Backend"
        )
    return backend
