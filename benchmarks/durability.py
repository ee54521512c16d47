"""The heavy checks on whole-dataset runs.

    python benchmarks/durability.py DATA [kills] [interrupt] [scaling] [storage] [size]

DATA is the folder that holds mnist/wk17a.onnx and mnist/mnist_test.npz. Exits 1 if a check fails.
"""

import argparse
import csv
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
import psutil

import reluproof as rp

RADIUS = 0.1
# A run that takes one worker over a minute, with no sample near the time limit.
LONG_RUN = ("--epsilon", RADIUS, "--strategy", "mip", "--tightening", "linear")
LONG_SECONDS = 70
Outcome = tuple[bool, str]


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "reluproof", "evaluate", *map(str, arguments), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def timed(*arguments: object) -> tuple[float, dict]:
    started = time.perf_counter()
    summary = json.loads(start(*arguments).communicate()[0])
    return time.perf_counter() - started, summary


def wk17a(data: Path) -> tuple[Path, Path]:
    return data / "mnist" / "wk17a.onnx", data / "mnist" / "mnist_test.npz"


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
    for number in range(20):
        before, process = stored_rows(folder), start(*arguments, folder)
        if number % 4 == 0:
            time.sleep(chance.uniform(0, 2))
        else:
            while stored_rows(folder) < before + 200 and process.poll() is None:
                time.sleep(0.02)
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
    process = start(*wk17a(data), *LONG_RUN, "--out", scratch)
    while stored_rows(scratch) < 200:
        time.sleep(0.1)
    workers, started = psutil.Process(process.pid).children(), time.perf_counter()
    process.send_signal(signal.SIGINT)
    code, seconds, left = process.wait(), time.perf_counter() - started, survivors(workers)
    return code == 130 and seconds < 2 and not left, f"exit {code} in {seconds:.2f} s, {left} left"


def long_run(data: Path) -> tuple[object, ...]:
    _, summary = timed(*wk17a(data), *LONG_RUN, "--samples", "0:200", "--jobs", 1)
    count = min(round(200 * 1.2 * LONG_SECONDS / summary["seconds"]), 10_000)
    return *wk17a(data), *LONG_RUN, "--samples", f"0:{count}"


def scaling(data: Path, scratch: Path) -> Outcome:
    arguments = long_run(data)
    one, two = (timed(*arguments, "--jobs", n, "--out", scratch / str(n))[0] for n in (1, 2))
    same = verdicts(scratch / "1") == verdicts(scratch / "2")
    return same and one / two >= 1.7, f"{one:.1f} s, then {two:.1f} s on two: {one / two:.2f}x"


def storage(data: Path, scratch: Path) -> Outcome:
    """On the default run, which has the most rows to store for each second of solving."""
    arguments = *wk17a(data), "--epsilon", RADIUS
    pairs = [
        (timed(*arguments)[0], timed(*arguments, "--out", scratch / str(n))[0]) for n in range(3)
    ]
    bare, stored = np.min(pairs, axis=0)
    cost = stored / bare - 1
    return cost < 0.05, f"{bare:.2f} s, and {stored:.2f} s with a folder: {cost:+.1%}"


def size(data: Path, scratch: Path) -> Outcome:
    """Time per sample and peak memory beyond the data, at 10,000 and at 100,000 samples."""
    model, images = wk17a(data)
    dataset, measures = rp.load_dataset(images), []
    for copies in (1, 10):
        inputs, labels = np.tile(dataset.inputs, (copies, 1, 1)), np.tile(dataset.labels, copies)
        np.savez(file := scratch / "data.npz", images=inputs, labels=labels)
        started = time.perf_counter()
        process = start(model, file, "--epsilon", RADIUS, "--out", scratch / str(copies))
        parent, peaks = psutil.Process(process.pid), {}
        while process.poll() is None:
            with suppress(psutil.Error):
                for each in (parent, *parent.children()):
                    peaks[each.pid] = max(peaks.get(each.pid, 0), each.memory_info().rss)
            time.sleep(0.1)
        seconds, own = time.perf_counter() - started, peaks.pop(process.pid) - inputs.nbytes
        assert len(verdicts(scratch / str(copies))) == len(inputs)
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
