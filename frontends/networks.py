"""Loads a network from any supported source, with what the user declares about it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from reluproof.frontends.declarations import declare
from reluproof.frontends.limits import FilePath, read_bytes, read_json, read_text
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network

_OTHER_FRAMEWORKS = (".pt", ".pth", ".ckpt", ".safetensors", ".h5", ".keras", ".pkl", ".joblib")


def load_network(
    source: Any,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    classes: Sequence[Any] | None = None,
    threshold: float | None = None,
    *,
    input_shapes: Sequence[Sequence[int]] | None = None,
    raw_units: bool = True,
) -> Network:
    """Load `.onnx`, native `.json` or ACAS `.nnet` (each may be gzipped), or an `onnx.ModelProto`.

    `mean` and `std` declare normalisation that is done outside the model, so that inputs and radii
    stay in raw units. `classes` names the outputs. `threshold` makes one output a binary
    classifier.

    `input_shapes` gives the whole shape of each ONNX input, batch axis included: it sizes dynamic
    axes, and keeps a fixed batch whole. `raw_units=False` leaves out the clipping and scaling in
    the header of a `.nnet` file.
    """
    in_memory = hasattr(source, "SerializeToString")
    if not in_memory and not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot load a network from a {type(source).__name__}; pass a path or an "
            "onnx.ModelProto (export other frameworks' models to ONNX first)"
        )
    path = Path("ModelProto" if in_memory else source)
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    kind = plain.suffix.lower()
    try:
        if kind in _OTHER_FRAMEWORKS:
            raise InputError(f"{kind} files are not read; export the network to ONNX first")
        if kind == ".json":
            from reluproof.frontends.native_file import read_native

            network = read_native(read_json(path), path.parent, plain.stem)
        elif kind == ".nnet":
            from reluproof.frontends.nnet import parse_nnet

            network = parse_nnet(read_text(path)).network(raw_units)
        else:
            from reluproof.frontends.onnx_import.model import import_onnx

            data = source.SerializeToString() if in_memory else read_bytes(path)
            network = import_onnx(data, None if in_memory else path.parent, input_shapes)
        return declare(network, network.name or plain.stem, mean, std, classes, threshold)
    except InputError as error:
        if not str(error).startswith(f"{path}: "):
            error.args = (f"{path}: {error}",)
        raise
    except MemoryError:
        raise InputError(f"{path}: the network does not fit in the memory available") from None


def save_network(network: Network, path: FilePath) -> None:
    """Write a network as `NAME.json`, with its arrays beside it in `NAME.weights.npz`."""
    from reluproof.frontends.native_file import write_native

    if Path(path).suffix.lower() != ".json":
        raise InputError(f"{path}: networks are saved as JSON; end the name with .json")
    write_native(network, Path(path))
