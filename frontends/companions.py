"""The files of weights that a model names."""

from pathlib import Path

from reluproof.ir.errors import InputError


def companion(folder: Path, name: str) -> Path:
    """The named file, which no absolute path, `..` or link may take out of the model's folder."""
    try:
        path = (folder / name).resolve()
        inside = path.is_relative_to(folder.resolve())
        present = inside and path.is_file()
    except (OSError, ValueError, RuntimeError):
        raise InputError(f"the name of its weights file, {name!r}, is not a valid path") from None
    if not inside:
        raise InputError(f"its weights file {name!r} lies outside the model's folder; move it in")
    if not present:
        raise InputError(f"its weights file {name!r} is missing; keep it beside the model")
    return path
