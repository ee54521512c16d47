import os
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from click.testing import CliRunner

import reluproof as rp
from reluproof.cli import main
from support.runs import (
    Troubled,
    evaluate,
    expected,
    is_gone,
    largest_wins,
    points,
    python,
    save_files,
    statuses,
    stored_rows,
    wait_until,
)

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def dask_workers(client):
    return [psutil.Process(pid) for pid in client.run(os.getpid).values()]


def solver_processes(client):
    return [child for worker in dask_workers(client) for child in worker.children()]


def test_the_command_works_on_a_scheduler_and_cleans_up(client, tmp_path):
    options = [
        "--epsilon",
        "0.05",
        "--scheduler",
        client.scheduler.address,
        "--out",
        tmp_path / "r",
    ]
    result = CliRunner().invoke(main, ["evaluate", *save_files(tmp_path), *map(str, options)])
    assert result.exit_code == 0, result.output
    assert statuses(rp.load_run(tmp_path / "r")) == expected(points())
    assert solver_processes(client) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_suite_needs_no_shared_files(client, tmp_path, monkeypatch):
    rp.save_network(largest_wins(), tmp_path / "net.json")
    names = [f"(declare-const {side}_{i} Real)" for side in "XY" for i in range(3)]
    box = [f"(assert (>= X_{i} 0)) (assert (<= X_{i} 1))" for i in range(3)]
    for name, least in (("met", 0.5), ("unmet", 2)):
        lines = [*names, *box, f"(assert (>= Y_0 {least}))"]
        (tmp_path / f"{name}.vnnlib").write_text("\n".join(lines))
    (tmp_path / "list.csv").write_text("net.json,met.vnnlib,60\nnet.json,unmet.vnnlib,60\n")
    monkeypatch.chdir(tmp_path)  # so the path below leads somewhere else on the workers
    run = rp.run_suite("/proc/self/cwd/list.csv", client=client)
    assert [row.verdict for row in run.rows] == ["sat", "unsat"]


def test_a_crash_costs_one_sample_and_no_dask_worker(client):
    data, before = points(6), dask_workers(client)
    run = evaluate(data, perturbation=Troubled(lambda: os._exit(1), data.inputs[0]), client=client)
    assert statuses(run) == ["unknown", *expected(data)[1:]]
    assert set(dask_workers(client)) == set(before)


def test_a_killed_client_leaves_no_process_on_the_cluster(client):
    script = (
        "import sys; from support.runs import *;"
        "evaluate(perturbation=Troubled(delay=600), client=sys.argv[1])"
    )
    with python("-c", script, client.scheduler.address):
        busy = wait_until(lambda: solver_processes(client))
    wait_until(lambda: all(map(is_gone, busy)) and not solver_processes(client), seconds=20)


def test_killing_a_dask_worker_changes_no_verdict(client, tmp_path):
    data, victim = points(400), dask_workers(client)[0]
    with ThreadPoolExecutor() as thread:
        options = {"perturbation": Troubled(delay=0.003), "client": client, "out": tmp_path}
        running = thread.submit(evaluate, data, **options)
        wait_until(lambda: stored_rows(tmp_path) and victim.children())
        victim.kill()
        assert not running.done()
        assert statuses(running.result(timeout=120)) == expected(data)
