"""A 1.0 query on a model whose first output is a class label, as scikit-learn's is."""

from functools import partial
from numbers import Real

from reluproof.frontends.vnnlib.formula import (
    All,
    AnyOf,
    Formula,
    Row,
    add,
    compare,
    join,
    multiply,
    rewrite,
)
from reluproof.ir.errors import UnsupportedError
from reluproof.ir.network import Network


def label_values(network: Network, declared: int, scores: int) -> tuple[float, ...] | None:
    """The label of each class, if the `declared` outputs can only mean the label."""
    source = network.metadata.onnx
    if source is None or declared in (0, scores):
        return None
    from reluproof.frontends.onnx_import.protos import messages, numpy_type

    first = messages().ModelProto.FromString(source.model).graph.output[0].type.tensor_type
    if not first.elem_type or numpy_type(first.elem_type).kind == "f":
        return None
    classes = network.classes or range(scores)
    if declared > 1 or len(classes) != scores or not all(isinstance(c, Real) for c in classes):
        raise UnsupportedError(
            f"the model's first output is a label; declare its {scores} scores as Y_0 to "
            f"Y_{scores - 1} and compare those"
        )
    return tuple(map(float, classes))


def on_scores(formula: Formula, labels: tuple[float, ...]) -> Formula:
    """A formula about the label Y_0 as one about the scores, whose first maximum picks it."""
    cases = []
    for winner, label in enumerate(labels):
        rivals = (rival for rival in range(len(labels)) if rival != winner)
        wins = [Row({~rival: 1, ~winner: -1}, 0.0, strict=rival < winner) for rival in rivals]
        cases.append(join(All, [*wins, rewrite(formula, partial(_with_label, label))]))
    return join(AnyOf, cases)


def _with_label(label: float, row: Row) -> Formula:
    terms = dict(row.terms)
    factor = terms.pop(~0, 0.0)
    return compare(terms, add(row.limit, multiply(factor, -label)), row.strict)
