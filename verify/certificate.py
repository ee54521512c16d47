"""Checks a certificate: no solver, no search, and no code of the passes that produced it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.certificate import Certificate, Lemmas, Proof, ReluTree, Round
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Dense
from reluproof.ir.query import Constraints, Region
from reluproof.verify.certificate_bounds import MARGIN, Bounds, in_float_type
from reluproof.verify.certificate_multipliers import (
    Invalid,
    Listing,
    require,
    require_indexes,
)
from reluproof.verify.certificate_trees import refuted_by_relu_tree, require_input_tree


def fault_in(certificate: Certificate, network: Network) -> str | None:
    """Why the certificate does not prove its claim about the network; None if it does."""
    arithmetic, groups = certificate.arithmetic, certificate.query.by_region()
    try:
        require(certificate.network == network.digest, "it is about another network")
        require(arithmetic in ("real", "float16", "float32", "float64"), "unknown arithmetic")
        require(len(groups) == len(certificate.proofs), "a region has no proof")
        # An overflow gives NaN or an infinity, and every test below fails on those.
        with np.errstate(all="ignore"):
            for (region, cases), proof in zip(groups.items(), certificate.proofs, strict=True):
                _check_region(network, arithmetic, region, cases, proof)
    except (Invalid, OverflowError) as fault:
        return str(fault)
    except (ValueError, IndexError, TypeError) as error:
        return f"its arrays do not fit together ({error})"
    return None


def _check_region(
    network: Network, arithmetic: str, region: Region, cases: list[Constraints], proof: Proof
) -> None:
    shape = (network.input_size,)
    require(region.is_box and region.lower.shape == region.upper.shape == shape, "not an input box")
    if (region.lower > region.upper).any():
        return
    require(region.is_bounded, "the box is not finite")
    rows, members = _rows_layer(network, cases)
    layers = list(network.layers)
    if arithmetic != "real":
        layers = [in_float_type(layer, arithmetic) for layer in layers]
    box = np.array([[region.lower], [region.upper]], float)
    bounds = _enclose([*layers, rows], box, None, ())
    if arithmetic != "real":
        largest = max(bounds.largest, abs(box).max())
        require(largest < float(np.finfo(arithmetic).max), f"values may overflow {arithmetic}")
    is_open = ~_plainly_refuted(bounds, members)
    for step in proof:
        if isinstance(step, Round):
            bounds = _enclose(bounds.layers, box, bounds, step.lemmas)
            is_open &= ~_plainly_refuted(bounds, members)
        elif isinstance(step, ReluTree):
            is_open &= ~refuted_by_relu_tree(step, bounds, members)
        elif is_open.any():
            require_input_tree(step, bounds, members, is_open)
            is_open[:] = False
    require(not is_open.any(), f"case {is_open.argmax()} is not refuted")


def _rows_layer(network: Network, cases: list[Constraints]) -> tuple[Layer, Array]:
    """A layer for the excess of every row over its limit, and the rows of each case."""
    cases = [rows if len(rows) else Constraints(np.ones(1)) for rows in cases]
    terms = []
    for source, name, width in (
        (0, "on_input", network.input_size),
        (len(network.layers), "on_output", network.output_size),
    ):
        parts = [(getattr(rows, name), (len(rows), width)) for rows in cases]
        require([part is None or part.shape == shape for part, shape in parts], "misshapen rows")
        if any(part is not None for part, _ in parts):
            filled = [np.zeros(shape) if part is None else part for part, shape in parts]
            terms.append(Term(source, Dense(np.vstack(filled, dtype=float))))
    limit = np.concatenate([rows.limit for rows in cases], dtype=float)
    errors = [rows.relative_error for rows in cases]
    require(limit.ndim == 1 and all(error >= 0 for error in errors), "misshapen limits")
    owner = np.repeat(np.arange(len(cases)), [len(rows) for rows in cases])
    layer = Layer(tuple(terms), -limit, False, max(errors), max(errors) * abs(limit))
    return layer, owner == np.arange(len(cases))[:, None]


def _enclose(
    layers: Sequence[Layer], box: Array, known: Bounds | None, lemmas: Sequence[Lemmas]
) -> Bounds:
    bounds = Bounds(layers, [box])
    for index in range(len(layers)):
        bounds.extend(known.ranges[index + 1] if known else None)
        for batch in lemmas:
            if batch.layer == index:
                _apply(batch, bounds)
    return bounds


def _apply(lemmas: Lemmas, bounds: Bounds) -> None:
    """Each bound is recomputed, so a wrong lemma is merely useless."""
    index, position, found = lemmas.layer, lemmas.position, lemmas.multipliers
    require_indexes(position, bounds.layers[index].size, "the neurons of a lemma")
    require(found.outputs.shape == (len(position), 1) and (abs(found.outputs) == 1).all(), "signs")
    signs = found.outputs[:, 0].astype(float)
    forms = partial(bounds.neuron_forms, index, position, signs, np.zeros(len(signs), int))
    least = Listing(bounds, lemmas.neurons, index).value(found, forms) - MARGIN
    low, high = bounds.ranges[index + 1][:, 0]
    np.maximum.at(low, position[signs > 0], least[signs > 0])
    np.minimum.at(high, position[signs < 0], -least[signs < 0])


def _plainly_refuted(bounds: Bounds, members: Array) -> Array:
    """The cases with a row whose linear bound is positive."""
    rows = np.arange(members.shape[1])
    least = bounds.neuron_minima(rows, np.ones(len(rows)), 0 * rows)
    return np.asarray((members & (least > MARGIN)).any(1))
