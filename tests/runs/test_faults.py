import os
import signal
import sys
import time
from contextlib import contextmanager
from types import ModuleType

import nbformat
import numpy as np
import psutil
import pytest
from nbclient import NotebookClient

import reluproof as rp
from reluproof.runs import schedule
from support.runs import (
    ENVIRONMENT,
    Troubled,
    evaluate,
    expected,
    is_gone,
    points,
    python,
    read_csv,
    save_files,
    statuses,
    stored_rows,
    wait_until,
)

MANY = points(3000)
SLOW_RUN = """
import sys, time
from support.runs import Troubled, evaluate, points
data = points(400)
stuck = Troubled(lambda: time.sleep(600), data.inputs[398], delay=0.001)
evaluate(data, perturbation=stuck, jobs=2, out=sys.argv[1])
"""


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        (lambda: os._exit(3), "crashed (exit code 3)"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed, perhaps for running out of memory"),
        (lambda: bytes(1 << 62), "ran out of memory"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        pytest.param(lambda: time.sleep(600), "hung", marks=pytest.mark.slow),
    ],
    ids=["crash", "killed", "memory", "exception", "hang"],
)
def test_a_failing_worker_costs_one_sample(trouble, reason, monkeypatch):
    if reason == "hung":
        monkeypatch.setattr(schedule, "GRACE_SECONDS", 1.5)
    data = points(6)
    run = evaluate(data, perturbation=Troubled(trouble, data.inputs[2]), time_limit=1)
    truth = expected(data)
    truth[2] = "unknown"
    assert statuses(run) == truth
    assert reason in run.rows[2]["reason"]
    assert not run.pending


def test_code_that_workers_cannot_import_is_refused(monkeypatch):
    module = ModuleType("only_in_this_process")
    module.Family = type("Family", (Troubled,), {"__module__": module.__name__})
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with pytest.raises(rp.InputError, match=r"only_in_this_process.*in the script itself"):
        evaluate(perturbation=module.Family())


@pytest.mark.slow
def test_kills_lose_nothing_and_leave_no_worker(tmp_path):
    for _ in range(3):
        before = stored_rows(tmp_path)
        with python("-c", SLOW_RUN, tmp_path) as process:
            wait_until(lambda before=before: stored_rows(tmp_path) > before or before > 280)
            workers = psutil.Process(process.pid).children()
            process.kill()
        wait_until(lambda workers=workers: all(map(is_gone, workers)), seconds=20)
    data = points(400)
    run = evaluate(data, perturbation=Troubled(), out=tmp_path)
    assert [row["status"] for row in read_csv(tmp_path / "results.csv")] == expected(data)
    assert sorted(row["index"] for row in run.history if not row["pending"]) == list(range(400))
    witnesses = {int(path.stem): np.load(path) for path in (tmp_path / "witnesses").iterdir()}
    assert len(witnesses) == run.counts.adversarial
    assert all(point.argmax() != data.labels[index] for index, point in witnesses.items())


def test_a_second_process_is_refused_and_ctrl_c_keeps_what_is_done(tmp_path):
    with python("-c", SLOW_RUN, tmp_path) as process:
        wait_until(lambda: stored_rows(tmp_path) > 100)
        with pytest.raises(rp.InputError, match="in use by another process"):
            evaluate(points(400), perturbation=Troubled(), out=tmp_path)
        workers = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert len(workers) == 2
    assert all(map(is_gone, workers))
    kept = rp.load_run(tmp_path)
    assert 100 < len(read_csv(tmp_path / "results.csv")) == len(kept.rows) < 400
    assert kept.counts.unknown == kept.pending > 0


@contextmanager
def busy_command(folder):
    """The command in the middle of a long run, with its workers, which it forks on Linux."""
    options = "--epsilon", 0.05, "--jobs", 2, "--out", folder / "run"
    with python("-m", "reluproof", "evaluate", *save_files(folder, MANY), *options) as process:
        wait_until(lambda: any((folder / "run" / "witnesses").glob("*.npy")))
        workers = psutil.Process(process.pid).children()
        assert workers
        yield process, workers


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_commands_workers_end_with_it(sent, code, tmp_path):
    with busy_command(tmp_path) as (process, workers):
        process.send_signal(sent)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == code
    wait_until(lambda: all(map(is_gone, workers)), seconds=20)


@pytest.mark.slow
def test_the_command_replaces_killed_workers(tmp_path):
    with busy_command(tmp_path) as (process, workers):
        for worker in workers:
            worker.kill()
        process.communicate(timeout=110)
    assert statuses(rp.load_run(tmp_path / "run")) == expected(MANY)


@pytest.mark.parametrize("room", [1000, 70_000])
def test_a_full_disk_is_one_line_and_the_run_resumes(room, tmp_path):
    data, out = points(400), tmp_path / "run"
    limited = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
        "from reluproof.cli import main; main()"
    )
    arguments = "evaluate", *save_files(tmp_path, data), "--epsilon", 0.05, "--out", out
    with python("-B", "-c", limited, *arguments) as process:
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert "Traceback" not in errors
    assert "disk is full" in errors.splitlines()[-1]
    assert statuses(evaluate(data, out=out)) == expected(data)


UNGUARDED = """
import reluproof as rp
from support.runs import Troubled, evaluate, expected, points, statuses

class DefinedHere(Troubled):
    pass

print(statuses(evaluate(perturbation=DefinedHere(), jobs=2, progress=True)) == expected(points()))
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    with python(tmp_path / "script.py") as process:
        assert process.communicate(timeout=60)[0] == "True\n"


@pytest.mark.slow
def test_a_notebook_can_use_two_jobs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(UNGUARDED)])
    NotebookClient(notebook, timeout=60).execute()
    assert "True" in [output.get("text", "").strip() for output in notebook.cells[0].outputs]
