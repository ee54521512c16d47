"""The .nnet text format of ACAS Xu (github.com/sisl/NNet)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from reluproof.frontends.builder.activations import clip, relu
from reluproof.frontends.builder.graph import Builder
from reluproof.frontends.builder.signal import Signal
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.ir.metadata import Metadata
from reluproof.ir.network import Network

_HEADER_LINES = 7
_SLACK = 0.1  # of an input's range: published queries round their limits


@dataclass(frozen=True, eq=False)
class NNet:
    """Dense ReLU layers, and a header that takes raw inputs to them and their outputs back."""

    layers: list[tuple[Array, Array]]  # weight (outputs, inputs) and bias
    lowest: Array
    highest: Array
    means: Array  # of each input, then one for all outputs
    ranges: Array

    def network(self, raw_units: bool = True) -> Network:
        builder = Builder(len(self.lowest))
        x, metadata = Signal(builder, builder.inputs[0]), Metadata()
        mean, std = self.means[:-1], self.ranges[:-1]
        if raw_units:
            builder.name = "input clipping and scaling"
            x = (clip(x, self.lowest, self.highest) - mean) / std
            if mean.any() or (std != 1).any():
                metadata = Metadata(mean=mean, std=std, input_range=(self.lowest, self.highest))
        for index, (weight, bias) in enumerate(self.layers, 1):
            builder.name = f"layer {index}"
            x = weight @ x + bias
            x = relu(x) if index < len(self.layers) else x
        if raw_units:
            builder.name = "output scaling"
            x = x * self.ranges[-1] + self.means[-1]
        return Network(builder.finish([x.cells]), self.lowest.shape, metadata)


def is_in_normalised_units(network: Network, lower: Array, upper: Array) -> bool:
    """Whether a box is meant for the bare layers of a .nnet file, as published ACAS queries are.

    It then misses the header's raw input range altogether, but lies in the normalised one.
    """
    metadata = network.metadata
    if metadata.input_range is None or metadata.mean is None:
        return False
    lowest, highest = metadata.input_range
    low, high = (np.array([lowest, highest]) - metadata.mean) / metadata.std
    slack = _SLACK * (high - low)
    misses = ((upper < lowest) | (lower > highest)).any()
    return bool(misses and ((lower >= low - slack) & (upper <= high + slack)).all())


def parse_nnet(text: str) -> NNet:
    lines = (line.partition("//")[0].strip() for line in text.splitlines())
    rows = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    if len(rows) < _HEADER_LINES:
        raise InputError("it ends inside the header of a .nnet file; copy it again")
    depth, inputs, outputs, _ = _sizes(
        rows[0], 4, "the counts of layers, inputs, outputs and units"
    )
    sizes = _sizes(rows[1], depth + 1, "the layers' sizes")
    if (sizes[0], sizes[-1]) != (inputs, outputs):
        raise InputError(f"line {rows[1][0]}: the sizes contradict the line above")
    lowest = _numbers(rows[3], "the inputs' minimums", inputs)
    highest = _numbers(rows[4], "the inputs' maximums", inputs)
    # Some writers leave out the outputs' mean and range.
    means = np.append(_numbers(rows[5], "the means", inputs + 1, inputs), 0.0)[: inputs + 1]
    ranges = np.append(_numbers(rows[6], "the ranges", inputs + 1, inputs), 1.0)[: inputs + 1]
    if (lowest > highest).any() or (ranges <= 0).any():
        raise InputError("its header needs positive ranges, and no minimum above its maximum")

    body, needed = iter(rows[_HEADER_LINES:]), _HEADER_LINES + 2 * sum(sizes[1:])
    if len(rows) != needed:
        raise InputError(
            f"its layer sizes call for {needed} lines of numbers, but it has {len(rows)}; "
            "it may be truncated"
        )
    layers = []
    for before, after in pairwise(sizes):
        weight = np.array([_numbers(next(body), "a row of weights", before) for _ in range(after)])
        bias = np.concatenate([_numbers(next(body), "a bias", 1) for _ in range(after)])
        layers.append((weight, bias))
    return NNet(layers, lowest, highest, means, ranges)


def _numbers(row: tuple[int, str], what: str, *counts: int) -> Array:
    number, line = row
    # Beside semicolons a comma would be a decimal one, so it then separates nothing.
    words = line.replace(";" if ";" in line else ",", " ").split(maxsplit=counts[0])
    try:
        values = np.array([float(word) for word in words])
    except ValueError:
        values = np.zeros(0)
    if len(values) not in counts or np.isnan(values).any():
        raise InputError(
            f"line {number}: expected {what}, {counts[0]} number(s), not {line[:40]!r}"
        )
    return values


def _sizes(row: tuple[int, str], count: int, what: str) -> list[int]:
    values = _numbers(row, what, count)
    if not ((values >= 1) & (values < 2**31) & (values == np.floor(values))).all():
        raise InputError(f"line {row[0]}: {what} must be positive whole numbers")
    return values.astype(int).tolist()
