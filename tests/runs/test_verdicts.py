import json
import threading
from collections import Counter

import numpy as np
import pandas
import pytest

import reluproof as rp
from reluproof.runs import schedule
from support.runs import (
    RADIUS,
    NeedsTime,
    distances,
    evaluate,
    expected,
    largest_wins,
    mip_only,
    points,
    read_csv,
    statuses,
)

RADII = [0.02, 0.05, 0.1]


def test_rows_counts_and_files_agree_with_the_closed_form(tmp_path):
    data = points()
    run, truth = evaluate(out=tmp_path, collect_stats=True), expected(data)
    counts = Counter(truth)
    assert len(counts) == 3
    assert statuses(run) == truth
    assert run.clean_accuracy == 21 / 24
    assert run.robust_accuracy == (counts["robust"] / 24,) * 2
    assert json.loads(json.dumps(run.to_dict())).items() >= counts.items()

    table = pandas.read_csv(tmp_path / "results.csv")
    assert ",".join(table.columns).startswith(
        "index,label,predicted,status,optimal,distance,distance_lower,proof,reason,seconds"
    )
    assert list(table["status"]) == list(pandas.DataFrame(rp.load_run(tmp_path).rows)["status"])
    assert table["seconds_bounds"].notna().sum() == 21

    files = {int(path.stem): np.load(path) for path in (tmp_path / "witnesses").iterdir()}
    assert sorted(files) == [i for i, status in enumerate(truth) if status == "adversarial"]
    for index, witness in files.items():
        assert witness.argmax() != data.labels[index]
        assert abs(witness - data.inputs[index]).max() <= RADIUS
        assert np.array_equal(run.example(index).original, data.inputs[index])


@pytest.mark.parametrize("strategy", ["auto", "mip"])
def test_split_counts_are_right_or_absent(strategy):
    data = points(7)
    rows = evaluate(data, strategy=strategy, collect_stats=True).rows
    straddling = 2 * (abs(data.inputs - 0.5) < RADIUS).sum(1)
    assert straddling.any()
    for row, count in zip(rows, straddling, strict=True):
        assert row["relu_split_count"] in ([count] if strategy == "mip" else [count, None])


def test_verdicts_depend_on_neither_workers_nor_order():
    data, order = points(150), np.random.default_rng(1).permutation(150)
    assert statuses(evaluate(data)) == expected(data)
    assert statuses(evaluate(data[order], jobs=2)) == [expected(data)[i] for i in order]


@pytest.mark.parametrize("objective", ["feasibility", "closest", "worst"])
def test_several_radii_reuse_each_others_answers(objective, tmp_path):
    data = points()
    balls = [rp.LInfBall(radius) for radius in RADII[::-1]]
    run = evaluate(perturbation=balls, objective=objective, out=tmp_path)
    for radius, counts in zip(RADII, run.by_radius, strict=True):
        rows = [row for row in run.rows if row["epsilon"] == radius]
        assert [row["status"] for row in rows] == expected(data, radius)
        assert counts.robust == expected(data, radius).count("robust")
        for row, distance in zip(rows, distances(data), strict=True):
            if row["status"] == "adversarial":
                change = np.load(tmp_path / row["witness"]) - data.inputs[row["index"]]
                assert abs(change).max() <= radius
                assert row["optimal"] == (objective != "feasibility")
                if objective != "feasibility":
                    optimum = distance if objective == "closest" else 2 * (radius - distance)
                    assert row["objective_value"] == pytest.approx(optimum, rel=1e-4, abs=1e-6)
    implied = {row["status"] for row in run.rows if row["implied_by"]}
    assert implied >= ({"robust"} if objective == "worst" else {"robust", "adversarial"})

    radii, lower, upper = run.accuracy_curve()
    truth = (distances(data) > radii[:, None]).mean(1)
    assert (lower <= truth).all() and (truth <= upper).all()
    assert objective != "closest" or (upper - lower).mean() < 1e-3


def test_distances_in_another_norm_say_nothing_about_radii():
    data, balls = points(), [rp.LInfBall(radius) for radius in RADII]
    run = evaluate(perturbation=balls, objective="closest", norm_order=1)
    assert statuses(run)[1::3] == expected(data, RADII[1])
    radii, lower, upper = run.accuracy_curve()
    truth = (distances(data) > radii[:, None]).mean(1)
    assert (lower <= truth).all() and (truth <= upper).all()


def test_a_targeted_run_asks_about_each_label_but_the_true_one():
    data = points()
    run = evaluate(target_labels=[0, 2])
    wanted = [(i, t) for i in range(24) for t in (0, 2) if t != data.labels[i]]
    assert [(row["index"], row["target"]) for row in run.rows] == wanted
    for row in run.rows:
        x = data.inputs[row["index"]]
        gap = x.max() - x[row["target"]]
        status = "robust" if gap > 2 * RADIUS else "adversarial" if gap else "misclassified"
        assert row["status"] == status
    assert run.counts.samples == 24


def test_misclassified_samples_are_searched_on_request():
    [row] = evaluate(samples=[7], objective="worst", solve_if_predicted_in_targeted=True).rows
    x, label = points()[7]
    assert row["status"] == "misclassified"
    assert row["objective_value"] == pytest.approx(x.max() - x[label] + 2 * RADIUS, rel=1e-4)


def test_without_labels_predictions_stand_in():
    run = evaluate(rp.Dataset(points().inputs))
    assert run.clean_accuracy is None
    assert run.counts.misclassified == 0
    assert "no labels" in repr(run)


def test_hard_samples_wait_until_all_have_had_a_short_try(monkeypatch):
    monkeypatch.setattr(schedule, "FIRST_SLICE", 0.05)
    hard = [i for i, status in enumerate(expected(points())) if status == "adversarial"][:3]
    run = evaluate(samples=hard, **mip_only(1))
    assert [row["status"] for row in run.history] == ["unknown"] * 3 + ["adversarial"] * 3
    assert statuses(run) == ["adversarial"] * 3


def test_what_the_budget_cuts_short_is_unknown_until_resumed(tmp_path):
    run = evaluate(out=tmp_path, budget=0.8, **mip_only(30))
    assert run.counts.unknown == run.pending > 0
    assert run.robust_accuracy[0] < run.robust_accuracy[1]
    assert len(read_csv(tmp_path / "results.csv")) == 24
    assert statuses(evaluate(out=tmp_path)) == expected(points())


def test_a_backend_that_cannot_be_pickled_works_with_one_job():
    options = mip_only(0)
    options["backend"].lock = threading.Lock()
    assert statuses(evaluate(**options)) == expected(points())
    with pytest.raises(rp.InputError, match="jobs=1"):
        evaluate(jobs=2, **options)


def test_a_registered_backend_reaches_the_workers():
    rp.register_backend("needs-time", NeedsTime(0))
    run = evaluate(strategy="mip", backend="needs-time", samples=range(6))
    assert statuses(run) == expected(points())[:6]
    assert {row["backend"] for row in run.rows} == {"needs-time"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"samples": range(10**12)}, "no sample 24"),
        ({"samples": [-1]}, "no sample -1"),
        ({"samples": []}, "no sample is chosen"),
        ({"samples": [0.5]}, "whole numbers"),
        ({"perturbation": [rp.LInfBall(0.1), rp.L2Ball(0.2)]}, "one norm"),
        ({"target_labels": [3]}, "not one of the network's classes"),
        ({"domain": (0.5, 1)}, "outside the domain"),
        ({"jobs": 0}, "at least 1"),
        ({"time_limit": -1}, "at least 0"),
        ({"certify": True}, "run folder"),
        ({"rerun": "sometimes"}, "choose one of"),
        ({"rerun": "refine_insecure_cases"}, "closest or worst"),
        ({"rerun": "retarget_infeasible_cases"}, "targeted"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(rp.InputError, match=cause):
        rp.evaluate(largest_wins(), points(), **options)
