"""What may follow a classifier's logits: softmax or sigmoid, then labels.

None of it enters the IR. It is followed only far enough to be sure that the model's answer is the
largest logit, and to find the classes' names.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from reluproof.frontends.builder.signal import Signal
from reluproof.frontends.onnx_import.protos import numpy_type
from reluproof.frontends.onnx_import.rules import RULES, Node, integers, require, rule
from reluproof.ir.errors import UnsupportedError
from reluproof.ir.metadata import Head, Tensor

# These keep the order of the entries, so their usual rules serve for scores too.
_RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout", "Shape", "Size")


@dataclass(frozen=True, eq=False)
class Scores:
    """A tensor computed from the logits by a head: scores, or the label that they pick."""

    logits: Signal
    logits_name: str
    origin: str  # names the first node that is not piecewise linear
    head: Head | None
    shape: tuple[int, ...]
    group: int = 0  # how many neighbouring logits compete with each other, if any do
    complement: bool = False  # 1 - p in place of a sigmoid's p
    numeric: Tensor | None = None  # for labels and maps: the scores that they come from
    classes: tuple[Any, ...] | None = None
    is_label: bool = False
    excerpt: Literal["part", "total"] | None = None  # of the scores in `numeric`

    def reshape(self, *shape: Any) -> Scores:
        return replace(self, shape=np.broadcast_to(0, self.shape).reshape(*shape).shape)

    def refusal(self, reader: Node) -> UnsupportedError:
        return UnsupportedError(
            f"{self.origin}: it is not piecewise linear, so it is supported only at the end of the "
            f"network, but {reader} reads it; use ReLU-like activations in hidden layers, and "
            "export the scores as they are"
        )


def follow(node: Node, operands: list[Any], attributes: dict[str, Any]) -> Any:
    """The result of a node that reads scores."""
    operator = node.proto.op_type
    scores = next(part for part in operands if isinstance(part, Scores))
    result = None
    if operator in _RESHAPES and scores is operands[0]:
        result = RULES[operator].lower(node, *operands, **attributes)
    elif operator in _FOLLOWERS:
        result = _FOLLOWERS[operator](node, *operands, **attributes)
    return result


@rule("Softmax", "LogSoftmax")
def softmax(node: Node, x: Signal, *, axis: int | None = None) -> Scores:
    if node.opset < 13:  # everything from the axis on is one group
        group = math.prod(x.shape[1 if axis is None else axis :])
    else:
        group = _group(x.shape, -1 if axis is None else axis)
    if group == 1:
        raise UnsupportedError(
            "a softmax of one value is constant; check its axis, or use a sigmoid"
        )
    head: Head = "softmax" if node.proto.op_type == "Softmax" else "log_softmax"
    return Scores(x, node.proto.input[0], str(node), head, x.shape, group)


@rule("Sigmoid")
def sigmoid(node: Node, x: Signal) -> Scores:
    return Scores(x, node.proto.input[0], str(node), "sigmoid", x.shape)


@rule("ArgMax")
def arg_max(
    node: Node, x: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Scores | None:
    require("select_last_index", select_last_index, 0)
    if isinstance(x, Signal):
        x = Scores(x, node.proto.input[0], str(node), None, x.shape)
    group = _group(x.shape, axis) * x.logits.size // math.prod(x.shape)
    if x.numeric or x.complement or x.group not in (0, group) or x.shape[axis] == 1:
        return None
    shape = np.zeros(x.shape, bool).any(axis, keepdims=bool(keepdims)).shape
    return replace(x, shape=shape, group=group, numeric=_tensor(node, x), is_label=True)


@rule("ai.onnx.ml.ZipMap")
def zip_map(
    node: Node, x: Any, *, classlabels_int64s: Any = None, classlabels_strings: Any = None
) -> Scores | None:
    if isinstance(x, Signal):
        x = Scores(x, node.proto.input[0], str(node), None, x.shape)
    classes = tuple(classlabels_int64s or classlabels_strings)
    return None if x.numeric else replace(x, numeric=_tensor(node, x), classes=classes)


@rule("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    node: Node,
    x: Signal,
    *,
    coefficients: list[float],
    intercepts: Any = 0.0,
    classlabels_ints: Any = None,
    classlabels_strings: Any = None,
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Scores, Scores]:
    """`multi_class` records how the model was trained, and has no effect on its values."""
    heads: dict[str, Head | None] = {"NONE": None, "SOFTMAX": "softmax", "LOGISTIC": "sigmoid"}
    require("post_transform", post_transform, *heads)
    classes = tuple(classlabels_ints or classlabels_strings)
    if len(coefficients) != len(classes) * x.shape[-1]:
        raise UnsupportedError(
            "it needs one row of coefficients per class; export it with skl2onnx"
        )
    logits = (
        x.reshape(-1, x.shape[-1]) @ np.reshape(coefficients, (len(classes), -1)).T + intercepts
    )

    # The logits exist only inside this node, so a twin with no transform exposes them for replay.
    twin = type(node.proto)()
    twin.CopyFrom(node.proto)
    twin.name, twin.output[:] = "", [f"{name}/untransformed" for name in node.proto.output]
    for attribute in twin.attribute:
        if attribute.name == "post_transform":
            attribute.s = b"NONE"
    node.findings.extra_nodes.append(twin)

    head, name = heads[post_transform], twin.output[1]
    scores = Scores(logits, name, str(node), head, logits.shape, len(classes), classes=classes)
    numeric = Tensor(node.proto.output[1], logits.shape, "float32")
    return replace(scores, shape=logits.shape[:1], numeric=numeric, is_label=True), scores


def _cast(node: Node, x: Scores, *, to: int, **unused: Any) -> Scores | None:
    return x if x.is_label or numpy_type(to).kind == "f" else None


@rule("Log", variable=0)
def _log(node: Node, x: Scores) -> Scores | None:
    return replace(x, head="log_softmax") if x.head == "softmax" and not x.numeric else None


@rule("Exp", variable=0)
def _exp(node: Node, x: Scores) -> Scores | None:
    return replace(x, head="softmax") if x.head == "log_softmax" and not x.numeric else None


def _gather(node: Node, x: Any, indices: Any, *, axis: int = 0) -> Scores | None:
    """The names of classes, or an index that takes every score in order, such as `p[:, 0]`."""
    if isinstance(indices, Scores):
        return _class_names(node, x, indices)
    places = np.arange(math.prod(x.shape))
    taken = np.take(places.reshape(x.shape), indices, axis)
    return replace(x, shape=taken.shape) if np.array_equal(taken.ravel(), places) else None


@rule("ai.onnx.ml.Normalizer", variable=0)
def _normalizer(node: Node, x: Scores, *, norm: str = "MAX") -> Scores | None:
    """Probabilities already add up to one."""
    return (
        x if (x.head, norm, x.shape[-1]) == ("softmax", "L1", x.group) and not x.numeric else None
    )


def _absolute(node: Node, x: Scores) -> Scores | None:
    return x if _is_probability(x) else None


def _total(node: Node, x: Scores, axes: Any = (), *, keepdims: int = 1) -> Scores | None:
    if not (_is_probability(x) and x.shape[1:] == (2,) and keepdims):
        return None
    total = replace(x, shape=(x.shape[0], 1), numeric=_tensor(node, x), excerpt="total")
    return total if integers(axes) in ([1], [-1]) and not x.complement else None


def _share(node: Node, x: Any, total: Any) -> Scores | None:
    """Two sigmoids over their total, which is 1 if their logits prove to be opposites."""
    is_total = isinstance(total, Scores) and total.excerpt == "total"
    if not (is_total and _is_probability(x) and x.logits is total.logits):
        return None
    node.findings.needs_opposite_logits = str(node)
    return x if (x.shape, total.shape) == ((len(x.logits.cells), 2), (x.shape[0], 1)) else None


def _part(node: Node, x: Any, *operands: Any, **attributes: Any) -> Scores | None:
    """Some of the scores, such as the column of one class."""
    if not isinstance(x, Scores) or x.numeric or x.complement:
        return None
    shape = RULES[node.key].lower(node, np.zeros(x.shape), *operands, **attributes).shape
    return replace(x, shape=shape, numeric=_tensor(node, x), excerpt="part")


def _extract(node: Node, x: Any, indices: Any) -> Scores | None:
    return (_class_names if isinstance(indices, Scores) else _part)(node, x, indices)


def _complement(node: Node, one: Any, p: Any) -> Scores | None:
    if isinstance(one, np.ndarray) and one.size == 1 and one.item() == 1 and _is_probability(p):
        return replace(p, complement=not p.complement)
    return None


def _pair(node: Node, *parts: Any, axis: int) -> Scores | None:
    """[1 - p, p]: both classes of a single logit."""
    if len(parts) != 2 or not all(map(_is_probability, parts)):
        return None
    no, yes = parts
    if no.logits is not yes.logits or (no.complement, yes.complement) != (True, False):
        return None
    if yes.shape[-1] != 1 or axis not in (-1, len(yes.shape) - 1):
        return None
    return replace(yes, shape=(*yes.shape[:-1], 2), group=1)


def _class_names(node: Node, names: Any, label: Any) -> Scores | None:
    if not (isinstance(names, np.ndarray) and names.ndim == 1 and label.is_label):
        return None
    order = list(label.classes or range(len(names)))
    return replace(label, classes=tuple(names[order].tolist()))


def _is_probability(x: Any) -> bool:
    return isinstance(x, Scores) and x.head == "sigmoid" and not x.numeric and not x.group


def _group(shape: tuple[int, ...], axis: int) -> int:
    """The length of an axis whose entries are neighbours in memory."""
    if math.prod(shape[axis:]) != shape[axis]:
        raise UnsupportedError(
            "it compares only some of the outputs with each other; export the network without it"
        )
    return shape[axis]


def _tensor(node: Node, x: Scores) -> Tensor:
    return Tensor(node.proto.input[0], x.shape, node.findings.dtype.name)


_FOLLOWERS: dict[str, Callable[..., Scores | None]] = {
    "Abs": _absolute,
    "ArgMax": arg_max,
    "ArrayFeatureExtractor": _extract,
    "Cast": _cast,
    "Concat": _pair,
    "Div": _share,
    "Exp": _exp,
    "Gather": _gather,
    "Log": _log,
    "Normalizer": _normalizer,
    "ReduceSum": _total,
    "Slice": _part,
    "Sub": _complement,
    "ZipMap": zip_map,
}
