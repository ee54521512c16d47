"""Runs of `reluproof evaluate` on the MNIST test set, held against the expected files."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from measure import reluproof
from runs import Answer, Run
from train import trained_model

_EXPECTED_RADIUS = 0.1


@dataclass(frozen=True)
class Images:
    network: str
    count: int
    radius: float = math.inf
    closest: bool = False
    own: bool = False  # trained by train.py, so that nothing is expected of it

    def run(self, label, flags, setting):
        mnist, out = setting.data / "mnist", setting.new_folder()
        data, model = mnist / "mnist_test.npz", mnist / f"{self.network}.onnx"
        if self.own:
            model = trained_model(self.network, data, setting.scratch)
        indexes = range(0, self.count, setting.every)
        samples = ",".join(map(str, indexes)) if setting.every > 1 else f"0:{self.count}"
        question = ["--epsilon", self.radius] * (self.radius < math.inf)
        question += ["--objective", "closest"] * self.closest
        _, usage = reluproof(
            *("evaluate", model, data, *question, "--samples", samples, "--out", out),
            *("--time-limit", setting.time_limit, *flags),
        )
        rows = _rows(out / "results.csv")
        assert sorted(rows) == list(indexes), "results.csv does not hold the samples asked for"
        statuses = _rows(mnist / f"{self.network}_{_EXPECTED_RADIUS}.csv")
        distances = _rows(mnist / f"{self.network}_closest.csv") if self.closest else {}
        replay, answers = _Replay(model, data, self.radius), []
        for index, row in rows.items():
            answer = self._answer(row, model, out)
            if index in statuses:
                answer.faults += self._status_faults(row["status"], statuses[index]["status"])
            if index in distances:
                answer.faults += _distance_faults(row, float(distances[index]["distance"]))
            if row["status"] == "adversarial":
                answer.faults += replay.faults(index, out / row["witness"])
            answers.append(answer)
        return Run(label, usage, answers)

    def _answer(self, row, model, out):
        status = row["status"]
        unfinished = self.closest and status == "adversarial" and not _is_optimal(row)
        return Answer(
            row["index"],
            "not optimal" if unfinished else status,
            float(row["seconds"] or 0),
            decided=status != "unknown" and not unfinished,
            proof=row["proof"] or None,
            certificate=str(out / row["certificate"]) if row["certificate"] else None,
            model=str(model),
            distance=float(row["distance"]) if row["distance"] else None,
        )

    def _status_faults(self, status, expected):
        allowed = {expected, "unknown"}
        if expected == "unknown" or (expected == "robust" and self.radius > _EXPECTED_RADIUS):
            allowed |= {"robust", "adversarial"}
        if expected == "adversarial" and self.radius < _EXPECTED_RADIUS:
            allowed.add("robust")
        if status not in allowed:
            yield f"{status}, but {expected} is expected at radius {_EXPECTED_RADIUS}"


def _rows(path: Path):
    if not path.exists():  # not every network has both kinds of expected file
        return {}
    with open(path, newline="") as file:
        return {int(row["index"]): row for row in csv.DictReader(file)}


def _is_optimal(row):
    return row["optimal"].lower() == "true"


def _distance_faults(row, expected):
    tolerance = 5e-7 + 5e-5 * expected  # the files have six decimals
    found = float(row["distance"] or math.inf)
    lower = float(row["distance_lower"] or 0)
    if _is_optimal(row) or row["status"] == "robust":
        lower = max(lower, found)
    if not lower - tolerance <= expected <= found + tolerance:
        yield f"the distance is in [{lower}, {found}], but {expected} is expected"


class _Replay:
    """What a user would do with a witness, without any code of reluproof's."""

    def __init__(self, model, data, radius):
        self._session, self._radius = onnxruntime.InferenceSession(model), radius
        with np.load(data) as arrays:
            self._images, self._labels = arrays["images"], arrays["labels"]

    def faults(self, index, path):
        point = np.load(path).astype(np.float32).reshape(1, 1, 28, 28)
        [logits] = self._session.run(None, {self._session.get_inputs()[0].name: point})
        if logits.argmax() == self._labels[index]:
            yield "onnxruntime still gives the witness the true label"
        if not abs(point - self._images[index] / 255).max() <= self._radius:
            yield "the witness is outside the ball"
        if not 0 <= point.min() <= point.max() <= 1:
            yield "the witness is outside [0, 1]"
