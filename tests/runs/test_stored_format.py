"""Every later release must open format_1/, so never make that folder anew. It came from

reluproof evaluate digits.onnx digits.npz --epsilon 0.02 0.1 --samples 0:6 --out format_1
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import reluproof as rp
from support.runs import read_csv, statuses


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "run")


def test_format_1_is_read_and_reported(folder):
    run, saved = rp.load_run(folder), read_csv(folder / "results.csv")
    assert statuses(run) == [row["status"] for row in saved]
    assert set(statuses(run)) >= {"robust", "adversarial"}
    assert [(counts.epsilon, counts.samples) for counts in run.by_radius] == [(0.02, 6), (0.1, 6)]
    for row in filter(lambda row: row["witness"], run.rows):
        example = run.example(row["index"], row["epsilon"])
        assert np.array_equal(example.perturbed_input, np.load(folder / row["witness"]))
    assert f"{run.robust_accuracy[0]:.2%}" in run.report().read_text(encoding="utf-8")


def test_format_1_is_resumed(folder):
    before, (model, data) = rp.load_run(folder), rp.demo_files()
    balls = [rp.LInfBall(0.02), rp.LInfBall(0.1)]
    network, digits = rp.load_network(model), rp.load_dataset(data)
    run = rp.evaluate(network, digits, range(7), perturbation=balls, out=folder, progress=False)
    assert run.rows[:12] == before.rows
    assert [row["index"] for row in run.history[12:]] == [6, 6]
