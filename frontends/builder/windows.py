"""Convolution and pooling over (batch, channels, *space) tensors, in any number of dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from reluproof.frontends.builder.activations import amax
from reluproof.frontends.builder.graph import ZERO, finite
from reluproof.frontends.builder.signal import Signal, pad, reciprocal, take, weighted_sum
from reluproof.frontends.limits import check_tensor_size
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.operators import Conv


@dataclass(frozen=True)
class Window:
    """How a kernel slides along one axis. With `ceil`, a last window may overhang the padding."""

    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil: bool = False

    def __post_init__(self) -> None:
        if min(self.kernel, self.stride, self.dilation) < 1 or min(self.before, self.after) < 0:
            raise InputError(
                "kernels, strides and dilations must be positive, and pads not negative"
            )
        if self.count < 1:
            raise InputError(f"a window of {self.span} does not fit an axis of length {self.size}")
        check_tensor_size((self.count, self.kernel), "the windows")

    @classmethod
    def same(
        cls, size: int, kernel: int, stride: int, dilation: int = 1, odd_first: bool = False
    ) -> Window:
        """Padded to give ceil(size / stride) windows; an odd cell goes last unless `odd_first`."""
        total = max((kernel - 1) * dilation - (size - 1) % max(stride, 1), 0)
        before = (total + odd_first) // 2
        return cls(size, kernel, stride, dilation, before, total - before)

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        room = self.before + self.size + self.after - self.span
        if not self.ceil:
            return room // self.stride + 1
        count = -(-room // self.stride) + 1
        return count - ((count - 1) * self.stride >= self.before + self.size)

    @property
    def reach(self) -> int:
        """The padding after the axis, with any overhang."""
        return max((self.count - 1) * self.stride + self.span - self.before - self.size, self.after)

    @property
    def taps(self) -> Array:
        """(count, kernel): the position that each tap reads, outside the axis in the padding."""
        starts = np.arange(self.count) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation

    @property
    def inside(self) -> Array:
        inside = (self.taps >= 0) & (self.taps < self.size)
        if not inside.any(axis=1).all():
            raise InputError("a pooling window lies wholly in the padding")
        return inside


def convolve(
    x: Signal, kernel: Array, windows: Sequence[Window], groups: int = 1, error: float = 0.0
) -> Signal:
    """Cross-correlate with a kernel of shape (outputs, channels / groups, *space)."""
    batch, channels = x.shape[:2]
    if kernel.ndim != x.ndim or kernel.shape[1] * groups != channels or len(kernel) % groups:
        raise InputError(
            f"a {kernel.shape} kernel in {groups} group(s) does not fit {channels} channel(s)"
        )
    shape = (batch, len(kernel), *(window.count for window in windows))
    check_tensor_size(
        (batch, channels, *(w.before + w.size + w.reach for w in windows)), "the padded image"
    )
    if len(windows) > 2:
        patches = _patches(x, windows).reshape(
            batch, groups, 1, kernel.shape[1], -1, kernel[0, 0].size
        )
        patches = patches.transpose(0, 1, 2, 4, 3, 5).reshape(batch, groups, 1, -1, kernel[0].size)
        kernels = kernel.reshape(groups, -1, 1, kernel[0].size)
        return weighted_sum(patches, kernels, error).reshape(shape)
    x, windows = _without_zero_border(x, windows)
    down, across = [Window(1, 1), *windows][-2:]
    conv = Conv(
        finite(kernel).reshape(*kernel.shape[:2], down.kernel, across.kernel),
        (channels, down.size, across.size),
        (down.stride, across.stride),
        (down.before, across.before, down.reach, across.reach),
        (down.dilation, across.dilation),
        groups,
    )
    result = Signal(x.builder, x.builder.convolution(x.cells.reshape(batch, -1), conv, error))
    return result.reshape(shape)


def convolve_transposed(
    x: Signal,
    kernel: Array,
    strides: Sequence[int],
    dilations: Sequence[int],
    crops: Sequence[tuple[int, int]],
    groups: int,
) -> Signal:
    """The kernel has shape (channels, outputs / groups, *space); `crops` trim the full result.

    It is a plain convolution, with the kernel flipped, of the input spread out by the strides.
    """
    spread = [(size - 1) * stride + 1 for size, stride in zip(x.shape[2:], strides, strict=True)]
    check_tensor_size((*x.shape[:2], *spread), "the result")
    cells = np.full((*x.shape[:2], *spread), ZERO)
    cells[:, :, *(slice(None, None, stride) for stride in strides)] = x.cells
    space = kernel.shape[2:]
    margins = [
        ((size - 1) * dilation - before, (size - 1) * dilation - after)
        for size, dilation, (before, after) in zip(space, dilations, crops, strict=True)
    ]
    padded = pad(Signal(x.builder, cells), [(0, 0), (0, 0), *margins])
    swapped = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)
    flipped = np.flip(swapped.reshape(-1, len(kernel) // groups, *space), tuple(range(2, x.ndim)))
    axes = zip(padded.shape[2:], space, dilations, strict=True)
    return convolve(padded, flipped, [Window(n, k, 1, d) for n, k, d in axes], groups)


def max_pool(x: Signal, windows: Sequence[Window]) -> Signal:
    """One axis at a time, so that overlapping windows share their comparisons."""
    x = x[..., *(slice(window.taps.max() + 1) for window in windows)]  # no window reads the rest
    for axis, window in reversed(list(enumerate(windows, x.ndim - len(windows)))):
        taps, inside = window.taps, window.inside
        # A tap in the padding repeats its nearest neighbour, which leaves the maximum as it is.
        first = np.where(inside, taps, window.size).min(axis=1, keepdims=True)
        last = np.where(inside, taps, -1).max(axis=1, keepdims=True)
        x = amax(take(x, taps.clip(first, last), axis), axis + 1)
    return x


def average_pool(x: Signal, windows: Sequence[Window], count_padding: bool = False) -> Signal:
    """Overhanging cells never count towards the divisor; padding does only if asked."""
    counted = [w.taps < w.size + w.after if count_padding else w.inside for w in windows]
    check_tensor_size([w.count for w in windows], "the result")
    divisors = reduce(np.multiply.outer, [taps.sum(axis=1) for taps in counted])
    shape = (x.shape[1], 1, *(window.kernel for window in windows))
    check_tensor_size(shape, "the window")
    if (divisors == math.prod(shape[1:])).all():
        share, error = reciprocal(divisors.flat[0])
        return convolve(x, np.full(shape, share), windows, x.shape[1], error)
    return convolve(x, np.ones(shape), windows, x.shape[1]) / divisors


def per_channel(values: ArrayLike, x: Signal) -> Array:
    """A vector shaped to broadcast along the channel axis."""
    return finite(values).reshape(-1, *[1] * (x.ndim - 2))


def _without_zero_border(x: Signal, windows: Sequence[Window]) -> tuple[Signal, list[Window]]:
    """Zeros that an earlier step put around the image become the windows' own padding."""
    widened = list(windows)
    for axis, window in enumerate(windows):
        used = np.moveaxis(x.cells != ZERO, axis + 2, 0).reshape(window.size, -1).any(axis=1)
        lead, trail = int(used.argmax()), int(used[::-1].argmax())
        if lead or trail:
            x = take(x, np.arange(lead, window.size - trail), axis + 2)
            sides = {"before": window.before + lead, "after": window.reach + trail}
            widened[axis] = replace(window, size=x.shape[axis + 2], ceil=False, **sides)
    return x, widened


def _patches(x: Signal, windows: Sequence[Window]) -> Signal:
    """(batch, channels, *positions, *taps)."""
    x = pad(x, [(0, 0), (0, 0), *((window.before, window.reach) for window in windows)])
    for axis, window in reversed(list(enumerate(windows, 2))):
        x = take(x, window.taps + window.before, axis)
    return x.transpose(0, 1, *range(2, x.ndim, 2), *range(3, x.ndim, 2))
