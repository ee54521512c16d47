"""Comparisons, and the activations that exporters write with them: `where(x > 0, x, a * x)`."""

from typing import Any

import numpy as np

from reluproof.frontends.builder.branches import Condition, choose
from reluproof.frontends.builder.signal import Signal, broadcast_shape
from reluproof.frontends.onnx_import.rules import Node, rule
from reluproof.ir.errors import UnsupportedError

_COMPARISONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


@rule(*_COMPARISONS, variable=None, folds=True)
def comparison(node: Node, a: Any, b: Any) -> Any:
    broadcast_shape(a, b)
    if not isinstance(a, Signal) and not isinstance(b, Signal):
        return _COMPARISONS[node.proto.op_type](a, b)
    return Condition(a, b) if node.proto.op_type.startswith("Greater") else Condition(b, a)


def follow(node: Node, operands: list[Any]) -> Any:
    """The result of a node that reads a comparison, as truth values or as zeros and ones."""
    others = [part for part in operands if not isinstance(part, Condition)]
    match node.proto.op_type, operands:
        case ("Identity" | "Cast" | "CastLike", [Condition() as condition, *_]):
            return condition
        case "Not", [condition]:
            return ~condition
        case "Where", [Condition() as condition, _, _] if len(others) == 2:
            return choose(condition, *others)
        case "Mul", [Condition() as condition, _] | [_, Condition() as condition] if others:
            return choose(condition, others[0], 0.0)
    raise UnsupportedError(
        "it reads a comparison, which jumps; write that step with ReLU, min, max or clip"
    )
