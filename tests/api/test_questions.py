"""Questions that other verifiers have misread, and the way a result restates its own."""

import json
import logging
import math
import pickle
import platform
import subprocess
import sys
import time

import numpy as np
import pytest
from pytest import approx
from threadpoolctl import threadpool_info, threadpool_limits

import reluproof as rp
from reluproof.backends.contract import Solution, SolveStatus
from reluproof.question import Question
from support.mock_backends import Scripted
from support.small_networks import chain, plane, random_chain, three_logits, two_logits

find = rp.find_adversarial_example


@pytest.fixture(
    params=[
        {},
        {"attack": False},
        {"strategy": "mip"},
        {"backend": "cbc"},
        {"attack": False, "backend": "cbc"},
        {"strategy": "mip", "backend": "cbc"},
    ],
    ids=lambda options: "-".join(map(str, options.values())) or "default",
)
def options(request):
    return request.param


def test_the_witness_of_a_tie_really_changes_the_label(options):
    result = find(two_logits(), [0.75], 1, **options)
    assert result.objective_value == approx(0.25, rel=1e-4)
    assert result.witness.perturbed_input[0] < 0.5


def test_the_target_must_beat_every_class(options):
    assert find(three_logits(), [0.9], 1, **options).objective_value == approx(0.5, rel=1e-4)
    untargeted = find(three_logits(), [0.9], **options)
    assert (untargeted.objective_value, untargeted.witness_label) == (approx(0.3, rel=1e-4), 2)


def test_distances_stay_in_raw_units_when_the_model_normalises(options):
    network = chain(([[4], [-4]], [-2, 2]))
    assert find(network, [0.6], **options).objective_value == approx(0.1, rel=1e-4)
    for radius, status in ((0.09, "robust"), (0.11, "adversarial")):
        assert find(network, [0.6], perturbation=rp.LInfBall(radius), **options).status == status


def test_the_domain_clips_the_ball_and_the_result_says_so(options):
    network, ball = chain(([[1], [0]], [0.05, 0])), rp.LInfBall(0.1)
    clipped = find(network, [0.02], perturbation=ball, **options)
    assert (clipped.status, clipped.question["clipped_inputs"]) == ("robust", 1)
    assert "clips the range of 1 of 1 inputs" in str(clipped)
    assert find(network, [0.02], perturbation=ball, domain=None, **options).status == "adversarial"


def test_an_unbounded_search_finds_a_distant_example():
    result = find(chain(([[1], [0]], [0, 1000])), [0.5], domain=None)
    assert result.objective_value == approx(999.5, rel=1e-4)


def test_scale_sets_the_units_of_distances_and_radii():
    scaled = {"scale": [10, 1], "norm_order": 1}
    assert find(plane(), [0.5, 0.5], 0, **scaled).objective_value == approx(1 / 30, rel=1e-4)
    assert find(plane(), [0.5, 0.5], 0, perturbation=rp.L1Ball(0.03), **scaled).status == "robust"
    assert find(plane(), [0.5, 0.5], 0, perturbation=rp.L1Ball(0.04), **scaled).witness


def test_a_label_is_matched_through_the_classes():
    result = find(three_logits(classes=(7, 2, 5)), [0.9], label=2)
    assert (result.predicted_label, result.question["target_labels"]) == (7, [7, 5])
    assert result.already_in_target and "ALREADY" in str(result).splitlines()[0]


@pytest.mark.parametrize(
    ("head", "threshold", "crossing"),
    [("sigmoid", 0.5, 0.5), ("sigmoid", 0.8, 0.5 + math.log(4) / 10), (None, -2.0, 0.3)],
)
@pytest.mark.parametrize("x", [0.1, 0.9])
def test_one_logit_is_a_binary_classifier_at_its_threshold(head, threshold, crossing, x):
    network = chain(([[10]], [-5]), head=head, threshold=threshold)
    result = find(network, [x], margin=0.5)
    assert result.predicted_index == (x > crossing) != result.witness_label
    assert result.objective_value == approx(abs(x - crossing) + 0.05, rel=1e-4)
    assert (result.question["dropped_head"], result.question["threshold"]) == (head, threshold)


def test_one_raw_output_points_to_maximize():
    with pytest.raises(rp.InputError, match="maximize"):
        find(chain(([[1]], [0])), [0.5])


@pytest.mark.parametrize("shape", [(4,), (2, 2), (1, 2, 2), (1, 1, 2, 2)])
def test_the_witness_is_shaped_like_the_input(shape):
    network = chain(([[1] * 4, [0] * 4], [0, 3]), input_shape=(1, 2, 2))
    assert find(network, np.full(shape, 0.5)).witness.perturbed_input.shape == shape


def test_bytes_are_divided_by_255_only_on_the_default_domain():
    result = find(two_logits(), np.uint8([204]))
    assert result.objective_value == approx(0.3, rel=1e-4) and "255" in str(result)
    assert find(two_logits(), np.uint8([204]), domain=(0, 255)).objective_value == approx(
        203.5, 1e-4
    )


def test_a_float32_input_is_taken_at_its_exact_value():
    # float32(0.6) is 0.60000002..., just out of reach of 0.5.
    ball = rp.LInfBall(0.10000001)
    assert find(two_logits(), np.float32([0.6]), perturbation=ball).status == "robust"
    assert find(two_logits(), np.float64([0.6]), perturbation=ball).status == "adversarial"


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        ([0.0, 255.0], {}, "0 to 255.*divide pixels"),
        ([-0.4, 2.8], {}, "-0.4 to 2.8.*standardised.*mean and std"),
        ([0.5, math.nan], {}, "NaN"),
        ([0.5, math.inf], {"domain": None}, "infinite"),
        ([0.5] * 3, {}, "shape"),
        ([[0.5, 0.5]] * 2, {}, "shape"),
        ([0.5, 0.5], {"domain": (1, 0)}, "domain is empty"),
        ([0.5, 0.5], {"domain": ([0] * 3, 1)}, "domain has shape"),
        ([0.5, 0.5], {"domain": 1}, "pair"),
        ([0.5, 0.5], {"scale": [1, 0]}, "scale must be positive"),
        ([0.5, 0.5], {"norm_order": 3}, "norm_order"),
        ([0.5, 0.5], {"objective": "best"}, "objective"),
        ([0.5, 0.5], {"margin": math.nan}, "margin"),
        ([0.5, 0.5], {"perturbation": 0.1}, "LInfBall"),
        ([0.5, 0.5], {"time_limit": -1}, "time_limit"),
        (([0.5, 0.5], 1), {}, "one array"),
        ([0.5, 0.5], {"passes": [3]}, "list of passes"),
        ([0.5, 0.5], {"passes": print}, "list of passes"),
        ([0.5, 0.5], {"solver_options": "fast"}, "dictionary"),
        ([0.5, 0.5], {"label": 5}, "label"),
        ([0.5, 0.5], {"backend": "absent"}, "backend"),
        ([0.5, 0.5], {"certificate": "absent/proof.cert"}, "cannot write"),
    ],
)
def test_a_bad_question_is_refused(x, arguments, message):
    with pytest.raises(rp.InputError, match=message):
        find(plane(), x, **arguments)


@pytest.mark.parametrize("backend", ["highs", "cbc"])
@pytest.mark.parametrize("name", ["solver_options", "tightening_options"])
@pytest.mark.parametrize("bad", [{"no_such_option": 1}, {"time_limit": -1}], ids=str)
def test_a_bad_solver_option_is_refused_where_no_solver_is_needed(backend, name, bad):
    easy = {"perturbation": rp.LInfBall(0.01), "backend": backend}
    assert find(two_logits(), [0.75], **easy, **{name: {"time_limit": 1}}).proof == "bounds"
    with pytest.raises(rp.InputError, match=next(iter(bad))):
        find(two_logits(), [0.75], **easy, **{name: bad})
    with pytest.raises(rp.InputError, match=next(iter(bad))):
        rp.evaluate(two_logits(), rp.Dataset([[0.75]], [0]), **easy, **{name: bad})


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
def test_after_a_solve_freed_arrays_are_reused_rather_than_mapped_anew():
    program = """
import resource, numpy as np, reluproof as rp
rp.maximize(rp.Sequential([rp.Linear([[1.0]])]), 0, 1)
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    [np.ones(100_000) for _ in range(20)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
print(faults(), faults())
"""
    first, second = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert second < first / 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.maximize(plane(), 0, 1, 0, stratgy="mip"), "'stratgy'.* strategy"),
        (lambda: rp.check_certificate("proof.cert", "model.onnx"), "str is not a network"),
        (lambda: rp.load_dataset(np.zeros((2, 2))), r"rp\.Dataset"),
    ],
)
def test_a_slip_in_a_call_is_named(call, message):
    with pytest.raises(rp.InputError, match=message):
        call()


def test_only_a_family_with_a_range_of_its_own_is_said_to_be_clipped():
    assert "clips" not in str(find(two_logits(), [0.75]))
    assert "clips the range of 1 of 1" in str(
        find(two_logits(), [0.75], perturbation=rp.LInfBall(0.5))
    )


def test_a_result_has_no_truth_value():
    with pytest.raises(TypeError, match="status"):
        bool(find(two_logits(), [0.75]))


def test_a_result_is_strict_json_even_with_infinite_numbers():
    result = find(two_logits(), [0.75], [0, 1], domain=(0, math.inf), collect_stats=True)
    data = result.to_dict()
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert type(data["status"]) is str
    assert (data["witness"]["margin"], data["question"]["domain"]) == ("inf", [0, "inf"])


def test_names_stay_text_in_a_notebook():
    page = find(two_logits(name="<script>", classes=("<b>", "&")), [0.75])._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page


def test_questions_and_results_can_be_sent_to_other_processes():
    question = Question(rp.Box(-1, 2), scale=[1, 2])
    assert pickle.loads(pickle.dumps(question)).describe(plane()) == question.describe(plane())
    result = find(two_logits(), [0.75])
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_a_certificate_is_saved_and_rechecked(tmp_path):
    path = tmp_path / "proof.cert"
    result = find(three_logits(), [0.9], perturbation=rp.LInfBall(0.2), certificate=path)
    assert (result.status, result.proof, result.certificate) == ("robust", "certificate", path)
    assert rp.check_certificate(path, three_logits()).valid


def test_a_certificate_that_fails_its_check_proves_nothing(tmp_path, monkeypatch):
    check = rp.check_certificate
    monkeypatch.setattr(
        "reluproof.certificates.check_certificate", lambda path, _: check(path, two_logits())
    )
    result = find(three_logits(), [0.9], perturbation=rp.LInfBall(0.2), certificate=tmp_path / "c")
    assert (result.status, result.proof) == ("unknown", None)
    assert "failed its check" in result.reason


@pytest.mark.parametrize("algorithm", ["lp", "mip"])
def test_a_time_limit_cuts_tightening_short_and_never_reads_as_robust(algorithm):
    # The attack flips this input, so `robust` would be false.
    network, x = random_chain([784, 500, 500, 500, 10]), np.full(784, 0.5)
    question = {"perturbation": rp.LInfBall(0.05), "norm_order": math.inf, "time_limit": 1}
    result = find(network, x, strategy="mip", tightening_algorithm=algorithm, **question)
    assert result.status != "robust" and not result.optimal
    assert "time" in result.reason


def crash(program, settings):
    raise RuntimeError("the solver broke")


@pytest.mark.parametrize(
    "script",
    [
        crash,
        lambda program, _: Solution(SolveStatus.OPTIMAL, program.lower * math.nan, math.nan),
        lambda program, settings: (
            time.sleep(settings.deadline.remaining + 0.01) or Solution(SolveStatus.INFEASIBLE)
        ),
    ],
    ids=["raises", "NaN", "late"],
)
@pytest.mark.parametrize("objective", ["closest", "feasibility"])
def test_a_failing_backend_proves_nothing(script, objective):
    options = {"strategy": "mip", "backend": Scripted(script), "time_limit": 0.3}
    result = find(
        random_chain([3, 6, 6, 3]), [0.5] * 3, domain=(-2, 2), objective=objective, **options
    )
    assert (result.status, result.optimal) == ("unknown", False) and result.reason


def test_a_solve_uses_one_blas_thread_and_gives_the_others_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class Watching(rp.Unrestricted):
        def verify_witness(self, *arguments):
            seen.update(threads())
            return super().verify_witness(*arguments)

    seen = set()
    find(two_logits(), [0.75])  # loads every library that a solve needs
    with threadpool_limits(2):
        before = threads()
        find(two_logits(), [0.75], perturbation=Watching())
        assert (seen, threads()) == ({1}, before)


def test_the_notice_level_logs_the_prediction_and_targets(caplog):
    with caplog.at_level(logging.DEBUG, "reluproof"):
        rp.set_log_level("warn")
        find(two_logits(), [0.75])
        assert not caplog.records
        rp.set_log_level("notice")
        find(two_logits(), [0.75])
    assert "predicted index 0; target indexes [1]" in caplog.text


def test_the_info_level_logs_the_relus_of_each_layer_and_the_stages(caplog):
    with caplog.at_level(logging.INFO, "reluproof"):
        find(plane(), [0.5, 0.5], domain=(-1, 1), strategy="mip", tightening_algorithm="linear")
    assert "dense0 (linear): 0 zero, 0 linear, 2 split" in caplog.text
    assert "tightening took" in caplog.text


def test_a_rejected_candidate_draws_a_warning(caplog):
    class Refusing(rp.Unrestricted):
        def verify_witness(self, *arguments):
            return False

    find(two_logits(), [0.75], perturbation=Refusing(), objective="feasibility")
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_long_lists_are_summarised_when_a_question_is_restated():
    box = rp.Box(np.linspace(-1, 0, 20), 1, fixed=np.arange(20) < 3)
    result = find(random_chain([20, 2]), np.zeros(20), perturbation=box, objective="feasibility")
    assert "Box(lower=20 values from -1 to 0, upper=1, fixed=3 of 20)" in str(result)


def test_every_exported_name_exists():
    assert all(getattr(rp, name) is not None for name in dir(rp))
