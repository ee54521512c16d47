"""Loads a network from any supported source, with what the user declares about it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from reluproof.frontends.declarations import declare
from reluproof.frontends.limits import read_bytes
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network


def load_network(
    source: Any,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    classes: Sequence[Any] | None = None,
    threshold: float | None = None,
    *,
    input_shapes: Sequence[Sequence[int]] | None = None,
) -> Network:
    """Load `.onnx`, native `.json` or ACAS `.nnet` (each may be gzipped), or an `onnx.ModelProto`.

    `mean` and `std` declare normalisation that is done outside the model, so that inputs and radii
    stay in raw units. `classes` names the outputs. `threshold` makes one output a binary
    classifier. `input_shapes` gives the whole shape of each ONNX input, batch axis included: it
    sizes dynamic axes, and keeps a fixed batch whole.
    """
    from reluproof.frontends.onnx_import.model import import_onnx

    in_memory = hasattr(source, "SerializeToString")
    if not in_memory and not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot load a network from a {type(source).__name__}; pass a path or an "
            "onnx.ModelProto (export other frameworks' models to ONNX first)"
        )
    path = Path("ModelProto" if in_memory else source)
    data = source.SerializeToString() if in_memory else read_bytes(path)
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    try:
        network = import_onnx(data, None if in_memory else path.parent, input_shapes)
        return declare(network, network.name or plain.stem, mean, std, classes, threshold)
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
