"""One test for each behaviour that MIPVerify.jl's API page states about a single input."""

import math

import numpy as np
import pytest
from pytest import approx

import reluproof as rp
from reluproof.backends.registry import get_backend
from support.small_networks import chain, plane, random_chain, three_logits, two_logits

find = rp.find_adversarial_example


class Recorder:
    """HiGHS, remembering what it was asked."""

    name = "recorder"

    def __init__(self):
        self.highs, self.calls = get_backend("highs"), []
        self.capabilities = self.highs.capabilities

    def solve(self, program, settings):
        self.calls.append((program, settings, settings.deadline.remaining))
        return self.highs.solve(program, settings)


class Unchecked(rp.Perturbation):
    def encode(self, origin):
        return rp.Region(0, 1)


def tangled(**options):
    """A query with unstable ReLUs in its second layer, so that tightening has work to do."""
    network, x = random_chain([3, 6, 6, 3]), np.full(3, 0.5)
    return find(network, x, domain=(-2, 2), strategy="mip", collect_stats=True, **options)


def test_the_witness_is_classified_in_a_target_category():
    result = find(three_logits(), [0.9], [1, 2])
    assert three_logits()(result.witness.perturbed_input).argmax() in (1, 2)


def test_the_selection_can_include_the_correct_label():
    result = find(three_logits(), [0.9], [0, 1])
    assert (result.status, result.already_in_target) == ("adversarial", True)
    assert result.objective_value == approx(0, abs=1e-7)


def test_a_tie_meets_the_target():
    result = find(two_logits(), [0.75], 1, perturbation=rp.LInfBall(0.25))
    assert result.status == "adversarial"
    assert result.witness.output.tolist() == [0.5, 0.5]


def test_the_given_optimizer_solves_the_mip_with_the_main_options():
    backend = Recorder()
    tangled(backend=backend, solver_options={"random_seed": 3}, tightening_algorithm="linear")
    mips = [settings for program, settings, _ in backend.calls if program.integer.any()]
    assert mips and all(settings.options["random_seed"] == 3 for settings in mips)


def test_an_available_witness_has_all_its_flags_and_values():
    result = find(two_logits(), [0.75], 1)
    assert result.witness_available and result.witness_verified
    assert result.witness_target_verified and result.witness_perturbation_verified
    assert result.perturbed_input_value == approx([0.5], rel=1e-4)
    assert result.perturbation_value == approx([-0.25], rel=1e-4)
    assert result.witness_margin == approx(0, abs=1e-4)
    assert result.witness_distance == approx(0.25, rel=1e-4)


def test_without_a_witness_the_flags_are_false_and_the_values_absent():
    result = find(two_logits(), [0.75], 1, perturbation=rp.LInfBall(0.1))
    assert result.status == "robust"
    assert result.witness_available is result.witness_verified is False
    assert result.witness_target_verified is result.witness_perturbation_verified is False
    assert result.perturbed_input_value is result.witness_output is result.witness_margin is None
    assert result.witness is result.witness_distance is result.perturbation_value is None


def test_a_custom_family_fails_the_check_unless_it_implements_one():
    result = find(two_logits(), [0.75], 1, perturbation=Unchecked(), objective="feasibility")
    assert (result.status, result.witness) == ("unknown", None)
    assert result.witness_available and result.witness_target_verified
    assert not result.witness_perturbation_verified and not result.witness_verified


def test_a_solver_backed_result_has_the_model_and_the_solver_statuses():
    result = tangled()
    assert result.model.integer.any()
    assert result.solve_status and result.primal_status
    assert 0 < result.solve_time <= result.total_time
    assert result.perturbation_family == rp.Unrestricted()


@pytest.mark.parametrize("objective", ["closest", "worst", "feasibility"])
def test_the_objective_is_recorded(objective):
    assert find(two_logits(), [0.75], objective=objective).objective == objective


def test_the_witness_output_is_the_network_on_the_perturbed_input():
    result = find(three_logits(), [0.9], 1)
    assert result.witness_output == approx(three_logits()(result.perturbed_input_value))


def test_only_one_target_has_to_lead_and_only_over_the_other_classes():
    result = find(three_logits(), [0.9], [1, 2], margin=0.05)
    assert result.objective_value == approx(0.35, rel=1e-4)
    assert result.witness_label == 2


def test_inversion_is_off_by_default_and_takes_the_complement():
    assert find(three_logits(), [0.9], 1).target_indexes == [1]
    assert find(three_logits(), [0.9], 1, invert_target_selection=True).target_indexes == [0, 2]


def test_the_defaults_are_the_closest_unrestricted_example_in_l1():
    result = find(plane(), [0.5, 0.5], 0)
    assert (result.objective, result.perturbation_family) == ("closest", rp.Unrestricted())
    assert result.objective_value == approx(1 / 4, rel=1e-4)
    assert result.stats is None


@pytest.mark.parametrize("strategy", ["auto", "mip"])
@pytest.mark.parametrize(("order", "distance"), [(1, 1 / 4), (2, 1 / 5), (math.inf, 1 / 7)])
def test_closest_minimises_the_chosen_norm(order, distance, strategy):
    result = find(plane(), [0.5, 0.5], 0, norm_order=order, strategy=strategy)
    assert result.optimal
    assert [result.objective_value, result.witness.distance] == approx([distance] * 2, rel=1e-4)
    assert result.objective_bound <= distance * (1 + 1e-6)


@pytest.mark.parametrize("margin", [0, 0.1])
def test_worst_has_the_largest_gap_between_targets_and_the_rest(margin):
    result = find(three_logits(), [0.9], 1, objective="worst", margin=margin)
    assert result.optimal
    assert [result.objective_value, result.witness.margin] == approx([0.4, 0.4], rel=1e-4)


def test_worst_on_a_robust_input_is_robust():
    result = find(two_logits(), [0.9], objective="worst", perturbation=rp.LInfBall(0.1))
    assert result.status == "robust"


def test_feasibility_gives_the_distance_of_its_witness_and_no_optimum():
    result = find(two_logits(), [0.75], objective="feasibility")
    assert (result.status, result.optimal) == ("adversarial", False)
    assert result.witness_distance == approx(0.75 - result.perturbed_input_value[0])


def test_the_reference_pipeline_tightens_with_mip_by_default():
    result = tangled()
    assert result.tightening_approach == result.stats.relu_layers[-1].algorithm == "mip"


def test_every_tightening_algorithm_gives_the_same_optimum():
    algorithms = "interval_arithmetic", "linear", "lp", "mip"
    values = [tangled(tightening_algorithm=name).objective_value for name in algorithms]
    assert values == approx([values[0]] * 4, rel=1e-4)


def test_a_layers_own_algorithm_overrides_the_calls():
    random, layers = np.random.default_rng(0), []
    for size, algorithm in ((4, None), (5, "interval_arithmetic"), (6, None)):
        weight = random.normal(size=(size - 1, size))
        layers += [rp.Linear(weight, np.zeros(size)), rp.ReLU(tightening_algorithm=algorithm)]
    last = rp.Linear(random.normal(size=(6, 2)), np.zeros(2))
    network = rp.Sequential([*layers, last], input_shape=(3,))
    options = {"strategy": "mip", "tightening_algorithm": "lp", "collect_stats": True}
    stats = find(network, [0.5] * 3, domain=(-2, 2), objective="feasibility", **options).stats
    assert [layer.algorithm for layer in stats.relu_layers[1:]] == ["interval_arithmetic", "lp"]


def test_each_request_for_a_bound_is_solved_or_skipped_for_a_reason():
    stats = tangled(tightening_algorithm="lp", objective="feasibility").stats.to_dict()
    ways = "solver_call", "interval_arithmetic", "constant_expression", "interval_cutoff"
    ways += "upper_skipped", "lower_skipped"
    assert sum(stats[f"bound_{way}_count"] for way in ways) == stats["bound_request_count"]
    assert stats["bound_optimal_count"] == stats["bound_solver_call_count"] > 0


def tightening_calls(algorithm, **options):
    backend = Recorder()
    options = {"random_seed": 7, **options}
    tangled(backend=backend, tightening_algorithm=algorithm, tightening_options=options)
    return [call for call in backend.calls if call[1].options.get("random_seed") == 7]


def test_interval_arithmetic_uses_no_solver_and_so_no_tightening_options():
    assert tightening_calls("interval_arithmetic") == []


def test_lp_tightening_relaxes_every_integer_constraint():
    assert {bool(program.integer.any()) for program, _, _ in tightening_calls("lp")} == {False}


def test_mip_tightening_keeps_the_integer_constraints():
    assert any(program.integer.any() for program, _, _ in tightening_calls("mip"))


def test_each_tightening_solve_has_twenty_seconds_unless_told_otherwise():
    assert 15 < max(seconds for _, _, seconds in tightening_calls("lp")) <= 20
    assert max(seconds for _, _, seconds in tightening_calls("lp", time_limit=5)) <= 5


def test_solver_output_is_suppressed(capfd):
    tangled()
    assert capfd.readouterr() == ("", "")


def shortcut(**options):
    options = {"solve_if_predicted_in_targeted": False, "collect_stats": True, **options}
    return find(two_logits(), [0.75], 0, **options)


@pytest.mark.parametrize("objective", ["closest", "worst", "feasibility"])
def test_an_input_in_the_target_is_its_own_witness_with_no_model_or_statistics(objective):
    result = shortcut(objective=objective)
    assert result.witness_verified and result.witness_distance == 0
    assert result.perturbed_input_value.tolist() == [0.75]
    assert result.model is result.stats is result.solve_status is result.tightening_approach is None
    assert result.optimal == (objective == "closest")


def test_by_default_an_input_in_the_target_is_solved_all_the_same():
    result = find(two_logits(), [0.75], 0, objective="worst", collect_stats=True)
    assert result.stats is not None
    assert result.objective_value == approx(1)


def test_there_is_no_shortcut_when_the_margin_is_not_met():
    assert shortcut(margin=0.7).objective_value == approx(0.1, rel=1e-4)


def test_there_is_no_shortcut_when_the_input_is_outside_the_family():
    assert shortcut(perturbation=rp.Box(0.8, 1)).objective_value == approx(0.05, rel=1e-4)


def test_there_is_no_shortcut_when_membership_cannot_be_verified():
    result = shortcut(perturbation=Unchecked(), objective="feasibility")
    assert result.status == "unknown" and result.stats is not None


def test_the_margin_is_how_far_the_target_must_lead():
    result = find(two_logits(), [0.75], 1, margin=0.2)
    assert result.witness.margin >= 0.2
    assert result.objective_value == approx(0.35, rel=1e-4)


def test_statistics_cover_formulation_tightening_stability_and_the_main_solve():
    stats = tangled().stats
    assert stats.num_total_constraints > stats.num_structural_constraints > 0
    assert stats.num_variables > stats.num_binary_variables > 0
    assert stats.bound_request_count >= stats.bound_solver_call_count > 0
    assert (stats.relu_layer_count, stats.relu_stable_count + stats.relu_split_count) == (2, 12)
    assert stats.main_solve_wall_time > 0 and stats.main_node_count is not None


def test_targeting_every_class_is_vacuous_and_has_no_worst_case():
    result = find(two_logits(), [0.75], [0, 1])
    assert result.witness.margin == math.inf
    assert result.objective_value == approx(0, abs=1e-7)
    with pytest.raises(rp.InputError, match="every class"):
        find(two_logits(), [0.75], [0, 1], objective="worst")


@pytest.mark.parametrize(
    ("selection", "invert"), [([], False), ([], True), ([0, 1], True), (2, False), (-1, False)]
)
def test_an_empty_or_out_of_range_selection_is_refused(selection, invert):
    with pytest.raises(rp.InputError, match="target"):
        find(two_logits(), [0.75], selection, invert_target_selection=invert)


DATA = np.array([[0.9], [0.1], [0.8], [0.2]]), np.array([0, 1, 1, 1])


def test_a_dataset_prints_its_count_shape_and_range():
    assert all(part in repr(rp.Dataset(*DATA)) for part in ("4 ", "(1,)", "0.1", "0.9"))


def test_frac_correct_counts_the_first_samples():
    assert [rp.frac_correct(two_logits(), rp.Dataset(*DATA), n) for n in (2, 3)] == [1, 2 / 3]


def test_frac_correct_uses_every_sample_when_there_are_too_few():
    assert rp.frac_correct(two_logits(), rp.Dataset(*DATA), 1000) == 0.75


def test_the_first_maximum_wins_a_tie():
    level = chain(([[0], [0]], [1, 1]))
    assert rp.frac_correct(level, rp.Dataset(*DATA), 4) == 0.25
