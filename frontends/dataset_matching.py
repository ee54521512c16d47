"""Data and labels in the terms of one network."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.datasets.dataset import PICTURES, TABLE, Dataset
from reluproof.frontends.declarations import class_count
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network

Shape = tuple[int, ...]
_PASS_LAYOUT = "pass layout= (--layout) as NHWC or NCHW"


@dataclass(frozen=True, eq=False)
class Restore:
    """Gives a flat network input back in the shape and layout of the user's sample."""

    shape: Shape
    order: Array | None = None  # the entry of the user's sample that each network input reads

    def __call__(self, flat: Array) -> Array:
        flat = np.ravel(flat)
        return (flat if self.order is None else flat[np.argsort(self.order)]).reshape(self.shape)


class MatchedInputs(NamedTuple):
    inputs: Array  # (samples, network.input_size), in the data's own type
    divisor: int
    notes: list[str]
    restore: Restore


def as_samples(network: Network, dataset: Dataset) -> Dataset:
    """The dataset, or a dataset of one if its array is really a single unlabelled sample."""
    if dataset.labels is None and len(dataset) > 1 and dataset.inputs.size == network.input_size:
        return dataset.with_samples(dataset.inputs[None])
    return dataset


def match_inputs(
    network: Network, inputs: ArrayLike, domain: Any, layout: str | None = None
) -> MatchedInputs:
    """A batch of samples as flat network inputs. `layout` is that of their `Dataset`."""
    batch = Dataset(inputs).inputs
    if len(batch) > 1 and batch.size == network.input_size:
        batch = batch[None]
    shape = batch.shape[1:]
    if math.prod(shape) != network.input_size:
        raise _wrong_shape(network, shape, layout)
    order, notes = _reordering(network, shape, layout)
    flat = batch.reshape(len(batch), -1)
    if flat.dtype.kind == "f" and not (finite := np.isfinite(flat).all(1)).all():
        which = f"sample {finite.argmin()} of those read" if len(flat) > 1 else "the input"
        raise InputError(f"{which} holds NaN or infinite values")
    divisor = 255 if flat.dtype == np.uint8 and _is_unit_domain(domain) else 1
    if divisor != 1:
        notes.append("uint8 values were divided by 255")
    flat = flat if order is None else flat[:, order]
    return MatchedInputs(flat, divisor, notes, Restore(shape, order))


def _is_unit_domain(domain: Any) -> bool:
    if domain is None:
        return False
    lower, upper = domain
    return bool(np.all(np.equal(lower, 0)) and np.all(np.equal(upper, 1)))


def _long_axes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _channel_side(network: Network) -> str | None:
    """ "first" or "last", if the network is known to take several channels of several values."""
    shape, axis = network.input_shape, network.metadata.channel_axis
    if axis is None or shape[axis] == 1 or len(_long_axes(shape)) < 2:
        return None
    return "last" if _long_axes(shape[: axis % len(shape)]) else "first"


def _reordering(
    network: Network, shape: Shape, layout: str | None
) -> tuple[Array | None, list[str]]:
    given, wanted, side = _long_axes(shape), _long_axes(network.input_shape), _channel_side(network)
    stated = {"NCHW": "first", "NHWC": "last", PICTURES: "last"}.get(layout or "")
    if len(wanted) <= 1:
        if len(given) < 3:
            return None, []
        if layout == PICTURES:
            raise InputError(
                f"the network takes colour images as flat vectors; {_PASS_LAYOUT} for the order "
                "in which it was trained to read them"
            )
        return None, [f"samples of shape {shape} were flattened row by row"]

    if len(given) <= 1:
        if stated and side and stated != side:
            return _move_channels(_moved(wanted, stated), side)
        if stated and not side and len(wanted) > 2:
            return _from_flat(network, wanted, stated)
        if layout == TABLE and side == "first" and len(wanted) > 2:
            raise InputError(
                f"the network takes {network.input_shape}, channels first, but a table does not "
                f"say how its pixels are ordered; {_PASS_LAYOUT} (ERAN's files are NHWC)"
            )
        return None, [f"flat samples were read as {network.input_shape}, row by row"] * bool(side)

    if stated and side:
        if given != (wanted if stated == side else _moved(wanted, stated)):
            raise _wrong_shape(network, shape, layout)
        return (None, []) if stated == side else _move_channels(given, side)
    if given == wanted:
        unclear = side and _moved(given, side) == wanted
        return None, [f"the data was taken to have its channels {side}"] * bool(unclear)
    # Without a known channel axis, only an image's three axes say that they are misplaced.
    sides = [side] if side else ["first", "last"] * (len(wanted) == 3)
    for target in sides:
        if _moved(given, target) == wanted and stated != target:
            return _move_channels(given, target)
    raise _wrong_shape(network, shape, layout)


def _from_flat(network: Network, wanted: Shape, stated: str) -> tuple[Array | None, list[str]]:
    """Flat images for a network that does not say where its channels are: the short axis."""
    sides = [side for side, size in (("first", wanted[0]), ("last", wanted[-1])) if size <= 4]
    if len(sides) == 2:
        sides = [side for side, size in (("first", wanted[0]), ("last", wanted[-1])) if size == 3]
    if len(sides) != 1:
        raise InputError(
            f"which axis of the network's {network.input_shape} holds channels is not known; "
            "save the data in that shape, without a layout"
        )
    return (None, []) if sides[0] == stated else _move_channels(_moved(wanted, stated), sides[0])


def _moved(shape: Shape, side: str) -> Shape:
    """The shape once the channels have gone from the other side to this one."""
    return (shape[-1], *shape[:-1]) if side == "first" else (*shape[1:], shape[0])


def _move_channels(shape: Shape, side: str) -> tuple[Array, list[str]]:
    entries = np.arange(math.prod(shape)).reshape(shape)
    moved = np.moveaxis(entries, -1, 0) if side == "first" else np.moveaxis(entries, 0, -1)
    return moved.ravel(), [
        f"samples were transposed from {shape} to {moved.shape}, channels {side}"
    ]


def _wrong_shape(network: Network, shape: Shape, layout: str | None) -> InputError:
    surplus = math.prod(shape) - network.input_size
    advice = "reshape or transpose the data, with the samples on its first axis"
    if len(shape) == 1 and abs(surplus) == 1 and layout is not None:
        advice = "name the labels' column with label_column= (--label-column), or pass 'none'"
    elif not surplus and layout in ("NCHW", "NHWC"):
        advice = f"is the layout really {layout}?"
    return InputError(
        f"each sample has shape {shape}, but the network takes {network.input_shape}; {advice}"
    )


def match_labels(network: Network, labels: ArrayLike) -> Array:
    """The class index of each label."""
    count = class_count(network)
    classes = network.classes or tuple(range(count))
    indexes = {_folded(name): index for index, name in enumerate(classes)}
    if len(indexes) < len(classes):
        indexes = {}
    elif not any(isinstance(key, float) for key in indexes):
        indexes |= {float(index): index for index in range(count)}  # no class is called a number
    exact = {name: index for index, name in enumerate(classes)}
    distinct, positions = np.unique(np.asarray(labels), return_inverse=True)
    found = [exact.get(label, indexes.get(_folded(label))) for label in distinct.tolist()]
    if None in found:
        known = ", ".join(map(str, classes[:12])) + ", ..." * (len(classes) > 12)
        raise InputError(
            f"the label {distinct.tolist()[found.index(None)]!r} is not one of the network's "
            f"classes ({known}); give the label of each output, in order, with classes= (--classes)"
        )
    return np.array(found, np.int64)[positions]


def _folded(label: Any) -> float | str:
    """A label without its spelling: 3, 3.0 and "3" are one label, as are "Cat" and "cat"."""
    try:
        return number if math.isfinite(number := float(label)) else str(label).casefold()
    except (TypeError, ValueError):
        return str(label).strip().casefold()
