"""The layers of a native network. Shapes describe one sample, and images are channels-last."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.builder.activations import masked_relu, relu
from reluproof.frontends.builder.graph import Builder
from reluproof.frontends.builder.signal import Signal, combine, where
from reluproof.frontends.builder.windows import Window, average_pool, convolve, max_pool
from reluproof.frontends.layers_arguments import (
    bias_vector,
    choice,
    real_array,
    repeated,
    stored_params,
    whole_numbers,
)
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network

_TIGHTENING = (None, "interval_arithmetic", "linear", "lp", "mip")


class Layer(ABC):
    """Subclass it and write `forward` to add a layer of your own."""

    @abstractmethod
    def forward(self, x: Signal) -> Signal:
        """The layer on a symbolic tensor, by arithmetic and `reluproof.layers` functions."""

    def __call__(self, x: Signal | ArrayLike) -> Any:
        """The layer on one sample: numbers give numbers, and a signal gives a signal."""
        if isinstance(x, Signal):
            return self.forward(x)
        numbers = np.asarray(x, dtype=np.float64)
        builder = Builder(numbers.size)
        result = self.forward(Signal(builder, builder.inputs.reshape(numbers.shape)))
        network = Network(builder.finish([result.cells]), (numbers.size,))
        return network(numbers.ravel()).reshape(result.shape)

    def __repr__(self) -> str:
        shown = (
            f"{name}=<{'x'.join(map(str, value.shape))}>"
            if isinstance(value, np.ndarray) and value.ndim
            else f"{name}={value}"
            for name, value in vars(self).items()
            if value is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"


class Linear(Layer):
    """x @ weight + bias, on a vector.

    `layout` is "in_out", or "out_in" for a weight from PyTorch. A square weight must state it.
    """

    def __init__(
        self, weight: ArrayLike, bias: ArrayLike | None = None, layout: str | None = None
    ) -> None:
        matrix = real_array(weight, "the weight of Linear", rank=2)
        if layout is None and matrix.shape[0] == matrix.shape[1] > 1:
            raise InputError(
                'the weight of Linear is square, so pass layout="in_out" (x @ weight) or '
                'layout="out_in" (weight @ x, as in PyTorch)'
            )
        flipped = choice("layout", layout or "in_out", ("in_out", "out_in")) == "out_in"
        self.weight = matrix.T if flipped else matrix
        self.bias = bias_vector(bias, self.weight.shape[1], "Linear")
        self.layout = "in_out"

    @classmethod
    def from_params(
        cls,
        params: Mapping[str, Any],
        name: str,
        expected_size: Sequence[int],
        matrix_name: str = "weight",
        bias_name: str = "bias",
    ) -> Self:
        """From the entries `name/weight`, of the expected size (in, out), and `name/bias`."""
        return cls(
            *stored_params(params, name, expected_size, matrix_name, bias_name), layout="in_out"
        )

    def forward(self, x: Signal) -> Signal:
        if x.ndim != 1:
            raise InputError(f"it takes a vector, not shape {x.shape}; put Flatten() before it")
        if x.size != len(self.weight):
            raise InputError(f"it takes {len(self.weight)} inputs, but is given {x.size}")
        return x @ self.weight + self.bias


class Conv2d(Layer):
    """A cross-correlation with zero padding.

    `padding` is "same", "valid", one number, (rows, columns) or (top, bottom, left, right).
    `layout` orders the weight's axes: "HWIO", "OIHW" (PyTorch) or "WHIO" (Flux).
    `data_layout` orders those of the image: "NHWC" or "NCHW".
    """

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: int | Sequence[int] = 1,
        padding: str | int | Sequence[int] = "same",
        layout: str = "HWIO",
        data_layout: str = "NHWC",
    ) -> None:
        order = choice("layout", layout, ("HWIO", "OIHW", "WHIO"))
        kernel = real_array(weight, "the weight of Conv2d", rank=4)
        self.weight = kernel.transpose([order.index(axis) for axis in "HWIO"])
        self.bias = bias_vector(bias, self.weight.shape[3], "Conv2d")
        self.stride = repeated(stride, 2, "stride", least=1)
        self.padding: str | tuple[int, ...] = (
            choice("padding", padding, ("same", "valid"))
            if isinstance(padding, str)
            else repeated(padding, 4, "padding", least=0)
        )
        self.data_layout = choice("data_layout", data_layout, ("NHWC", "NCHW"))

    @classmethod
    def from_params(
        cls,
        params: Mapping[str, Any],
        name: str,
        expected_size: Sequence[int],
        expected_stride: int = 1,
        padding: str | int | Sequence[int] = "same",
        matrix_name: str = "weight",
        bias_name: str = "bias",
    ) -> Self:
        """From the entries `name/weight`, of the expected HWIO size, and `name/bias`."""
        weight, bias = stored_params(params, name, expected_size, matrix_name, bias_name)
        return cls(weight, bias, expected_stride, padding)

    def forward(self, x: Signal) -> Signal:
        last, channels = self.data_layout == "NHWC", self.weight.shape[2]
        if x.ndim not in (3, 4) or x.shape[-1 if last else -3] != channels:
            raise InputError(
                f"it takes an {self.data_layout} image of {channels} channel(s), not shape "
                f"{x.shape}; check input_shape, layout and data_layout"
            )
        images = x.reshape(-1, *x.shape[-3:])
        images = images.transpose(0, 3, 1, 2) if last else images
        axes = zip(images.shape[2:], self.weight.shape[:2], self.stride, strict=True)
        if self.padding == "same":
            windows = [Window.same(*axis) for axis in axes]
        else:
            pads = (0, 0, 0, 0) if isinstance(self.padding, str) else self.padding
            windows = [
                Window(*axis, 1, pads[2 * i], pads[2 * i + 1]) for i, axis in enumerate(axes)
            ]
        result = convolve(images, self.weight.transpose(3, 2, 0, 1), windows)
        result = result + self.bias[:, None, None]
        result = result.transpose(0, 2, 3, 1) if last else result
        return result[0] if x.ndim == 3 else result


class ReLU(Layer):
    """max(x, 0). A tightening algorithm given here overrides the call's for this layer."""

    def __init__(self, tightening_algorithm: str | None = None) -> None:
        self.tightening_algorithm = choice(
            "tightening_algorithm", tightening_algorithm, _TIGHTENING
        )

    def forward(self, x: Signal) -> Signal:
        return relu(x, self.tightening_algorithm)


class MaskedReLU(Layer):
    """Zero where the mask is negative, a ReLU where it is zero, and x where it is positive."""

    def __init__(self, mask: ArrayLike, tightening_algorithm: str | None = None) -> None:
        self.mask = real_array(mask, "the mask")
        self.tightening_algorithm = ReLU(tightening_algorithm).tightening_algorithm

    def forward(self, x: Signal) -> Signal:
        return masked_relu(x, self.mask, self.tightening_algorithm)


class Pool(Layer):
    """The "max" or "mean" of windows that tile the input, partial ones at the edges included.

    `window` has one length per axis, and may begin with a 1 for the batch axis.
    """

    def __init__(self, window: Sequence[int], function: str = "max") -> None:
        self.window = whole_numbers(window, "window", least=1)
        self.function = choice("function", function, ("max", "mean"))

    def forward(self, x: Signal) -> Signal:
        lengths = self.window[1:] if self.window[: -x.ndim] == (1,) else self.window
        lengths = (1, *lengths) if x.shape[: -len(lengths)] == (1,) else lengths
        if len(lengths) != x.ndim:
            raise InputError(f"it needs one window length for each axis of {x.shape}")
        pooled = [axis for axis in range(x.ndim) if lengths[axis] > 1]
        if not pooled:
            return x
        others = [axis for axis in range(x.ndim) if axis not in pooled]
        windows = [Window(x.shape[a], lengths[a], lengths[a], ceil=True) for a in pooled]
        images = x.transpose(others + pooled).reshape(1, -1, *(w.size for w in windows))
        result = (max_pool if self.function == "max" else average_pool)(images, windows)
        result = result.reshape(*(x.shape[axis] for axis in others), *result.shape[2:])
        return result.transpose(np.argsort(others + pooled))


class MaxPool(Pool):
    def __init__(self, window: Sequence[int]) -> None:
        super().__init__(window, "max")


class Flatten(Layer):
    """Orders the axes as `numpy.transpose` does, then flattens row-major.

    `axes` may count a batch axis: (2, 0, 1) and (0, 3, 1, 2) both put an image's channels first.
    """

    def __init__(self, axes: Sequence[int] | None = None) -> None:
        self.axes = None if axes is None else whole_numbers(axes, "axes", least=0)
        if self.axes is not None and sorted(self.axes) != list(range(len(self.axes))):
            raise InputError(f"axes is {axes}, but must list each axis once, counting from 0")

    def forward(self, x: Signal) -> Signal:
        if self.axes is None:
            return x.reshape(-1)
        x = x[None] if len(self.axes) == x.ndim + 1 else x
        x = x[0] if x.shape[: -len(self.axes)] == (1,) else x
        if len(self.axes) != x.ndim:
            raise InputError(f"its axes do not match an input of shape {x.shape}")
        return x.transpose(self.axes).reshape(-1)


class Normalize(Layer):
    """(x - mean) / std. Vectors act along the last axis, which holds an image's channels."""

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        self.mean, self.std = real_array(mean, "mean"), real_array(std, "std")
        if not self.std.all():
            raise InputError("std must not be zero")

    def forward(self, x: Signal) -> Signal:
        for part in self.mean, self.std:
            sizes = zip(part.shape[::-1], x.shape[::-1], strict=False)
            if part.ndim > x.ndim or any(own not in (1, size) for own, size in sizes):
                raise InputError(f"shape {part.shape} does not match the last axes of {x.shape}")
        return (x - self.mean) / self.std


class Zero(Layer):
    """Gives zeros. In a SkipBlock it switches a branch off, whatever that branch's shape."""

    def forward(self, x: Signal) -> Signal:
        return where(False, x, 0.0)


class SkipBlock(Layer):
    """Applies its n layers, in order, to the last n values of the network, and adds the results.

    Those values are the network's input, then the output of each earlier layer.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = checked_layers(layers)

    def forward(self, x: Signal) -> Signal:
        return self.join([x])

    def join(self, history: Sequence[Signal]) -> Signal:
        count = len(self.layers)
        if count > len(history):
            raise InputError(f"it has {count} branches, but only {len(history)} earlier value(s)")
        pairs = zip(self.layers, history[-count:], strict=True)
        branches = [layer(x) for layer, x in pairs if not isinstance(layer, Zero)]
        if len({branch.shape for branch in branches}) > 1:
            raise InputError(f"its branches give different shapes: {[b.shape for b in branches]}")
        if len(branches) < 2:
            return branches[0] if branches else Zero().forward(history[-1])
        return combine([(1.0, branch) for branch in branches])


def checked_layers(layers: Sequence[Layer]) -> list[Layer]:
    listed = list(layers)
    if not listed:
        raise InputError("the list of layers is empty")
    for layer in listed:
        if not isinstance(layer, Layer):
            raise InputError(f"{layer!r} is not a layer; pass instances of reluproof.layers.Layer")
    return listed
