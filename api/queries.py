"""Deciding a VNN-LIB query."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.arguments import as_options, deadline_after, refuse_to_overwrite, writable_path
from reluproof.cores import one_core
from reluproof.frontends.limits import FilePath
from reluproof.frontends.networks import load_network
from reluproof.frontends.nnet import is_in_normalised_units
from reluproof.frontends.vnnlib import BoundQuery, Property, bind, read_property
from reluproof.frontends.vnnlib.assignments import Assignment
from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError
from reluproof.ir.network import Layer, Network
from reluproof.logs import logger
from reluproof.query_results import QueryResult
from reluproof.restate import describe_network
from reluproof.search.answer import Answer, Status
from reluproof.search.options import Feasibility, Options
from reluproof.search.verifier import Verifier
from reluproof.verify.replay import replay_outputs, replays
from reluproof.verify.witness import Witness, judge_query


def verify_query(
    query: FilePath,
    network: Any,
    *,
    time_limit: float | None = None,
    certificate: FilePath | None = None,
    **options: Any,
) -> QueryResult:
    """Find a point that meets all assertions of a VNN-LIB file, or prove that there is none.

    Args:
        network: A loaded network, or anything that `load_network` takes.
        time_limit: Seconds for the whole call, loading included.
        certificate: A file to save the proof of `unsat` in, which is then re-checked.
        options: `strategy`, `attack`, `tightening_algorithm`, `backend`, `arithmetic`, `jobs` and
            the other settings of the search, as for `find_adversarial_example`.
    """
    deadline = deadline_after(time_limit)
    path = None if certificate is None else writable_path(certificate)
    refuse_to_overwrite(path, [query, network])
    return verify_property(read_property(query), network, as_options(**options), deadline, path)


def verify_property(
    written: Property, network: Any, options: Options, deadline: Deadline, certificate: Path | None
) -> QueryResult:
    started = time.perf_counter()
    if not isinstance(network, Network):
        bound = bind_model(written, partial(load_network, network))
    elif _is_normalised(bound := bind(written, network)):
        raise InputError(
            f"{written.name} is in normalised units, outside the raw input range of "
            f"{network.name}; load the network with raw_units=False"
        )
    options = options_for(bound, replace(options, certify=certificate is not None))
    question = describe(bound, options)
    with one_core():
        answer = decide(bound, Verifier(bound.network, options), options, deadline)
        if certificate and answer.certificate:
            from reluproof.certificates import certified

            answer = certified(answer, bound.network, certificate, question)
    return to_result(bound, answer, question, certificate, time.perf_counter() - started)


def bind_model(written: Property, load: Callable[..., Network]) -> BoundQuery:
    """`load` takes the keywords of `load_network`, so that the model can be fitted to the query."""
    bound = bind(written, _sized_for(written, load))
    if _is_normalised(bound):
        logger.warning("%s is in normalised units, so the .nnet header is left out", written.name)
        return bind(written, load(raw_units=False))
    return bound


def _is_normalised(bound: BoundQuery) -> bool:
    regions = bound.query.by_region()
    return bool(regions) and all(
        is_in_normalised_units(bound.network, region.lower, region.upper) for region in regions
    )


def _sized_for(written: Property, load: Callable[..., Network]) -> Network:
    """The model as it usually loads, or else with the sizes that a 2.0 query gives its axes."""
    shapes = tuple(tensor.shape for tensor in written.declarations.inputs)
    try:
        network = load()
    except InputError:
        if not shapes:
            raise
        return load(input_shapes=shapes)
    source = network.metadata.onnx
    if source and written.declarations.input_count > network.input_size * source.copies and shapes:
        return load(input_shapes=shapes)
    return network


def options_for(bound: BoundQuery, options: Options) -> Options:
    if bound.float_type is None:
        return options
    if options.arithmetic not in ("real", bound.float_type):
        raise InputError(
            f"{bound.name} declares {bound.float_type}; leave out arithmetic {options.arithmetic}"
        )
    return replace(options, arithmetic=bound.float_type)


def describe(bound: BoundQuery, options: Options) -> dict[str, Any]:
    """The question as JSON data."""
    return describe_network(bound.network) | {
        "query": bound.name,
        "vnnlib_version": "1.0" if bound.declarations.network_name is None else "2.0",
        "cases": len(bound.query.cases),
        "boxes": len(bound.query.by_region()),
        "arithmetic": options.arithmetic,
    }


def decide(bound: BoundQuery, verifier: Verifier, options: Options, deadline: Deadline) -> Answer:
    """The search's answer, kept only if it also holds for the model as the user runs it."""
    answer = verifier.solve(bound.to_search, partial(_judge, bound), Feasibility(), deadline)
    metadata = bound.network.metadata
    if answer.witness:
        witness = answer.strict_witness or answer.witness
        if witness.replayed is not False:
            return replace(answer, witness=witness)
        reason = (
            f"a point meets the query in real arithmetic, but its {metadata.dtype} replay in "
            "onnxruntime disagrees; the property fails there only by less than rounding"
        )
        return replace(
            answer, status=Status.UNKNOWN, witness=None, candidate=witness, reason=reason
        )
    if answer.status is Status.ROBUST and options.arithmetic != "real" and bound.reads_head:
        reason = (
            f"unsat if the final {metadata.head} is exact, but its {options.arithmetic} rounding "
            "is not bounded; ask in real arithmetic, or export the model without that operator"
        )
        return replace(answer, status=Status.UNKNOWN, proof=None, certificate=None, reason=reason)
    return answer


def _judge(bound: BoundQuery, point: Array, parameters: Array) -> Witness:
    network = bound.network
    witness = judge_query(network, bound.query, point)
    if bound.float_type and not witness.holds:
        witness = judge_query(network, bound.query, point := _within_written_box(bound, point))
    if not (witness.holds and bound.reads_head and network.metadata.onnx):
        return witness
    # The head rounds too, so what counts is the query as written, on the model's own outputs.
    runs = (_flat(run.outputs) for run in replays(network, point))
    constants = (Network((Layer((), outputs),), network.input_shape) for outputs in runs)
    agrees = all(judge_query(constant, bound.as_written, point).holds for constant in constants)
    return replace(witness, replayed=agrees)


def _within_written_box(bound: BoundQuery, point: Array) -> Array:
    """A point on an edge that only rounding made, moved to the next float inside."""
    box = min(
        bound.query.by_region(),
        key=lambda region: abs(np.clip(point, region.lower, region.upper) - point).max(),
    )
    stored = point.astype(bound.float_type)
    inward = np.where(point < box.lower, np.inf, np.where(point > box.upper, -np.inf, stored))
    # An interval that holds no such float keeps its real value.
    return np.clip(np.nextafter(stored, inward.astype(stored.dtype)), box.lower, box.upper)


def _flat(outputs: tuple[Array, ...]) -> Array:
    return np.concatenate([np.ravel(output) for output in outputs], dtype=np.float64)


def to_result(
    bound: BoundQuery,
    answer: Answer,
    question: dict[str, Any],
    certificate: Path | None,
    seconds: float,
) -> QueryResult:
    undecided = "timed-out" if answer.timed_out else "unknown"
    return QueryResult(
        verdict={Status.ADVERSARIAL: "sat", Status.ROBUST: "unsat"}.get(answer.status, undecided),
        proof=answer.proof,
        reason=answer.reason,
        decided_by=None if answer.status is Status.UNKNOWN else answer.decided_by,
        assignment=_assignment(bound, answer.witness) if answer.witness else None,
        witness=answer.witness,
        candidate=answer.candidate,
        question=question,
        certificate=certificate if answer.certificate else None,
        seconds=seconds,
    )


def _assignment(bound: BoundQuery, witness: Witness) -> Assignment:
    point = witness.perturbed_input.ravel()
    if replayed := replay_outputs(bound.network, point):
        outputs = _flat(replayed)
    else:
        outputs = bound.head.apply(witness.output) if bound.head else witness.output
    if bound.labels:
        outputs = np.array([bound.labels[outputs.argmax()]])
    return Assignment.of(bound.declarations, point, outputs)
