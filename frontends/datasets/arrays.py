"""Files of arrays: NumPy, MATLAB and MNIST's IDX."""

import io
import math
import re
import struct
from pathlib import Path
from typing import IO

import numpy as np

from reluproof.frontends.limits import check_bytes, opened, read_arrays
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

_INPUT_NAMES = {"x", "xs", "input", "inputs", "image", "images", "data", "features", "samples"}
_LABEL_NAMES = {"y", "ys", "label", "labels", "target", "targets"}
_SPLIT = re.compile("training|train|testing|test|validation|valid|val")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_MOST_IDX_AXES = 8
_MATLAB_CONTAINERS = ("cell", "struct", "object", "sparse", "function", "opaque", "unknown")


def read_named_arrays(path: Path, suffix: str) -> dict[str, Array]:
    if suffix in (".npy", ".npz"):
        return read_arrays(path)
    with opened(path) as file:
        return _read_matlab(file, path) if suffix == ".mat" else {"arr_0": _read_idx(file, path)}


def _read_matlab(stream: IO[bytes], path: Path) -> dict[str, Array]:
    from scipy.io import loadmat, whosmat

    try:
        # Containers are left unread, since they do not declare their size.
        plain = [entry for entry in whosmat(stream) if entry[2] not in _MATLAB_CONTAINERS]
        widths = {"uint8": 1, "int8": 1, "logical": 1, "single": 4}
        size = sum(math.prod(shape) * widths.get(kind, 8) for _, shape, kind in plain)
        check_bytes(size, f"{path}: the unpacked file")
        arrays = loadmat(stream, variable_names=[name for name, _, _ in plain], mat_dtype=True)
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(f"{path}: MATLAB 7.3 files are not supported; save with -v7") from None
    except Exception as error:  # scipy raises many kinds for a damaged file
        raise InputError(f"{path}: not a MATLAB file, or a damaged one ({error})") from None
    return {name: arrays[name] for name, _, _ in plain}


def _read_idx(stream: IO[bytes], path: Path) -> Array:
    head = stream.read(4 + 4 * _MOST_IDX_AXES)
    if len(head) < 4 or head[:2] != b"\0\0" or head[2] not in _IDX_TYPES:
        raise InputError(
            f"{path}: not a known kind of data; use .npz, .npy, .csv, .mat, IDX, an image or a "
            "folder of images"
        )
    dtype, axes = np.dtype(_IDX_TYPES[head[2]]), head[3]
    start, end = 4 + 4 * axes, stream.seek(0, io.SEEK_END)
    shape = struct.unpack(f">{axes}I", head[4:start]) if len(head) >= start else ()
    if shape and 0 < end - start == math.prod(shape) * dtype.itemsize:
        array = np.empty(shape, dtype)
        stream.seek(start)
        if stream.readinto(array) == array.nbytes:  # type: ignore[attr-defined]
            return array.astype(dtype.newbyteorder("="), copy=False)
    raise InputError(f"{path}: the IDX file is damaged or cut short")


def idx_labels_beside(path: Path) -> Path | None:
    name = re.sub(r"images([-.])idx3", r"labels\1idx1", path.name)
    return sibling if name != path.name and (sibling := path.with_name(name)).is_file() else None


def pick_arrays(
    arrays: dict[str, Array], split: str | None, path: Path
) -> tuple[Array, Array | None]:
    """The inputs and any labels, by their names: x and y, images and labels, x_test and y_test."""
    contents = ", ".join(arrays) or "no arrays"
    splits = {name: _split_of(name) for name in arrays}
    if split is not None:
        wanted = _split_of(split) or split.lower()
        arrays = {name: array for name, array in arrays.items() if splits[name] == wanted}
        if not arrays:
            raise InputError(f"{path}: there is no split {split!r}; the file holds {contents}")
    elif len(set(splits.values()) - {None}) > 1:
        raise InputError(f"{path}: the file holds {contents}; choose with split= (--split test)")

    roles = {name: re.sub(r"[\W_]", "", _SPLIT.sub("", name.lower())) for name in arrays}
    labels = [name for name in arrays if roles[name] in _LABEL_NAMES]
    inputs = [name for name in arrays if roles[name] in _INPUT_NAMES]
    if list(arrays) == ["arr_0", "arr_1"]:
        inputs, labels = ["arr_0"], ["arr_1"]
    inputs = inputs or [name for name in arrays if name not in labels]
    if len(inputs) != 1 or len(labels) > 1:
        raise InputError(f"{path}: the file holds {contents}; name them 'inputs' and 'labels'")
    if not labels and len(arrays) == 2:
        (other,) = set(arrays) - set(inputs)
        if arrays[other].size == len(np.atleast_1d(arrays[inputs[0]])):
            raise InputError(f"{path}: if {other!r} holds the labels, name it 'labels'")
    return arrays[inputs[0]], arrays[labels[0]] if labels else None


def _split_of(name: str) -> str | None:
    found = _SPLIT.search(name.lower())
    return found and {"tr": "train", "te": "test", "va": "val"}[found[0][:2]]


def pick_labels(arrays: dict[str, Array], split: str | None, path: Path) -> Array:
    labels = (
        next(iter(arrays.values())) if len(arrays) == 1 else pick_arrays(arrays, split, path)[1]
    )
    if labels is None:
        raise InputError(f"{path}: none of {', '.join(arrays)} is named 'labels'")
    return labels
