"""The bundled digit classifier and its test digits. README.md here gives their source."""

from pathlib import Path


def demo_files() -> tuple[Path, Path]:
    """The paths of a small ONNX digit classifier and of 48 labelled digits that it never saw."""
    folder = Path(__file__).parent
    return folder / "digits.onnx", folder / "digits.npz"
