"""From a path or a name to a dataset."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.datasets.arrays import (
    idx_labels_beside,
    pick_arrays,
    pick_labels,
    read_named_arrays,
)
from reluproof.frontends.datasets.dataset import PICTURES, TABLE, Dataset
from reluproof.frontends.datasets.images import IMAGE_SUFFIXES, read_folder, read_image
from reluproof.frontends.datasets.spreadsheets import read_label_list, read_samples
from reluproof.frontends.downloads import fetch
from reluproof.frontends.limits import FilePath
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

NAMED_DATASETS = ("mnist", "cifar10")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def load_dataset(
    source: FilePath,
    *,
    split: str | None = None,
    labels: FilePath | ArrayLike | None = None,
    label_column: str | int | None = None,
    layout: str | None = None,
) -> Dataset:
    """Read a file or a folder of samples, or fetch "mnist" or "cifar10".

    `split` picks a part such as "test". `labels` is a file or an array of labels that the source
    lacks. `label_column` is a table's column of labels: a heading, a 0-based index or "none".
    `layout` is the order of the data's axes, "NCHW" or "NHWC", where shapes cannot tell.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError("load_dataset takes a path or a name; for arrays, use rp.Dataset(x, y)")
    path, name = Path(source), os.fspath(source).strip().lower().replace("-", "")
    if isinstance(source, str) and name in NAMED_DATASETS and not path.exists():
        return NamedDataset(name, split or "test")
    if isinstance(labels, str | os.PathLike):
        # The column is one of the labels' table, unless the samples have a table of their own.
        if _suffix(Path(labels)) in _TABLE_SUFFIXES and _suffix(path) not in _TABLE_SUFFIXES:
            labels, label_column = read_label_list(Path(labels), label_column), None
        else:
            labels = _read_labels(Path(labels), split)
    if label_column is not None and _suffix(path) not in _TABLE_SUFFIXES:
        raise InputError(f"{path}: label_column applies only to a table, such as a .csv file")

    names: list[str] | None = None
    headings: list[str] | None = None
    own_labels: ArrayLike | None = None
    if path.is_dir():
        inputs, own_labels, names = read_folder(_subfolder(path, split))
        inputs, layout = _pictures_in(inputs, layout)
    elif split is not None and _suffix(path) in IMAGE_SUFFIXES + _TABLE_SUFFIXES:
        raise InputError(f"{path}: the file has no splits; leave out split= (--split)")
    elif _suffix(path) in IMAGE_SUFFIXES:
        inputs, layout = _pictures_in(read_image(path)[None], layout)
        names = [path.name]
    elif _suffix(path) in _TABLE_SUFFIXES:
        unlabelled = labels is not None and label_column is None
        inputs, own_labels, headings = read_samples(path, "none" if unlabelled else label_column)
        layout = layout or TABLE
    else:
        inputs, own_labels = pick_arrays(read_named_arrays(path, _suffix(path)), split, path)
        if labels is None and (sibling := idx_labels_beside(path)):
            own_labels = _read_labels(sibling, None)

    final = own_labels if labels is None else labels
    if final is not None and np.size(final) == 1 and np.shape(inputs)[:1] != (1,):
        inputs = inputs[None]  # one sample, saved without an axis to count it
    try:
        return Dataset(
            inputs, final, layout=layout, names=names, feature_names=headings, source=str(path)
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


class NamedDataset(Dataset):
    """One split of a published dataset, with the way to both."""

    def __init__(self, name: str, split: str) -> None:
        self.name, self.split = name, split.lower()
        if self.split not in ("train", "test"):
            raise InputError(f"{name} has no split {split!r}; choose train or test")
        data = load_dataset(fetch(f"datasets/{name}/{name}_int_{self.split}.mat"))
        super().__init__(data.inputs, data.labels, layout="NHWC", source=f"{name} {self.split}")

    @cached_property
    def train(self) -> Dataset:
        return self if self.split == "train" else NamedDataset(self.name, "train")

    @cached_property
    def test(self) -> Dataset:
        return self if self.split == "test" else NamedDataset(self.name, "test")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _subfolder(folder: Path, split: str | None) -> Path:
    if split is not None and not (folder / split).is_dir():
        raise InputError(f"{folder}: there is no subfolder for the split {split!r}")
    return folder / (split or "")


def _read_labels(path: Path, split: str | None) -> Array:
    if _suffix(path) in _TABLE_SUFFIXES:
        return read_label_list(path, None)
    return pick_labels(read_named_arrays(path, _suffix(path)), split, path)


def _pictures_in(images: Array, layout: str | None) -> tuple[Array, str]:
    """Image files have no layout of their own, so they are read in the one that is asked for."""
    if layout is not None and layout.upper() not in ("NCHW", "NHWC"):
        raise InputError(f"layout is {layout!r}; for image files pass NCHW or NHWC")
    channels_first = layout is not None and layout.upper() == "NCHW" and images.ndim == 4
    return images.transpose(0, 3, 1, 2) if channels_first else images, layout or PICTURES
