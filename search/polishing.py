"""Improves a point by the program of its ReLU pattern, then by those of neighbouring patterns."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.deadline import Deadline
from reluproof.ir.query import Distance
from reluproof.search.linear_programs import CasePrograms, case_rows, with_distance
from reluproof.search.problem import FEW_INPUTS
from reluproof.search.relaxation import Relaxation

_PATTERNS = 40
_FEW_RELUS, _NARROWINGS = 400, 4
_ON_KINK = 1e-8  # of a neuron's scale
_LEAST_GAIN = 1e-7
_DEPTH = 1e-4  # of a row's reach


class Polished(NamedTuple):
    """Parameters of the region. Both points share a pattern, so the line between them is linear."""

    best: Array
    deeper: Array  # has room to spare in every row, if any point of the pattern does


def polish(
    relaxation: Relaxation,
    parameters: Array,
    deadline: Deadline,
    distance: Distance | None = None,
    same_units: bool = False,
) -> Polished:
    """Lower the distance if one is given, and otherwise the excess in the point's best case."""
    relaxation = _narrowed(relaxation, parameters, deadline)
    if not len(relaxation.open):
        return Polished(parameters, parameters)
    reduced, deviation = with_distance(relaxation, distance)
    slot = int(relaxation.problem.excess(parameters[None])[0, relaxation.open].argmin())
    programs = CasePrograms(reduced, case_rows(relaxation, slot), deadline, deviation, same_units)
    violation = None if distance is None else 0.0
    t, value = reduced.box.from_inputs(parameters), np.inf
    z = reduced(t[None])[0][0]
    signs = pattern = np.where(z > 0, 1, -1)
    for _ in range(_PATTERNS):
        encoding, solution = programs.solve(signs, violation)
        if solution.point is None or solution.bound > value - _LEAST_GAIN * abs(solution.bound):
            break
        t, value, pattern = encoding.inputs(solution.point), solution.bound, signs
        # The point belongs to the pattern across each kink too, so no step is uphill.
        on_kink = np.abs(reduced(t[None])[0][0]) < _ON_KINK
        if not on_kink.any():
            break
        signs = np.where(on_kink, -signs, signs)
    deeper = t
    if distance is not None:
        for limit in (-_DEPTH, None):
            encoding, solution = programs.solve(pattern, limit)
            if solution.point is not None:
                deeper = encoding.inputs(solution.point)
                break
    return Polished(reduced.box.to_inputs(t), reduced.box.to_inputs(deeper))


def _narrowed(relaxation: Relaxation, parameters: Array, deadline: Deadline) -> Relaxation:
    """With few inputs, a short walk meets few of the ReLUs, so its programs need only those."""
    for _ in range(_NARROWINGS if relaxation.problem.free_count <= FEW_INPUTS else 0):
        if relaxation.unstable_count <= _FEW_RELUS:
            break
        region = relaxation.problem.region
        reach = (region.upper - region.lower) / 16
        lower = np.clip(parameters - reach, region.lower, region.upper)
        upper = np.clip(parameters + reach, region.lower, region.upper)
        window = replace(relaxation.problem, region=replace(region, lower=lower, upper=upper))
        relaxation = Relaxation.plain(window, deadline)
    return relaxation
