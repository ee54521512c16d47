"""Piecewise-linear functions that an exporter writes with steps that are not."""

from collections.abc import Sequence
from typing import Any

from reluproof.frontends.builder.signal import Signal
from reluproof.frontends.onnx_import.arithmetic import shrink
from reluproof.frontends.onnx_import.rules import Node, rule
from reluproof.ir.arrays import Array
from reluproof.ir.errors import UnsupportedError

DOMAIN = "reluproof"


def with_idioms(nodes: Sequence[Any]) -> Sequence[Any]:
    """The nodes, with the last step of each idiom replaced by one node for all of it."""
    if not any(node.op_type == "Sign" for node in nodes):
        return nodes
    makers = {node.output[0]: node for node in nodes if node.output and not node.domain}

    def made_by(name: str, operator: str) -> list[str]:
        maker = makers.get(name)
        return list(maker.input) if maker and maker.op_type == operator else []

    def softshrink(node: Any) -> Any:
        """where(abs(x) > limit, x - sign(x) * step, x * zero), as torch writes it."""
        try:
            outside, shrunk, otherwise = made_by(node.output[0], "Where")
            magnitude, limit = made_by(outside, "Greater")
            x, signed_step = made_by(shrunk, "Sub")
            sign, step = made_by(signed_step, "Mul")
            scaled, zero = made_by(otherwise, "Mul")
        except (ValueError, IndexError):
            return node
        if not made_by(magnitude, "Abs") == made_by(sign, "Sign") == [scaled] == [x]:
            return node
        ends = {"input": [x, limit, step, zero], "output": node.output}
        return type(node)(name=node.name, op_type="Softshrink", domain=DOMAIN, **ends)

    return list(map(softshrink, nodes))


@rule(f"{DOMAIN}.Softshrink")
def _softshrink(node: Node, x: Signal, limit: Array, step: Array, zero: Array) -> Signal:
    if zero.any() or any(part.shape for part in (limit, step, zero)):
        raise UnsupportedError("it may jump; write it with ReLU, min, max or clip")
    return shrink(node, x, bias=step.item(), lambd=limit.item())
