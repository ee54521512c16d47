"""Runs a graph's nodes through their rules, and gathers every one that cannot be lowered."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from reluproof.frontends.builder.branches import Condition
from reluproof.frontends.builder.graph import Builder
from reluproof.frontends.builder.signal import Signal
from reluproof.frontends.limits import check_tensor_size
from reluproof.frontends.onnx_import import (  # noqa: F401
    arithmetic,
    conditions,
    constants,
    heads,
    idioms,
    layout,
    resizing,
    spatial,
)
from reluproof.frontends.onnx_import.protos import (
    attribute_value,
    one_line,
    sparse_tensor_value,
    tensor_value,
)
from reluproof.frontends.onnx_import.rules import RULES, Findings, Node, domain_of
from reluproof.ir.errors import InputError, UnsupportedError

_LOST = object()  # the value of a tensor that comes from an unsupported node


class UnsupportedModel(UnsupportedError):
    """Its message gives the first problem, and `problems` all of them."""

    problems: tuple[str, ...] = ()


def supported_operators() -> list[str]:
    """The operators that may act on a tensor which depends on the input."""
    names = [name for name, rule in RULES.items() if rule.variable != 0]
    names = [name for name in names if not name.startswith(idioms.DOMAIN)]
    return sorted(name.rpartition(".")[2] for name in [*names, "If"])


class Walk:
    def __init__(self, model: Any, builder: Builder, findings: Findings) -> None:
        self._opsets = {domain_of(entry): entry.version for entry in model.opset_import}
        self._builder = builder
        self._findings = findings
        self._problems: dict[str, None] = {}
        self._entries = 0  # of all the tensors computed so far, which are all kept

    def outputs(self, graph: Any, inputs: dict[str, Any]) -> list[Any]:
        with np.errstate(all="ignore"):  # a non-finite weight is refused where it is used
            results = self._run(graph, inputs)
        if self._problems:
            refusal = UnsupportedModel(next(iter(self._problems)))
            refusal.problems = tuple(self._problems)
            raise refusal
        return results

    def _run(self, graph: Any, outer: dict[str, Any]) -> list[Any]:
        nodes, needed = _live_nodes(graph)
        values = outer | {"": None}
        values |= {t.name: tensor_value(t) for t in graph.initializer if t.name in needed}
        values |= {t.values.name: sparse_tensor_value(t) for t in graph.sparse_initializer}
        for proto in nodes:
            node = Node(proto, self._opsets.get(domain_of(proto), 1), self._findings)
            wanted = [name for name in proto.output if name and name in needed]
            try:
                results = self._results(node, values)
                values |= dict(zip(proto.output, results, strict=False))
                if not set(wanted) <= set(proto.output[: len(results)]):
                    raise UnsupportedError(f"{node}: only its first output is supported")
            except UnsupportedError as error:
                self._problems[str(error)] = None
                values |= dict.fromkeys(wanted, _LOST)
        return _look_up(values, (output.name for output in graph.output))

    def _results(self, node: Node, values: dict[str, Any]) -> tuple[Any, ...]:
        operands = _look_up(values, node.proto.input)
        while operands and operands[-1] is None and node.key in RULES:
            operands.pop()
        self._builder.name = node.label
        try:
            result = self._lower(node, operands, values)
        except InputError as error:
            raise type(error)(f"{node}: {error}") from None
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            # Rules trust the specification, so a node that breaks it fails somewhere in NumPy.
            raise InputError(f"{node} is malformed: {one_line(error)}") from None
        if result is None:
            scores = [part for part in operands if isinstance(part, heads.Scores)]
            raise scores[0].refusal(node) if scores else _not_linear(node)
        results = result if isinstance(result, tuple) else (result,)
        self._entries += sum(getattr(part, "size", 0) for part in results)
        check_tensor_size((self._entries,), f"{node}: the total of the tensors computed so far")
        return tuple(np.asarray(part) if isinstance(part, np.generic) else part for part in results)

    def _lower(self, node: Node, operands: list[Any], values: dict[str, Any]) -> Any:
        """The node's result, or None if it is not piecewise linear."""
        rule = RULES.get(node.key)
        if any(part is _LOST for part in operands):
            return (_LOST,) * len(node.proto.output) if rule else None
        variable = [i for i, part in enumerate(operands) if not _is_constant(part)]
        attributes = {a.name: attribute_value(a) for a in node.proto.attribute}
        if node.key == "If" and not variable:
            branch = attributes["then_branch" if operands[0].item() else "else_branch"]
            return tuple(self._run(branch, values))
        if not variable and not (rule and rule.folds):
            missing = [None] * (len(node.proto.input) - len(operands))
            return constants.fold_with_reference(node, operands + missing)
        if rule and (unknown := sorted(attributes.keys() - rule.attributes)):
            raise UnsupportedError(f"its attribute {unknown[0]!r} is unknown; export without it")
        attributes.pop("consumed_inputs", None)
        if any(isinstance(part, heads.Scores) for part in operands):
            return heads.follow(node, operands, attributes)
        if any(isinstance(part, Condition) for part in operands):
            return conditions.follow(node, operands)
        if rule is None or (variable and rule.variable == 0):
            return None
        if variable and rule.variable is not None and variable[-1] >= rule.variable:
            raise UnsupportedError(
                f"its input {node.proto.input[variable[-1]]!r} depends on the network's input; "
                "export the network with a constant there"
            )
        return rule.lower(node, *operands, **attributes)


def _not_linear(node: Node) -> UnsupportedError:
    return UnsupportedError(
        f"{node}: it is not among the supported piecewise-linear operators; use affine layers, "
        "pooling and ReLU-like activations instead, or leave it out if it comes last"
    )


def _is_constant(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_constant, value))
    return not isinstance(value, Signal | heads.Scores | Condition)


def _look_up(values: dict[str, Any], names: Iterable[str]) -> list[Any]:
    try:
        return [values[name] for name in names]
    except KeyError as error:
        raise InputError(f"tensor {error} is used before any node makes it") from None


def _live_nodes(graph: Any) -> tuple[list[Any], set[str]]:
    """The nodes that the outputs depend on, and the names that they read."""
    nodes, needed = [], {output.name for output in graph.output}
    for proto in reversed(idioms.with_idioms(graph.node)):
        if needed.intersection(filter(None, proto.output)):
            nodes.append(proto)
            needed.update(proto.input)
            for attribute in proto.attribute:
                if attribute.HasField("g"):
                    needed |= _live_nodes(attribute.g)[1]
    return nodes[::-1], needed
