"""A VNN-LIB property matched to a network."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reluproof.frontends.vnnlib.batch import whole_batch
from reluproof.frontends.vnnlib.cases import to_query
from reluproof.frontends.vnnlib.declarations import Declarations
from reluproof.frontends.vnnlib.formula import rewrite
from reluproof.frontends.vnnlib.heads import DroppedHead
from reluproof.frontends.vnnlib.labels import label_values, on_scores
from reluproof.frontends.vnnlib.parser import Property
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError, UnsupportedError
from reluproof.ir.metadata import Tensor
from reluproof.ir.network import Network
from reluproof.ir.query import Case, Query, Region


@dataclass(frozen=True, eq=False)
class BoundQuery:
    name: str
    declarations: Declarations
    network: Network  # the one given, or all of its fixed batch if the query declares that
    query: Query  # over the input and the logits of `network`
    as_written: Query  # over the model's own outputs: the same object unless a head was dropped
    head: DroppedHead | None
    labels: tuple[float, ...] | None  # of the classes, if Y_0 is the model's label output
    float_type: str | None  # declared by a 2.0 query, and the model's own

    @cached_property
    def reads_head(self) -> bool:
        """Whether anything is asserted about the outputs of a dropped head."""
        matrices = (case.constraints.on_output for case in self.as_written.cases)
        return bool(self.head) and any(np.any(matrix) for matrix in matrices if matrix is not None)

    @property
    def to_search(self) -> Query:
        """`query`, widened to cover its numbers as a declared float type would round them."""
        return _widened(self.query, self.float_type) if self.float_type else self.query


def bind(written: Property, network: Network) -> BoundQuery:
    try:
        return _bind(written, network)
    except InputError as error:
        raise type(error)(f"{written.name}: {error}") from None


def _bind(written: Property, network: Network) -> BoundQuery:
    declarations, source = written.declarations, network.metadata.onnx
    inputs, outputs = _model_tensors(network)
    copies = source.copies if source else 1
    width = _size(outputs) // copies
    head = network.metadata.head and DroppedHead(
        network.metadata.head, width, paired=width == 2 * network.output_size
    )
    if declarations.input_count > network.input_size:
        network = whole_batch(network)
    else:
        inputs, outputs = _one_sample(inputs, copies), _one_sample(outputs, copies)
    formula, labels = written.formula, None
    if declarations.network_name is None:
        _check_scalars(declarations, _size(inputs), _size(outputs))
        declared_outputs = -min(0, *declarations.scalars.values())
        if labels := label_values(network, declared_outputs, _size(outputs)):
            formula = on_scores(formula, labels)
    else:
        _check_tensors("input", declarations.inputs, inputs)
        _check_tensors("output", declarations.outputs, outputs)

    lower = _edges(written.lower, network.input_size, -math.inf)
    upper = _edges(written.upper, network.input_size, math.inf)
    query = as_written = to_query(formula, lower, upper, _size(outputs))
    if head:
        query = to_query(rewrite(formula, head.to_logits), lower, upper, network.output_size)
    types = {tensor.dtype for tensor in declarations.inputs + declarations.outputs} - {"real"}
    float_type = network.metadata.dtype if types else None
    return BoundQuery(
        written.name, declarations, network, query, as_written, head, labels, float_type
    )


@np.errstate(over="ignore")
def _widened(query: Query, dtype: str) -> Query:
    def rounded(values: Array) -> Array:
        stored = values.astype(dtype)
        return np.where(np.isfinite(stored), stored, values)

    cases = []
    for region, groups in query.by_region().items():
        lower, upper = region.lower, region.upper
        wider = Region(np.minimum(lower, rounded(lower)), np.maximum(upper, rounded(upper)))
        for rows in groups:
            limit = np.maximum(rows.limit, rounded(rows.limit))
            cases.append(Case(wider, replace(rows, limit=limit)))
    return Query(tuple(cases))


def _model_tensors(network: Network) -> tuple[list[Tensor], list[Tensor]]:
    if source := network.metadata.onnx:
        return list(source.inputs), list(source.outputs)
    dtype = network.metadata.dtype
    return [Tensor("X", network.input_shape, dtype)], [Tensor("Y", (network.output_size,), dtype)]


def _one_sample(tensors: list[Tensor], copies: int) -> list[Tensor]:
    if copies == 1:
        return tensors
    return [t._replace(shape=(t.shape[0] // copies, *t.shape[1:])) for t in tensors]


def _size(tensors: list[Tensor]) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors)


def _edges(bounds: dict[int, float], size: int, default: float) -> Array:
    edges = np.full(size, default)
    edges[list(bounds)] = list(bounds.values())
    return edges


def _check_scalars(declarations: Declarations, inputs: int, outputs: int) -> None:
    variables = set(declarations.scalars.values())
    advice = "is the query meant for this network?"
    if (last := max(variables)) >= inputs:
        raise InputError(f"X_{last} is declared, but the network has {inputs} inputs; {advice}")
    if (last := ~min(variables)) >= outputs:
        raise InputError(f"Y_{last} is declared, but the network has {outputs} outputs; {advice}")
    if missing := set(range(inputs)) - variables:
        raise InputError(
            f"X_{min(missing)} is not declared, but the network has {inputs} inputs; {advice}"
        )


def _check_tensors(role: str, declared: list[Tensor], actual: list[Tensor]) -> None:
    if len(declared) != len(actual):
        raise InputError(
            f"the query declares {len(declared)} {role}s, but the model has {len(actual)}: "
            + ", ".join(f"{tensor.name!r} {list(tensor.shape)}" for tensor in actual)
        )
    for ours, theirs in zip(declared, actual, strict=True):
        long_axes = [[size for size in tensor.shape if size != 1] for tensor in (ours, theirs)]
        either_is_flat = min(map(len, long_axes)) <= 1 and _size([ours]) == _size([theirs])
        if long_axes[0] != long_axes[1] and not either_is_flat:
            raise InputError(
                f"the {role} {ours.name} has shape {list(ours.shape)}, but the model's has "
                f"{list(theirs.shape)}, with any dynamic axis set to 1; declare that shape"
            )
        if ours.dtype not in ("real", theirs.dtype):
            raise UnsupportedError(
                f"the {role} {ours.name} is declared as {ours.dtype}, but the model's is "
                f"{theirs.dtype}; declare it as {theirs.dtype} or real"
            )
