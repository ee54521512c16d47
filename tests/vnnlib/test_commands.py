import csv
import json
import os
import subprocess
import sys
import time
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import reluproof as rp
from reluproof.cli import main
from reluproof.frontends.instances import read_instances
from support.query_files import query_text, read_query, run_model, save_chain, within, write

SCRIPTS = Path(__file__).parents[2] / "examples" / "vnncomp"
TYPED = """(vnnlib-version <2.0>)
(declare-network f (declare-input X {0} [1,1]) (declare-output Y {0} [1,2]))
(assert (>= X[0,0] {1})) (assert (<= X[0,0] {2})) (assert {3})"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """m.onnx is (relu(x), 1 - relu(x))."""
    monkeypatch.chdir(tmp_path)
    save_chain("m.onnx", ([[1]], [0]), ([[1], [-1]], [0, 1]))
    write(Path("sat.vnnlib"), query_text(1, 2, within(0.75, 0.75), "(>= Y_0 Y_1)"))
    write(Path("unsat.vnnlib"), query_text(1, 2, within(-1, 0.25), "(>= Y_0 Y_1)"))


def run(command):
    return CliRunner().invoke(main, command)


def typed(*parts):
    return write(Path("typed.vnnlib"), TYPED.format(*parts))


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_verify_prints_the_verdict_and_then_the_assignment():
    assert run("verify unsat.vnnlib --network m.onnx").stdout == "unsat\n"
    answer = run("verify sat.vnnlib --network m.onnx --result-file out.txt")
    assert answer.exit_code == 0
    assert answer.stdout == "sat\n((X_0 0.75)\n (Y_0 0.75)\n (Y_1 0.25))\n"
    assert Path("out.txt").read_text() == answer.stdout


def test_a_2_0_assignment_is_printed_and_serialised():
    typed("float32", 0.75, 0.75, "(> Y[0,0] Y[0,1])")
    answer = run("verify typed.vnnlib --network f=m.onnx --timeout 20 --serialise-assignments out")
    assert answer.stdout == "sat\nX float32 [1,1]\n0.75\nY float32 [1,2]\n0.75\n0.25\n"
    saved = onnx.numpy_helper.to_array(onnx.load_tensor("out/Y.pb"))
    assert saved.dtype == np.float32 and saved.tolist() == [[0.75, 0.25]]


def test_json_restates_the_question():
    typed("float32", -1, 0.25, "(> Y[0,0] Y[0,1])")
    data = json.loads(run("verify typed.vnnlib --network m.onnx --json").stdout)
    assert (data["verdict"], data["status"], data["proof"]) == ("unsat", "robust", "bounds")
    assert (data["question"]["query"], data["question"]["arithmetic"]) == (
        "typed.vnnlib",
        "float32",
    )


def test_a_float_query_is_answered_only_if_both_readings_of_its_numbers_agree():
    # In float32 the bound 0.1 is 0.10000000149, and so is the threshold.
    query = typed("float32", 0, 0.1, "(>= Y[0,0] 0.100000001)")
    assert rp.verify_query(query, "m.onnx", time_limit=5).status == "unknown"
    query = typed("float32", 0, 0.1, "(>= Y[0,0] 0.09999999)")
    x = rp.verify_query(query, "m.onnx").assignment.values["X"]
    assert x.item() == float(np.float32(0.099999994)) and run_model("m.onnx", x)[0][0, 0] == x


def test_the_timeout_counts_the_imports(monkeypatch):
    def slow_import(name):
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 100)
        return import_module(name)

    write(Path("q.vnnlib"), query_text(1, 2, within(-1, 1), "(>= Y_0 0.5)", "(<= Y_0 0.51)"))
    assert run("verify q.vnnlib --network m.onnx --timeout 60").stdout.startswith("sat")
    monkeypatch.setattr("reluproof.cli.import_module", slow_import)
    assert run("verify q.vnnlib --network m.onnx --timeout 60").stdout == "timed-out\n"


def test_no_time_is_timed_out_and_not_a_verdict():
    write(Path("q.vnnlib"), query_text(1, 2, within(-1, 1), "(>= Y_0 0.5)", "(<= Y_0 0.51)"))
    answer = run("verify q.vnnlib --network m.onnx --timeout 0 --result-file out.txt")
    assert (answer.stdout, Path("out.txt").read_text()) == ("timed-out\n", "timeout\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("typed.vnnlib", "pass --network f=MODEL"),
        ("typed.vnnlib --network g=m.onnx", "the network 'f', not 'g'"),
        ("typed.vnnlib --network f=m.onnx --network g=m.onnx", "2 are given"),
        ("typed.vnnlib --network m.onnx", "declared as float64, but the model's is float32"),
        ("m.onnx --network sat.vnnlib", "m.onnx: this is a model"),
        ("absent.vnnlib --network m.onnx", "absent.vnnlib"),
        ("sat.vnnlib --network absent.onnx", "absent.onnx"),
    ],
)
def test_bad_input_gets_one_line_and_no_verdict(arguments, message):
    typed("float64", 0, 1, "(> Y[0,0] 0)")
    answer = run(f"verify {arguments} --result-file out.txt")
    assert (answer.exit_code, answer.stdout, Path("out.txt").read_text()) == (2, "", "error\n")
    assert message in answer.stderr and answer.stderr.count("\n") == 1


def test_a_certificate_is_saved_and_checked():
    answer = run("verify unsat.vnnlib --network m.onnx --certificate proof.cert --json")
    assert json.loads(answer.stdout)["proof"] == "certificate"
    assert run("check proof.cert --network m.onnx").exit_code == 0


def test_supports_answers_each_question_of_the_standard():
    assert run("--name").stdout == "reluproof\n"
    assert run("supports --vnnlib-versions").stdout == "1.0\n2.0\n"
    assert run("supports --arithmetic-complexity-theories").stdout == "BND\nOUTC\nLIN\n"
    assert {"Gemm", "Relu", "MaxPool"} <= set(run("supports --onnx-operators").stdout.split())
    assert "float32" in run("supports --onnx-element-types").stdout
    oldest, newest = map(int, run("supports --onnx-opset-versions").stdout.split())
    assert oldest <= 7 and newest >= 20
    assert run("supports").exit_code == 2


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bad_line_of_a_suite_costs_only_that_line(jobs):
    lines = ["sat.vnnlib,9", "absent.vnnlib,9", "unsat.vnnlib,9", "sat.vnnlib,soon", "sat.vnnlib,9"]
    write(Path("list.csv"), "".join(f"m.onnx,{line}\n" for line in lines))
    answer = run(f"suite list.csv --out results.csv --jobs {jobs} --json")
    assert answer.exit_code == 0 and json.loads(answer.stdout)["error"] == 2
    rows = read_rows("results.csv")
    assert list(rows[0]) == ["onnx", "vnnlib", "verdict", "seconds"]
    assert [row["verdict"] for row in rows] == ["sat", "error", "unsat", "error", "sat"]
    assert "absent.vnnlib" in answer.stderr and "'soon'" in answer.stderr
    kept = {row["file"] for row in read_rows("results_files/details.csv")} - {""}
    assert len(kept) == 2
    assert all(Path(file).read_text().startswith("sat\n((X_0 0.75)") for file in kept)


def test_a_suite_saves_certificates():
    write(Path("list.csv"), "m.onnx,unsat.vnnlib,9\n")
    (row,) = rp.run_suite("list.csv", out="results.csv", certify=True, jobs=1).rows
    assert rp.check_certificate(row.file, rp.load_network("m.onnx")).valid


def test_the_suites_timeout_caps_each_line():
    write(Path("q.vnnlib"), query_text(1, 2, within(-1, 1), "(>= Y_0 0.5)", "(<= Y_0 0.51)"))
    write(Path("list.csv"), "m.onnx,q.vnnlib,100\n")
    assert rp.run_suite("list.csv", timeout=0, jobs=1).counts["timeout"] == 1


def test_an_interrupted_suite_keeps_its_finished_rows():
    def interrupt(row, total):
        raise KeyboardInterrupt

    write(Path("list.csv"), "m.onnx,sat.vnnlib,9\nm.onnx,unsat.vnnlib,9\n")
    with pytest.raises(KeyboardInterrupt):
        rp.run_suite("list.csv", out="results.csv", jobs=1, on_row=interrupt)
    assert [row["verdict"] for row in read_rows("results.csv")] == ["sat"]


@pytest.mark.parametrize(
    "command",
    [
        "suite list.csv --out list.csv",
        "suite list.csv --out m.onnx",
        "verify unsat.vnnlib --network m.onnx --result-file unsat.vnnlib",
        "verify unsat.vnnlib --network f=m.onnx --certificate m.onnx",
    ],
)
def test_an_input_is_never_overwritten(command):
    write(Path("list.csv"), "m.onnx,sat.vnnlib,9\n")
    target = Path(command.split()[-1])
    content = target.read_bytes()
    assert run(command).exit_code == 2 and target.read_bytes() == content


def test_the_competition_scripts_run_from_another_folder():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    instance = ["v1", "any", "m.onnx", "sat.vnnlib"]
    for script, extra in ("prepare_instance.sh", []), ("run_instance.sh", ["the result", "60.0"]):
        subprocess.run([SCRIPTS / script, *instance, *extra], env={"PATH": path}, check=True)
    assert Path("the result").read_text().startswith("sat\n((X_0 0.75)")


def test_every_competition_instance_loads(shared):
    lists = sorted(shared.glob("vnncomp/*/instances.csv"))
    assert len(lists) == 7
    load = cache(rp.load_network)
    for instance in (instance for path in lists for instance in read_instances(path)):
        network = load(instance.locate(instance.onnx))
        cases = read_query(instance.locate(instance.vnnlib), network).query.cases
        assert cases and all(case.region.is_bounded and len(case.constraints) for case in cases)
