"""The heavy checks on whole-dataset runs.

    python benchmarks/durability.py DATA [kills] [interrupt] [scaling] [storage] [size]

DATA is the folder that holds mnist/wk17a.onnx and mnist/mnist_test.npz. Exits 1 if a check fails.
`scaling` and `size` compare wall times, so they need a machine with two idle cores.
"""

import argparse
import csv
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import psutil

import reluproof as rp
from reluproof import classifiers

RADIUS = 0.1
LONG_SECONDS = 60
Outcome = tuple[bool, str]


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "reluproof", "evaluate", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def timed(*arguments: object) -> float:
    started, process = time.perf_counter(), start(*arguments)
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - started


def wk17a(data: Path) -> tuple[Path, Path]:
    return data / "mnist" / "wk17a.onnx", data / "mnist" / "mnist_test.npz"


def shuffled_copies(data: Path, scratch: Path, count: int) -> tuple[object, ...]:
    """The arguments of a run on `count` images, any stretch of which is about equally hard."""
    model, images = wk17a(data)
    dataset = rp.load_dataset(images)
    order = np.resize(np.random.default_rng(0).permutation(len(dataset)), count)
    np.savez(scratch / "data.npz", images=dataset.inputs[order], labels=dataset.labels[order])
    return model, scratch / "data.npz", "--epsilon", RADIUS


def verdicts(folder: Path) -> list[tuple[int, str]]:
    with open(folder / "results.csv", newline="") as file:
        return [(int(row["index"]), row["status"]) for row in csv.DictReader(file)]


def stored_rows(folder: Path) -> int:
    try:
        run = rp.load_run(folder)
    except rp.InputError:
        return 0
    return run.counts.samples - run.pending


def survivors(processes: list[psutil.Process]) -> int:
    """How many still run two seconds later."""
    alive = psutil.wait_procs(processes, timeout=2)[1]
    return sum(process.status() != psutil.STATUS_ZOMBIE for process in alive)


def bad_witnesses(data: Path, folder: Path) -> int:
    """Witnesses that are missing, stray, outside the region, or that onnxruntime gets right."""
    model, images = wk17a(data)
    session, dataset = onnxruntime.InferenceSession(model), rp.load_dataset(images)
    wanted = {f"{index}.npy" for index, status in verdicts(folder) if status == "adversarial"}
    found = {path.name for path in (folder / "witnesses").iterdir()}
    bad = len(wanted ^ found)
    for name in wanted & found:
        image, label = dataset[int(name.removesuffix(".npy"))]
        point = np.load(folder / "witnesses" / name).astype(np.float32)
        [logits] = session.run(None, {session.get_inputs()[0].name: point.reshape(1, 1, 28, 28)})
        inside = abs(point - image / 255).max() <= RADIUS and 0 <= point.min() <= point.max() <= 1
        bad += not inside or logits.argmax() == label
    return bad


def kills(data: Path, scratch: Path) -> Outcome:
    """Twenty SIGKILLs: a few during start-up, the rest at random points of the remaining work."""
    arguments, chance = (*wk17a(data), "--epsilon", RADIUS, "--out"), random.Random(0)
    timed(*arguments, scratch / "clean")
    folder, orphans, landed, progress = scratch / "killed", 0, 0, []
    step = len(verdicts(scratch / "clean")) // 50
    for number in range(20):
        before, process = stored_rows(folder), start(*arguments, folder)
        if number % 4 == 0:
            time.sleep(chance.uniform(0, 2))
        else:
            while stored_rows(folder) < before + step and process.poll() is None:
                time.sleep(0.05)
            time.sleep(chance.uniform(0, 0.1))
        workers = [] if process.poll() is not None else psutil.Process(process.pid).children()
        process.kill()
        landed += process.wait() == -signal.SIGKILL
        orphans += survivors(workers)
        progress.append(stored_rows(folder))
    timed(*arguments, folder)
    same, bad = verdicts(folder) == verdicts(scratch / "clean"), bad_witnesses(data, folder)
    repeats = sum(not row["pending"] for row in rp.load_run(folder).history) - len(verdicts(folder))
    return same and landed == 20 and not (bad or orphans or repeats), (
        f"{landed} kills at {progress} rows; same verdicts: {same}; {repeats} rows repeated, "
        f"{bad} bad witnesses, {orphans} processes left"
    )


def interrupt(data: Path, scratch: Path) -> Outcome:
    process = start(*wk17a(data), "--epsilon", RADIUS, "--strategy", "mip", "--out", scratch)
    while not stored_rows(scratch):
        time.sleep(0.1)
    time.sleep(3)  # until the workers are inside the solver
    workers, started = psutil.Process(process.pid).children(), time.perf_counter()
    process.send_signal(signal.SIGINT)
    code, seconds, left = process.wait(), time.perf_counter() - started, survivors(workers)
    return code == 130 and seconds < 2 and not left, f"exit {code} in {seconds:.2f} s, {left} left"


def scaling(data: Path, scratch: Path) -> Outcome:
    """Two workers go first: their time tells whether one will need a minute."""
    count, two = 4000, 0.0
    while 1.9 * two < LONG_SECONDS:
        count = round(count * 0.6 * LONG_SECONDS / two) if two else count
        arguments, pair = shuffled_copies(data, scratch, count), scratch / str(count)
        two = timed(*arguments, "--jobs", 2, "--out", pair)
    one = timed(*arguments, "--jobs", 1, "--out", scratch / "alone")
    same = verdicts(scratch / "alone") == verdicts(pair)
    return same and one / two >= 1.7, (
        f"{count} samples: {one:.1f} s on one worker, {two:.1f} s on two: {one / two:.2f}x; "
        f"same verdicts: {same}"
    )


def storage(data: Path, scratch: Path) -> Outcome:
    """CPU time, as wall times differ by more than 5% from one run to the next.

    Only the calling process stores results, and all else that it does counts against storage too,
    except the clean accuracy.
    """
    model, images = wk17a(data)
    network, dataset = rp.load_network(model), rp.load_dataset(images)
    predicting = []

    def predict(network: rp.Network, batch: np.ndarray) -> np.ndarray:
        started = time.thread_time()
        classes = classifiers.predict(network, batch)
        predicting.append(time.thread_time() - started)
        return classes

    before = os.times()
    with patch("reluproof.runs.workload.predict", predict):
        rp.evaluate(network, dataset, perturbation=rp.LInfBall(RADIUS), out=scratch, progress=False)
    user, system, *workers, _ = np.subtract(os.times(), before)
    own, total = user + system - sum(predicting), user + system + sum(workers)
    return own / total < 0.05, f"at most {own:.2f} s of {total:.1f} s of CPU: {own / total:.1%}"


def peak_bytes(pid: int) -> int:
    """Linux's high-water mark, as sampling would miss a short peak. Zero once it has exited."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) << 10 if found else 0


def size(data: Path, scratch: Path) -> Outcome:
    """Time per sample and peak memory beyond the data, at 10,000 and at 100,000 samples."""
    measures = []
    for count in (10_000, 100_000):
        arguments = shuffled_copies(data, scratch, count)
        started = time.perf_counter()
        process = start(*arguments, "--out", scratch / str(count))
        parent, peaks = psutil.Process(process.pid), {}
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                for each in (parent, *parent.children()):
                    peaks[each.pid] = max(peaks.get(each.pid, 0), peak_bytes(each.pid))
            time.sleep(0.1)
        seconds, own = time.perf_counter() - started, peaks.pop(process.pid) - count * 28 * 28
        assert len(verdicts(scratch / str(count))) == count
        measures.append((seconds, own / 2**20, max(peaks.values()) / 2**20))
    small, large = np.array(measures)
    text = "{:.1f} s, {:.0f} MB beyond the data, {:.0f} MB in a worker".format
    return all(large <= small * [11, 1.25, 1.25]), f"{text(*small)}; ten times: {text(*large)}"


CHECKS: dict[str, Callable[[Path, Path], Outcome]] = {
    check.__name__: check for check in (kills, interrupt, scaling, storage, size)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checks", nargs="*", choices=[[], *CHECKS], metavar="CHECK")
    options, failures = parser.parse_args(), 0
    for name in options.checks or CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            passed, figures = CHECKS[name](options.data, Path(folder))
        print(f"{name:10}{'ok' if passed else 'FAILED':8}{figures}", flush=True)
        failures += not passed
    sys.exit(bool(failures))
