"""A network built from Python layers."""

import math
from collections.abc import Sequence
from typing import Any

from reluproof.frontends.builder.graph import Builder
from reluproof.frontends.builder.signal import Signal
from reluproof.frontends.declarations import declare, guess_channel_axis
from reluproof.frontends.layers import (
    Conv2d,
    Flatten,
    Layer,
    Linear,
    Normalize,
    ReLU,
    SkipBlock,
    checked_layers,
)
from reluproof.frontends.layers_arguments import whole_numbers
from reluproof.ir.errors import InputError
from reluproof.ir.metadata import Metadata
from reluproof.ir.network import Network


class Sequential(Network):
    """Layers applied in turn. `definition` keeps them; `layers` holds their lowered form.

    `input_shape` is that of one sample, and may be left out if the network starts with `Linear`.
    `channel_axis` is needed only where neither a convolution nor the shape reveals it.
    """

    definition: tuple[Layer, ...]

    def __new__(cls, *args: Any, metadata: Metadata | None = None, **fields: Any) -> Any:
        # `dataclasses.replace` passes the fields of a Network, which no definition describes.
        return super().__new__(cls) if metadata is None else Network(metadata=metadata, **fields)

    def __init__(
        self,
        layers: Sequence[Layer],
        input_shape: Sequence[int] | int | None = None,
        name: str = "",
        *,
        channel_axis: int | None = None,
        classes: Sequence[Any] | None = None,
        threshold: float | None = None,
    ) -> None:
        definition = checked_layers(layers)
        shape = _input_shape(definition, input_shape)
        if channel_axis is None:
            channel_axis = _channel_axis(definition, shape)
        elif channel_axis not in range(-len(shape), len(shape)):
            raise InputError(f"channel_axis {channel_axis} is not an axis of {shape}")
        metadata = Metadata(channel_axis=channel_axis and int(channel_axis) % len(shape))
        lowered = Network(_lower(definition, shape), shape, metadata)
        declared = declare(lowered, name, classes=classes, threshold=threshold)
        super().__init__(declared.layers, shape, declared.metadata)
        self.definition = tuple(definition)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker needs only the lowered layers, and may be unable to import a user's own.
        return Network, (self.layers, self.input_shape, self.metadata)

    def __repr__(self) -> str:
        title = f"{self.name or 'Sequential'}: input {self.input_shape}, {self.relu_count} ReLUs"
        return "\n".join([title, *(f"  {i}: {layer!r}" for i, layer in enumerate(self.definition))])


def _lower(definition: list[Layer], shape: tuple[int, ...]) -> tuple[Any, ...]:
    builder = Builder(math.prod(shape))
    history = [Signal(builder, builder.inputs.reshape(shape))]
    for index, layer in enumerate(definition):
        builder.name = f"{type(layer).__name__} {index}"
        where = f"layer {index} ({type(layer).__name__})"
        try:
            result = layer.join(history) if isinstance(layer, SkipBlock) else layer(history[-1])
        except InputError as error:
            raise type(error)(f"{where}: {error}") from None
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{where}: {error}; a layer can use affine arithmetic and the functions of "
                "reluproof.layers"
            ) from error
        if not isinstance(result, Signal):
            raise InputError(f"{where}: it must return a tensor computed from its input")
        history.append(result)
    return builder.finish([history[-1].cells])


def _input_shape(definition: list[Layer], given: Sequence[int] | int | None) -> tuple[int, ...]:
    if given is not None:
        return whole_numbers(given, "input_shape", least=1)
    for layer in definition:
        if isinstance(layer, Linear):
            return (len(layer.weight),)
        if not isinstance(layer, ReLU | Normalize | Flatten):
            break
    raise InputError("pass input_shape, the shape of one sample")


def _channel_axis(definition: list[Layer], shape: tuple[int, ...]) -> int | None:
    for layer in definition:
        if isinstance(layer, Conv2d) and len(shape) > 2:
            return -1 if layer.data_layout == "NHWC" else -3
    return guess_channel_axis(shape)
