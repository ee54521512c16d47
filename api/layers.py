"""Layers to build a network in Python, and the functions to write a layer of your own."""

from reluproof.frontends.builder.activations import (
    absolute,
    amax,
    amin,
    clip,
    leaky_relu,
    masked_relu,
    maximum,
    minimum,
    relu,
)
from reluproof.frontends.builder.signal import Signal, concatenate, where
from reluproof.frontends.layers import (
    Conv2d,
    Flatten,
    Layer,
    Linear,
    MaskedReLU,
    MaxPool,
    Normalize,
    Pool,
    ReLU,
    SkipBlock,
    Zero,
)
from reluproof.frontends.native import Sequential

__all__ = [
    "Conv2d",
    "Flatten",
    "Layer",
    "Linear",
    "MaskedReLU",
    "MaxPool",
    "Normalize",
    "Pool",
    "ReLU",
    "Sequential",
    "Signal",
    "SkipBlock",
    "Zero",
    "absolute",
    "amax",
    "amin",
    "clip",
    "concatenate",
    "leaky_relu",
    "masked_relu",
    "maximum",
    "minimum",
    "relu",
    "where",
]
