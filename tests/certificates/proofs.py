"""A valid certificate of each kind, for a claim whose exact limits are known."""

import math
import tempfile
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from soundness.families import bent, random_layers
from soundness.planes import Plane
from soundness.questions import Subject

import reluproof as rp
from reluproof.frontends.certificate import read_certificate
from reluproof.ir.certificate import Certificate, InputTree, ReluTree, Round
from support.exact_plane import highest
from support.small_networks import chain

KINDS = "plain", "input tree", "relu tree", "lemma", "quadratic"
_TRIES = 60


class Claim(NamedTuple):
    """No target leads by `margin` within `radius` of x. The best leads by exactly `top`."""

    subject: Subject
    radius: float
    margin: float
    top: Fraction
    least_distance: float | None  # at which a target does lead by the margin


class Proved(NamedTuple):
    claim: Claim
    certificate: Certificate


def kind_of(proof):
    """None for a mixture."""
    if not proof:
        return "plain"
    match proof:
        case [InputTree() as tree] if len(tree.parent):
            return "input tree"
        case [Round()]:
            return "lemma"
        case [ReluTree() as tree]:
            if any(leaves.multipliers.curvature is not None for leaves in tree.leaves):
                return "quadratic"
            return "relu tree" if len(tree.parent) else None
    return None


def _linear_limit(subject, radius):
    """The least margin that plain linear bounds refute, where there are two classes."""
    sign = 2 * subject.targets[0] - 1
    *hidden, (weights, bias) = subject.layers
    lead = chain(*hidden, (sign * np.diff(weights, axis=0), sign * np.diff(bias)))
    return rp.compute_bounds(lead, subject.x - radius, subject.x + radius, "linear").output.upper[0]


def _claim(kind, random):
    if kind == "quadratic":
        question = next(bent(random))
        radius, share = question.region.radius, random.uniform(1.02, 1.2)
        margin = 44 * radius * share
        return Claim(question.subject, radius, margin, Fraction(44 * radius), margin / 44)
    copies = 1 if kind == "input tree" else 8
    layers = random_layers(random, [4, 4])
    if kind == "lemma":
        layers[-1] = [part[:2] for part in layers[-1]]
    plane = Plane(random, layers, random.uniform(-0.3, 0.3, 2), copies)
    radius = random.uniform(0.2, 0.6) / (10 if kind == "plain" else 1)
    top = highest(plane.ball(math.inf, radius)[1])[2]
    margin = float(top) + plane.unit * 10 ** random.uniform(-7, -2)
    if kind == "lemma":
        margin = max(margin, _linear_limit(plane.subject, radius) - 1e-3 * plane.unit)
    return Claim(
        plane.subject, radius, margin, top, plane.distance(plane.polygons, margin, math.inf)
    )


def proved(kind, seed):
    found = _search(kind, seed)
    assert isinstance(found, Proved), found
    return found


@cache
def _search(kind, seed):
    """Tries claims until the product proves one in the way asked for."""
    random = np.random.default_rng([KINDS.index(kind), seed])
    for _ in range(_TRIES):
        if (claim := _claim(kind, random)).least_distance is None:
            continue
        with tempfile.TemporaryDirectory() as folder:
            result = rp.find_adversarial_example(
                claim.subject.network,
                claim.subject.x,
                claim.subject.targets,
                perturbation=rp.LInfBall(claim.radius),
                margin=claim.margin,
                domain=None,
                objective="feasibility",
                tightening_algorithm="lp" if kind == "lemma" else "linear",
                certificate=Path(folder, "proof"),
            )
            if result.proof != "certificate":
                return f"a true claim is {result.status}: {result.reason}"
            certificate = read_certificate(result.certificate)[0]
        steps = tuple(s for s in certificate.proofs[0] if not isinstance(s, Round) or s.lemmas)
        if kind_of(steps) == kind:
            return Proved(claim, replace(certificate, proofs=(steps,)))
    return f"no {kind} certificate came of {_TRIES} claims"
