"""No false claim is accepted, whatever is done to a certificate that was valid."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
from certificates.proofs import KINDS, proved
from hypothesis import given
from hypothesis import strategies as st

import reluproof as rp
from reluproof.frontends.certificate import write_certificate
from reluproof.ir.certificate import (
    Certificate,
    InputTree,
    Leaves,
    Multipliers,
    Neurons,
    ReluTree,
    Round,
)
from reluproof.ir.query import Case, Query
from support.random_networks import generators
from support.small_networks import chain, two_logits

seeds = st.integers(0, 4)
excesses = st.floats(-12, 0).map(lambda power: 10**power)
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def fault(tmp_path_factory):
    """Why the certificate is rejected once it is saved; None if it is accepted."""
    path = tmp_path_factory.mktemp("certificates") / "proof"

    def check(certificate, network):
        with path.open("wb") as file:
            write_certificate(certificate, file, {})
        result = rp.check_certificate(path, network)
        assert result.valid == (result.reason is None)
        return result.reason

    return check


def at_radius(certificate, x, radius):
    region = rp.Region(x - radius, x + radius)
    cases = tuple(Case(region, case.constraints) for case in certificate.query.cases)
    return replace(certificate, query=Query(cases))


def at_margin(certificate, margin):
    cases = certificate.query.cases
    rows = (replace(c.constraints, limit=np.full(len(c.constraints), -margin)) for c in cases)
    return replace(certificate, query=Query(tuple(Case(cases[0].region, own) for own in rows)))


def multiplier_arrays(certificate):
    """Pairs (name, array) of the certificate's own arrays, to be changed in place."""
    match certificate.proofs[0]:
        case [InputTree() as tree]:
            return [("weights", tree.weights), ("guides", tree.guides)]
        case [ReluTree(leaves=batches) | Round(lemmas=batches)]:
            named = (pair for batch in batches for pair in vars(batch.multipliers).items())
            return [(name, array) for name, array in named if array is not None and array.size]
    return []


@every_kind
@given(seeds)
def test_the_claim_as_made_is_accepted(fault, kind, seed):
    claim, certificate = proved(kind, seed)
    assert fault(certificate, claim.subject.network) is None
    assert fault(at_margin(certificate, claim.margin), claim.subject.network) is None


@every_kind
@given(seeds, excesses)
def test_moved_to_a_radius_with_a_witness(fault, kind, seed, excess):
    claim, certificate = proved(kind, seed)
    moved = at_radius(certificate, claim.subject.x, claim.least_distance * (1 + excess))
    assert fault(moved, claim.subject.network)


@every_kind
@given(seeds, st.just(0) | excesses)
def test_moved_to_a_margin_with_a_witness(fault, kind, seed, excess):
    claim, certificate = proved(kind, seed)
    margin = math.nextafter(float(claim.top) - excess, -math.inf)
    assert fault(at_margin(certificate, margin), claim.subject.network)


@every_kind
@given(seeds, excesses)
def test_moved_to_a_network_with_a_witness(fault, kind, seed, excess):
    claim, certificate = proved(kind, seed)
    *hidden, (weights, bias) = claim.subject.layers
    is_target = np.isin(range(len(bias)), claim.subject.targets)
    network = chain(*hidden, (weights, bias + is_target * (claim.margin - claim.top + excess)))
    assert "another network" in fault(certificate, network)
    reason = fault(replace(certificate, network=network.digest), network)
    assert reason and "another network" not in reason


@pytest.mark.parametrize("kind", KINDS[1:])
@given(seeds, generators, st.sampled_from([0, 1e-3, 0.9, 1.1, 1e3, 1e30]))
def test_no_multipliers_prove_a_false_claim(fault, kind, seed, random, factor):
    claim, certificate = copy.deepcopy(proved(kind, seed))
    arrays = multiplier_arrays(certificate)
    chosen = random.choice([name for name, _ in arrays])
    for name, array in arrays:
        with np.errstate(over="ignore"):
            array *= factor * random.uniform(0.99, 1, array.shape) if name == chosen else 1
    assert fault(at_margin(certificate, float(claim.top) - 1e-9), claim.subject.network)


@pytest.mark.parametrize("kind", KINDS[1:])
@given(seeds, generators, st.sampled_from([math.nan, math.inf, -math.inf]))
def test_one_multiplier_that_is_not_finite(fault, kind, seed, random, number):
    claim, certificate = copy.deepcopy(proved(kind, seed))
    arrays = multiplier_arrays(certificate)
    _, array = arrays[random.integers(len(arrays))]
    array.flat[random.integers(array.size)] = number
    assert fault(certificate, claim.subject.network)


@pytest.mark.parametrize(
    ("kind", "signed"),
    [
        ("input tree", "weights"),
        ("relu tree", "outputs"),
        ("quadratic", "outputs"),
        ("quadratic", "curvature"),
        ("quadratic", "convexifier"),
    ],
)
@given(seeds, generators, excesses)
def test_one_negative_multiplier(fault, kind, signed, seed, random, size):
    claim, certificate = copy.deepcopy(proved(kind, seed))
    arrays = [array for name, array in multiplier_arrays(certificate) if name == signed]
    array = arrays[random.integers(len(arrays))]
    array.flat[random.integers(array.size)] = -size
    assert fault(certificate, claim.subject.network)


@given(seeds)
def test_lemmas_with_the_wrong_signs(fault, seed):
    claim, certificate = copy.deepcopy(proved("lemma", seed))
    for name, array in multiplier_arrays(certificate):
        array *= -1 if name == "neurons" else 1
    assert "not refuted" in fault(certificate, claim.subject.network)


def test_a_negative_weight_cannot_refute_a_case_that_always_holds(fault):
    network, none, root = two_logits(), np.zeros(0, int), np.zeros(1, int)
    rows = rp.Constraints(np.zeros(1), on_output=np.array([[1.0, -1.0]]))
    query = Query((Case(rp.Region(np.array([0.1]), np.array([0.2])), rows),))
    weights, no_boxes = -np.ones((1, 1)), np.zeros((0, 1))
    leaves = Leaves(root, Multipliers(weights, np.zeros((1, 0))))
    for tree in (
        ReluTree(Neurons(none, none, np.zeros(0)), none, none, none, (leaves,)),
        InputTree(root, weights, np.zeros((1, 1)), none, no_boxes, no_boxes, none, none),
    ):
        forged = Certificate(network.digest, "real", query, ((tree,),))
        assert "negative" in fault(forged, network)


@pytest.mark.parametrize("kind", ["relu tree", "quadratic"])
@given(seeds, generators)
def test_a_dropped_leaf_of_a_relu_tree(fault, kind, seed, random):
    claim, certificate = proved(kind, seed)
    ((tree,),) = certificate.proofs
    dropped = random.choice(np.concatenate([batch.node for batch in tree.leaves]))
    leaves = tuple(
        Leaves(batch.node[kept], batch.multipliers[kept])
        for batch in tree.leaves
        if (kept := batch.node != dropped).any()
    )
    pruned = replace(certificate, proofs=((replace(tree, leaves=leaves),),))
    assert "not refuted" in fault(pruned, claim.subject.network)


@given(seeds, generators)
def test_a_dropped_leaf_of_an_input_tree(fault, seed, random):
    claim, certificate = proved("input tree", seed)
    ((tree,),) = certificate.proofs
    kept = tree.bounded != random.choice(np.setdiff1d(tree.bounded, tree.parent))
    by_box = {name: getattr(tree, name)[kept] for name in ("bounded", "weights", "guides")}
    tree = replace(tree, **by_box)
    reason = fault(replace(certificate, proofs=((tree,),)), claim.subject.network)
    assert "neither refuted nor split" in reason


@given(seeds)
def test_an_input_tree_whose_boxes_leave_a_gap(fault, seed):
    claim, certificate = proved("input tree", seed)
    ((tree,),) = certificate.proofs
    tree = replace(tree, lower=tree.lower + 1e-3 * (tree.upper - tree.lower))
    assert "shrunk too far" in fault(replace(certificate, proofs=((tree,),)), claim.subject.network)


@pytest.mark.parametrize("kind", KINDS[1:])
@given(seeds)
def test_a_dropped_proof(fault, kind, seed):
    claim, certificate = proved(kind, seed)
    assert "not refuted" in fault(replace(certificate, proofs=((),)), claim.subject.network)
