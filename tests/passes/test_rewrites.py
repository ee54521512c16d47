"""Fusion, reduction and lowering keep the function on the region."""

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import Bounds, LinearConstraint, milp

from reluproof.passes import Analysis, Fuse, LinearBounds, LowerToMIP, Reduce
from support.enumeration import exact_range
from support.random_networks import (
    ARCHITECTURES,
    boxed,
    convolutional,
    dense,
    dense_layers,
    generators,
)
from support.small_networks import chain


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_fusion_preserves_the_function(architecture):
    @settings(max_examples=15)
    @given(boxed(architecture))
    def check(case):
        fused = Fuse()(Analysis(*case[:3])).network
        assert fused(case.points) == pytest.approx(case.network(case.points), abs=1e-12)
        if architecture in (dense, convolutional):
            assert len(fused.layers) == len(case.network.layers) - 2

    check()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_reduction_preserves_the_function_within_its_stated_error(architecture):
    @settings(max_examples=15)
    @given(boxed(architecture))
    def check(case):
        analysis = Analysis(*case[:3]).then(LinearBounds(), Reduce())
        reduced = analysis.reduced
        t = reduced.box.from_inputs(case.points)
        z, outputs = reduced(t)
        assert (abs(t) <= 1).all() and (reduced.lower <= z).all() and (z <= reduced.upper).all()
        error = reduced.error[reduced.neurons :]
        assert (abs(outputs - case.network(case.points)) <= error).all() and (error < 1e-8).all()
        assert reduced.neurons == sum(layer.unstable for layer in analysis.bounds.layers)

    check()


@settings(max_examples=3)
@given(generators)
def test_the_lowered_program_has_the_least_output_as_its_optimum(random):
    layers, ones = dense_layers(random, [3, 3, 2, 1]), np.ones(3)
    program = Analysis(chain(*layers), -ones, ones).then(LowerToMIP([1.0])).program
    found = milp(
        program.cost,
        constraints=LinearConstraint(program.matrix, program.row_lower, program.row_upper),
        integrality=program.integer,
        bounds=Bounds(program.lower, program.upper),
        options={"mip_rel_gap": 0},
    )
    least = exact_range(layers, -ones, ones)[0, 0]
    assert found.fun + program.offset == pytest.approx(least, abs=1e-5)
