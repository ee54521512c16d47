"""The table from ONNX operator to rule.

A rule is a function of the node, then its inputs in order. Its parameters' names are the
attributes that it understands; a node with any other is refused. An attribute that later opsets
turned into an input is thus one parameter.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from reluproof.ir.errors import UnsupportedError

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Findings:
    """What the rules learn about the model as a whole."""

    dtype: np.dtype  # the narrowest float type that the input passes through
    widened: bool = False  # whether some tensor is of a wider type than that
    channels: int | None = None  # as the first convolution or pooling sees them
    transposed: bool = False  # whether axes were swapped before that
    extra_nodes: list[Any] = field(default_factory=list)  # expose logits that a node hides
    needs_opposite_logits: str | None = None  # a node that was dropped on that condition


@dataclass(frozen=True)
class Node:
    proto: Any
    opset: int
    findings: Findings

    @property
    def label(self) -> str:
        return self.proto.name or next(iter(self.proto.output), "")

    @property
    def key(self) -> str:
        """Its operator's name in the table."""
        return f"{domain_of(self.proto)}.{self.proto.op_type}".lstrip(".")

    def __str__(self) -> str:
        return f"node {self.label!r} ({self.proto.op_type})"


@dataclass(frozen=True)
class Rule:
    lower: Callable[..., Any]
    variable: int | None  # how many leading inputs may depend on the network's input; None: all
    folds: bool  # whether it also computes the result when every input is constant
    attributes: frozenset[str]


RULES: dict[str, Rule] = {}


def rule(
    *operators: str, variable: int | None = 1, folds: bool = False
) -> Callable[[Function], Function]:
    """Register a lowering. Operators outside the default domain are named `domain.Operator`."""

    def register(lower: Function) -> Function:
        # `consumed_inputs` is a memory hint of the first opsets, with no effect on values.
        attributes = frozenset([*list(inspect.signature(lower).parameters)[1:], "consumed_inputs"])
        RULES.update(dict.fromkeys(operators, Rule(lower, variable, folds, attributes)))
        return lower

    return register


def domain_of(message: Any) -> str:
    return "" if message.domain == "ai.onnx" else message.domain


def integers(values: Any) -> list[int]:
    """An attribute or constant input that lists whole numbers."""
    return [int(value) for value in np.ravel(values)]


def require(name: str, value: Any, *supported: Any) -> None:
    if value not in supported:
        choices = " or ".join(map(repr, supported))
        raise UnsupportedError(f"{name}={value!r} is not supported; export it with {choices}")


def require_inference(training: Any) -> None:
    if np.any(training):
        raise UnsupportedError("it is in training mode; export the model in evaluation mode")
