"""Blurring with any kernel of a given size."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Dense
from reluproof.ir.query import Constraints, Region
from reluproof.perturbations import Perturbation
from reluproof.verify.membership import Membership, Origin, is_blur, kernel_size_is_valid

_MAX_COEFFICIENTS = 10**8  # inputs times kernel entries


@dataclass(frozen=True)
class Blur(Perturbation):
    """The image under one kernel of shape (channels, channels, height, width), padded with zeros.

    The kernel's entries lie in [0, 1] and add up to the number of channels. The blurred image
    must lie in the domain; it is not clipped.
    """

    kernel_size: tuple[int, int]

    def __post_init__(self) -> None:
        if not kernel_size_is_valid(self.kernel_size):
            raise InputError(
                f"the blur kernel size is {self.kernel_size}; pass two positive whole numbers"
            )
        object.__setattr__(self, "kernel_size", tuple(map(int, self.kernel_size)))

    def encode(self, origin: Origin) -> Region:
        matrix = self._kernel_to_image(origin)
        channels, size = len(_pixel_order(origin)), matrix.shape[1]
        lower, upper = origin.domain
        # A blurred pixel is at most `channels` times the largest that it reads, so most sides of
        # the domain need no row.
        low, high = channels * matrix.min(1) < lower, channels * matrix.max(1) > upper
        total = np.ones((1, size))
        rows = Constraints(
            np.concatenate([[channels, -channels], upper[high], -lower[low]]),
            on_input=np.concatenate([total, -total, matrix[high], -matrix[low]]),
        )
        generator = Network((Layer((Term(0, Dense(matrix)),), np.zeros(len(matrix))),), (size,))
        return Region(np.zeros(size), np.ones(size), generator=generator, constraints=rows)

    def verify_witness(self, origin: Origin, point: Array, parameters: Array) -> Membership:
        order = _pixel_order(origin)
        kernel = parameters.reshape(len(order), len(order), *self.kernel_size)
        lower, upper = origin.domain
        domain = lower[order], upper[order]
        return is_blur(origin.x[order], point[order], kernel, self.kernel_size, domain)

    def unperturbed_parameters(self, origin: Origin) -> Array:
        channels, (height, width) = len(_pixel_order(origin)), self.kernel_size
        kernel = np.zeros((channels, channels, height, width))
        kernel[:, :, (height - 1) // 2, (width - 1) // 2] = np.eye(channels)
        return kernel.ravel()

    @property
    def label(self) -> str:
        return "blur-({},{})".format(*self.kernel_size)

    def _kernel_to_image(self, origin: Origin) -> Array:
        order, (height, width) = _pixel_order(origin), self.kernel_size
        if order.size * len(order) ** 2 * height * width > _MAX_COEFFICIENTS:
            raise InputError(
                f"a {height}x{width} blur of this image is too large; use a smaller one"
            )
        pads = (0, 0), ((height - 1) // 2, height // 2), ((width - 1) // 2, width // 2)
        windows = sliding_window_view(np.pad(origin.x[order], pads), (height, width), (1, 2))
        patches = windows.transpose(1, 2, 0, 3, 4).reshape(order[0].size, -1)
        matrix = np.empty((order.size, len(order) * patches.shape[1]))
        matrix[order.ravel()] = np.kron(np.eye(len(order)), patches)
        return matrix


def _pixel_order(origin: Origin) -> Array:
    """The flat index of each (channel, row, column)."""
    order = np.arange(origin.x.size).reshape(origin.shape)
    if origin.channel_axis is not None:
        order = np.moveaxis(order, origin.channel_axis, 0)
        while order.ndim > 3 and order.shape[1] == 1:
            order = order[:, 0]
    elif order.squeeze().ndim == 2:
        order = order.squeeze()[None]
    else:
        raise InputError(
            f"a blur needs an image, and the rows, columns and channels of the input shape "
            f"{origin.shape} are ambiguous; use a network that records its channel axis"
        )
    if order.ndim != 3:
        raise InputError(f"a blur needs an image, but the network takes shape {origin.shape}")
    return order
