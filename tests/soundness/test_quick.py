"""The seeded start of the long suite, and proof that its judge can fail."""

from dataclasses import replace
from fractions import Fraction
from itertools import islice

import numpy as np
import pytest
from soundness.families import FAMILIES, near_optimum
from soundness.mutations import MUTATIONS, mutated
from soundness.trials import failures, seeds_for, table, trials_of

from support import exact_plane
from support.enumeration import best_lead_and_distance
from support.random_networks import dense_layers


def test_no_answer_is_false_and_few_are_unknown():
    trials = [trial for seed in seeds_for(320) for trial in trials_of(seed)]
    assert not failures(trials), table(trials)
    assert {trial.family for trial in trials} == set(FAMILIES)
    stages = {trial.decided_by for trial in trials if trial.status == "robust"}
    assert stages >= {"linear bounds", "tightening", "input splitting", "ReLU splitting", "MIP"}


def test_the_judge_sees_each_kind_of_false_result():
    questions = islice(near_optimum(np.random.default_rng(0)), 20)
    question = next(q for q in questions if q.adversarial and q.optima["closest"][0] > 0.01)
    result = question.ask(objective="closest")
    assert question.fault_in(result) is None
    unmoved, far = (
        replace(result.witness, perturbed_input=question.subject.x + shift) for shift in (0, 5)
    )
    for change, fault in (
        ({"status": "robust"}, "a wrong robust"),
        ({"witness": unmoved}, "misses the target"),
        ({"witness": far}, "outside the region"),
        ({"objective_value": result.objective_value * 1.0001}, "the optimum is"),
        ({"objective_bound": result.objective_value * 1.0001}, "past the optimum"),
        ({"objective_bound": result.objective_value * 0.9999}, "alone"),
    ):
        assert fault in question.fault_in(replace(result, **change))


@pytest.mark.parametrize("order", [1, np.inf])
def test_the_two_oracles_agree(order):
    layers, ones = dense_layers(np.random.default_rng(3), [2, 3, 2, 2]), np.ones(2)
    polygons = exact_plane.patterns(layers, -ones, ones)
    target = int(exact_plane.exact_output(exact_plane.exact_layers(layers), 0 * ones).argmin())
    polygons = exact_plane.lead_polygons(polygons, [target])
    margin = exact_plane.highest(polygons)[2] - Fraction(1, 1000)
    distance, _ = exact_plane.nearest(exact_plane.reaching(polygons, margin), (0, 0), order)
    layers[-1][1][target] -= float(margin)
    found = best_lead_and_distance(layers, -ones, ones, 0 * ones, target, order)
    assert found == pytest.approx((0.001, float(distance)))


@pytest.mark.parametrize("name", MUTATIONS)
def test_each_mutation_still_applies(name):
    compile(mutated(name), name, "exec")
