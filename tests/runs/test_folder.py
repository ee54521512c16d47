import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import reluproof as rp
from support.runs import (
    distances,
    evaluate,
    expected,
    largest_wins,
    mip_only,
    points,
    read_csv,
    statuses,
)

TRUTH = expected(points())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return evaluate(out=tmp_path_factory.mktemp("finished")).path


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def redone(run):
    return sorted(row["index"] for row in run.history[24:])


def having(status):
    return [index for index, each in enumerate(TRUTH) if each == status]


def test_resuming_a_finished_run_does_nothing_but_restore_its_files(folder):
    first, second = sorted((folder / "witnesses").iterdir())[:2]
    whole = first.read_bytes(), second.read_bytes(), (folder / "results.csv").read_bytes()
    first.write_bytes(whole[0][:20])
    second.unlink()
    (folder / "results.csv").unlink()
    run = evaluate(out=folder, time_limit=5, strategy="mip", backend="cbc")
    assert redone(run) == []
    assert (first.read_bytes(), second.read_bytes(), (folder / "results.csv").read_bytes()) == whole
    assert [session["backend"] for session in run.sessions] == ["highs", "cbc"]
    assert run.sessions[0]["versions"]["numpy"] == np.__version__


def test_a_call_reports_its_own_samples_and_the_folder_keeps_all(tmp_path):
    first = evaluate(out=tmp_path, samples=range(10))
    second = evaluate(out=tmp_path, samples=range(5, 24))
    assert statuses(first) == TRUTH[:10]
    assert statuses(second) == TRUTH[5:]
    assert statuses(rp.load_run(tmp_path)) == TRUTH
    assert len(rp.load_run(tmp_path).history) == 24


def other_network():
    network = largest_wins()
    last = replace(network.layers[-1], bias=network.layers[-1].bias + 1e-9)
    return rp.Network((*network.layers[:-1], last), network.input_shape, network.metadata)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"net": other_network()}, "network"),
        ({"data": rp.Dataset(points().inputs * 0.99, points().labels)}, "data set"),
        ({"data": rp.Dataset(points().inputs, points().labels[::-1])}, "data set's labels"),
        ({"perturbation": rp.LInfBall(0.06)}, r"region \(.*0.05.* there, .*0.06"),
        ({"domain": None}, "domain"),
        ({"target_labels": [1]}, "targets"),
        ({"margin": 0.1}, "margin"),
        ({"norm_order": 1}, "norm"),
        ({"scale": [1, 2, 3]}, "scale"),
        ({"arithmetic": "float32"}, "arithmetic"),
    ],
)
def test_another_question_in_the_same_folder_is_refused_by_name(folder, change, named):
    before = (folder / "run.sqlite").read_bytes()
    with pytest.raises(rp.InputError, match=f"differs in its {named}"):
        evaluate(out=folder, **change)
    assert (folder / "run.sqlite").read_bytes() == before


def test_other_preprocessing_is_named_as_such(tmp_path):
    model, digits = rp.demo_files()
    options = {"data": rp.load_dataset(digits), "out": tmp_path, "budget": 0}
    evaluate(net=rp.load_network(model), **options)
    with pytest.raises(rp.InputError, match=r"differs in its preprocessing \([^(]*$"):
        evaluate(net=rp.load_network(model, mean=0.1), **options)


def test_always_appends_a_row_for_every_sample(folder):
    run = evaluate(out=folder, rerun="always", tightening_algorithm="lp")
    assert redone(run) == list(range(24))
    rows = read_csv(folder / "results.csv")
    assert [(row["status"], row["tightening"]) for row in rows] == [(s, "lp") for s in TRUTH]


def test_refining_optimises_just_the_adversarial_rows_once(folder):
    for _ in range(2):
        run = evaluate(out=folder, rerun="refine_insecure_cases", objective="closest")
        assert redone(run) == having("adversarial")
    for row, distance in zip(run.rows, distances(points()), strict=True):
        refined = row["status"] == "adversarial"
        assert row["objective"] == ("closest" if refined else "feasibility")
        assert not refined or row["distance"] == pytest.approx(distance, rel=1e-4)


def test_unknown_rows_are_redone_only_on_request(tmp_path):
    unknown = evaluate(out=tmp_path, time_limit=0.02, **mip_only(30)).counts.unknown
    assert unknown >= len(having("adversarial"))
    assert evaluate(out=tmp_path).counts.unknown == unknown
    run = evaluate(out=tmp_path, rerun="resolve_ambiguous_cases")
    assert len(redone(run)) == unknown
    assert statuses(run) == TRUTH


def test_a_rerun_that_ends_unknown_keeps_the_verdict(folder):
    run = evaluate(out=folder, rerun="always", time_limit=0.02, **mip_only(30))
    assert "unknown" in [row["status"] for row in run.history]
    assert statuses(run) == TRUTH


def test_retargeting_redoes_the_robust_rows_and_writes_mipverify_files(tmp_path):
    options = {"save_path": tmp_path, "target_labels": [0, 1], "samples": range(8)}
    first = evaluate(**options)
    second = evaluate(rerun="retarget_infeasible_cases", **options)
    robust = [(row["index"], row["target"]) for row in first.rows if row["status"] == "robust"]
    again = second.history[len(first.rows) :]
    assert sorted((row["index"], row["target"]) for row in again) == robust != []

    assert second.path == tmp_path / "largest__linf-norm-bounded-0.05__inf"
    summary = read_csv(second.path / "summary.csv")
    assert len(summary) == len(second.history)
    assert sum(line["is_infeasible"] == "True" for line in summary) == 2 * len(robust)
    solved = [line for line in summary if line["result_relative_path"]]
    line = next(line for line in solved if line["witness_verified"] == "True")
    with np.load(second.path / line["result_relative_path"]) as values:
        original = values["perturbed_input_value"] - values["perturbation_value"]
    assert original == pytest.approx(points().inputs[int(line["sample_number"])])


def test_certifying_redoes_the_proofs_that_have_no_certificate(folder):
    run = evaluate(out=folder, certify=True)
    assert redone(run) == having("robust")
    for index in having("robust"):
        assert run.rows[index]["certificate"] == f"certificates/{index}.cert"
        assert rp.check_certificate(folder / f"certificates/{index}.cert", largest_wins()).valid


def test_a_newer_or_damaged_store_is_refused(folder):
    with closing(sqlite3.connect(folder / "run.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(rp.InputError, match="format 99"):
        rp.load_run(folder)
    (folder / "run.sqlite").write_text("not a database" * 100)
    with pytest.raises(rp.InputError, match="cannot be read as a run"):
        evaluate(out=folder)


def test_someone_elses_results_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(rp.InputError, match="choose another folder"):
        evaluate(out=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"
