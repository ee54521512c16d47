import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

import reluproof as rp
from reluproof.cli import main
from support.runs import expected, points, read_csv, save_files


def reluproof(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_json_restates_the_question_and_accuracy_comes_first(tmp_path):
    radii = "--epsilon", "0.02,1/10", "--epsilon", 0.05
    result = reluproof("evaluate", *save_files(tmp_path), *radii, "--samples", "0:16", "--json")
    summary = json.loads(result.stdout)
    assert [(each["epsilon"], each["robust"]) for each in summary["radii"]] == [
        (radius, expected(points(16), radius).count("robust")) for radius in (0.02, 0.05, 0.1)
    ]
    verdicts = "misclassified", "adversarial", "robust", "unknown"
    assert sum(summary[name] for name in verdicts) == summary["samples"] == 16
    assert summary["question"]["region"]["parameters"] == {"radius": 0.1}
    assert summary["question"]["domain"] == [0, 1]

    unsolved = reluproof("evaluate", *save_files(tmp_path), "--epsilon", 0.1, "--budget", 0)
    assert "87.50% (3 misclassified)" in unsolved.stderr
    assert "0.00% to 87.50%" in unsolved.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--epsilon"),
        (["--epsilon", "-1"], "at least 0"),
        (["--epsilon", "0,1"], "decimal comma"),
        (["--epsilon", "much"], "not a number"),
        (["--epsilon", "0.1", "--samples", "0:25"], "data.npz: has 24 samples"),
        (["--epsilon", "0.1", "--samples", "1-5"], "such as 0:500"),
        (["--epsilon", "0.1", "--domain", "0", "0.5"], "data.npz: the input ranges"),
        (["--epsilon", "0.1", "--target", "3"], "no such output"),
    ],
)
def test_bad_input_is_one_line(options, cause, tmp_path):
    result = reluproof("evaluate", *save_files(tmp_path), *options)
    assert result.exit_code == 2
    [line] = result.stderr.splitlines()
    assert cause in line


@pytest.mark.slow
def test_every_exported_classifier_is_evaluated_and_other_models_are_refused(shared, tmp_path):
    with open(shared / "exports" / "manifest.csv") as file:
        models = [row["file"] for row in csv.DictReader(file) if row["expect"] == "accept"]
    refused = set()
    for name in models:
        network = rp.load_network(shared / "exports" / name)
        inputs = np.random.default_rng(0).random((2, *network.input_shape), np.float32)
        labels = [(network.classes or [0])[-1]] * 2
        np.savez(tmp_path / "data.npz", inputs=inputs, labels=labels)
        files, out = (shared / "exports" / name, tmp_path / "data.npz"), tmp_path / name
        result = reluproof("evaluate", *files, "--epsilon", 1e-4, "--jobs", 1, "--out", out)
        if result.exit_code:
            assert "maximize" in result.stderr, result.output
            refused.add(name)
            continue
        for row in read_csv(out / "results.csv"):
            assert row["label"] == str(labels[0])
            assert row["status"] != "unknown", (name, row["reason"])
    assert refused == {
        "legacy_convtranspose_upsample.onnx",
        "legacy_single_logit.onnx",
        "sklearn_regressor.onnx",
    }
