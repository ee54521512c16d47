"""A classifier whose answers are known in closed form, and ways to make a run go wrong."""

import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

import reluproof as rp
from reluproof.backends.contract import Solution, SolveStatus
from reluproof.backends.registry import get_backend

RADIUS = 0.05
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}


def largest_wins():
    """Three logits equal to the three inputs, by way of x = relu(x - 1/2) - relu(1/2 - x) + 1/2."""
    both = np.hstack([np.eye(3), -np.eye(3)])
    layers = [rp.Linear(both, -0.5 * both.sum(0)), rp.ReLU(), rp.Linear(both.T, np.full(3, 0.5))]
    return rp.Sequential(layers, input_shape=(3,), name="largest")


def points(count=24):
    """Every eighth sample has a wrong label."""
    inputs = np.random.default_rng(0).uniform(0.3, 0.7, (count, 3))
    labels = inputs.argmax(1)
    labels[7::8] = (labels[7::8] + 1) % 3
    return rp.Dataset(inputs, labels)


def distances(data):
    """The L-infinity distance to the decision boundary: half the gap between the two largest."""
    ordered = np.sort(data.inputs)
    return np.where(data.inputs.argmax(1) == data.labels, (ordered[:, 2] - ordered[:, 1]) / 2, 0)


def expected(data, radius=RADIUS):
    return [
        "misclassified" if not distance else "robust" if distance > radius else "adversarial"
        for distance in distances(data)
    ]


def evaluate(data=None, **options):
    options = {"perturbation": rp.LInfBall(RADIUS), "jobs": 1, "progress": False} | options
    return rp.evaluate(options.pop("net", None) or largest_wins(), data or points(), **options)


def statuses(run):
    return [row["status"] for row in run.rows]


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Troubled(rp.Perturbation):
    """An L-infinity ball that, in a worker, is slow and meets `trouble` at one sample."""

    def __init__(self, trouble=None, at=None, delay=0.0):
        self._trouble, self._at, self._delay, self._parent = trouble, at, delay, os.getpid()

    def encode(self, origin):
        if os.getpid() != self._parent:
            time.sleep(self._delay)
            if self._trouble and np.array_equal(origin.x, self._at):
                self._trouble()
        return rp.LInfBall(RADIUS).encode(origin)

    def verify_witness(self, origin, point, parameters):
        return rp.LInfBall(RADIUS).verify_witness(origin, point, parameters)


class NeedsTime:
    """A backend that runs out of time unless it is given `seconds`."""

    name, capabilities = "needs-time", frozenset()

    def __init__(self, seconds):
        self.seconds = seconds

    def solve(self, program, settings):
        if settings.deadline.remaining >= self.seconds:
            return get_backend("highs").solve(program, settings)
        time.sleep(settings.deadline.remaining)
        return Solution(SolveStatus.TIME_LIMIT)


def mip_only(seconds):
    return {"strategy": "mip", "tightening_algorithm": "linear", "backend": NeedsTime(seconds)}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def stored_rows(folder):
    """How many rows have come back from workers."""
    try:
        return sum(status != "misclassified" for status in statuses(rp.load_run(folder)))
    except rp.InputError:
        return 0


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def python(*arguments):
    """A Python process that can import this module, and is gone afterwards."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def save_files(folder, data=None):
    """MODEL and DATA for the command line."""
    data = data or points()
    rp.save_network(largest_wins(), folder / "net.json")
    np.savez(folder / "data.npz", inputs=data.inputs, labels=data.labels)
    return str(folder / "net.json"), str(folder / "data.npz")
