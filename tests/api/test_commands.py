import csv
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import highspy
import numpy as np
import onnx
import onnxruntime
import pulp
import pytest
from click.testing import CliRunner
from PIL import Image
from pytest import approx

import reluproof as rp
from reluproof.cli import COMMANDS, main

MODEL, DATA = map(str, rp.demo_files())
IMAGES, LABELS = (np.load(DATA)[name] for name in ("images", "labels"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODEL, "model.onnx")
    shutil.copy(DATA, "digits.npz")
    return tmp_path


def run(line, *more):
    return CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)


def run_json(line, *more):
    outcome = run(line, *more, "--json")
    assert outcome.exit_code == 0, outcome.stderr
    return json.loads(outcome.stdout)


def attack(options, data="digits.npz"):
    return run_json(f"attack model.onnx {data} --jobs 1 {options}")


def test_the_group_gives_its_name_version_and_commands():
    assert (run("--name").stdout, run("--version").stdout) == ("reluproof\n", f"{rp.__version__}\n")
    assert all(f"\n  {name} " in run("--help").stdout for name in COMMANDS)


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("--help", {"numpy"}),
        (
            "attack model.onnx digits.npz --epsilon 0.01",
            {"scipy", "highspy", "pulp", "onnx", "matplotlib", "PIL", "rich", "jinja2", "pooch"},
        ),
    ],
)
def test_a_command_imports_only_what_it_needs(line, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "reluproof", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {entry.split()[-1].split(".")[0] for entry in log.splitlines()}
    assert "click" in imported and not imported & unneeded


def test_the_demo_shows_both_verdicts_and_saves_a_picture():
    outcome = run("demo")
    assert outcome.exit_code == 0
    assert "robust" in outcome.stdout and "adversarial" in outcome.stdout
    assert "unknown" not in outcome.stdout
    assert np.array(Image.open("reluproof-demo.png")).std() > 10


def test_a_saved_witness_changes_the_label_in_onnxruntime():
    result = attack("--index 1 --epsilon 51/255 --witness w.npy --plot w.png")
    witness = np.load("w.npy")
    logits = onnxruntime.InferenceSession(MODEL).run(None, {"image": np.float32(witness[None])})[0]
    assert (result["status"], result["optimal"]) == ("adversarial", True)
    assert logits.argmax() == result["witness_label"] != LABELS[1]
    assert abs(witness - IMAGES[1]).max() == approx(result["objective_value"])
    assert result["question"]["region"]["parameters"] == {"radius": 0.2}
    assert Image.open("w.png").width > 100


def test_a_robust_answer_saves_a_certificate_and_no_witness(folder, caplog):
    result = attack("--epsilon 0.01 --witness w.npy --certificate proof --arithmetic float32")
    assert (result["status"], result["proof"]) == ("robust", "certificate")
    assert (folder / "proof").exists() and not (folder / "w.npy").exists()
    assert "w.npy was not written" in caplog.text


@pytest.mark.parametrize("words", ["--target 3 7", "--target 3 --target 7", "--target=3,7"])
def test_targets_can_be_listed_in_any_usual_way(words):
    assert attack(f"{words} --epsilon 0")["target_indexes"] == [3, 7]


def test_targets_can_be_class_names():
    np.save("images.npy", IMAGES)
    result = attack("--classes a,b,c,d,e,f,g,h,i,j --target c --epsilon 0", "images.npy")
    assert (result["target_indexes"], result["question"]["target_labels"]) == ([2], ["c"])


@pytest.mark.parametrize("shape", [(1, 1, 8, 8), (1, 8, 8), (8, 8), (64,)])
def test_without_labels_the_targets_are_all_but_the_prediction(shape):
    np.save("one.npy", IMAGES[0].reshape(shape))
    result = attack("--epsilon 0", "one.npy")
    assert {*range(10)} - {*result["target_indexes"]} == {result["predicted_index"]}


def test_the_domain_is_two_numbers_none_or_a_file():
    np.savez("domain.npz", lower=np.zeros((8, 8)), upper=np.full((8, 8), 2))
    assert attack("--domain -1 2 --epsilon 0")["question"]["domain"] == [-1, 2]
    assert attack("--domain none --epsilon 0")["question"]["domain"] is None
    assert np.shape(attack("--domain domain.npz --epsilon 0")["question"]["domain"]) == (2, 8, 8)


def test_the_region_follows_the_norm_or_the_blur():
    assert attack("--epsilon 0.01 --norm 2")["question"]["region"]["family"] == "L2Ball"
    assert attack("--blur 1x2")["question"]["region"]["label"] == "blur-(1,2)"


def test_dynamic_axes_are_sized_by_an_option():
    model = onnx.load(MODEL)
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "side"
    onnx.save(model, "model.onnx")
    assert "--input-shape" in run("attack model.onnx digits.npz").stderr
    assert attack("--input-shape 1x1x8x8 --epsilon 0.01")["status"] == "robust"


def test_a_radius_that_covers_the_domain_draws_a_warning(caplog):
    attack("--epsilon 2 --objective feasibility")
    assert "covers the whole domain" in caplog.text


def write_bad_files():
    model = onnx.load(MODEL)
    with open("cut.onnx", "wb") as file:
        file.write(model.SerializeToString()[:3000])
    with open("cut.npz", "wb") as file, open(DATA, "rb") as whole:
        file.write(whole.read(1000))
    model.graph.node[2].op_type = "Tanh"
    onnx.save(model, "tanh.onnx")
    model = onnx.load(MODEL)
    model.graph.initializer[1].raw_data = np.full(16, np.nan, np.float32).tobytes()
    onnx.save(model, "nan.onnx")
    np.save("wide.npy", np.zeros((48, 9, 9)))
    np.save("nan.npy", IMAGES * math.nan)
    np.save("bright.npy", IMAGES * 255)


@pytest.mark.parametrize("command", ["attack", "bounds", "export --out mip.lp", "evaluate"])
@pytest.mark.parametrize(
    ("arguments", "parts"),
    [
        ("absent.onnx digits.npz", ["absent.onnx"]),
        ("model.onnx absent.npz", ["absent.npz"]),
        ("cut.onnx digits.npz", ["cut.onnx"]),
        ("model.onnx cut.npz", ["cut.npz"]),
        ("tanh.onnx digits.npz", ["tanh.onnx", "Tanh"]),
        ("nan.onnx digits.npz", ["nan.onnx", "NaN"]),
        ("model.onnx wide.npy --labels labels.npy", ["wide.npy", "shape"]),
        ("model.onnx nan.npy --labels labels.npy", ["nan.npy", "NaN"]),
        ("model.onnx bright.npy --labels labels.npy", ["bright.npy", "0 to 255", "domain"]),
        ("model.onnx digits.npz --epsilon -0.1", ["radius", "-0.1"]),
    ],
)
def test_bad_files_get_one_line_and_exit_two(command, arguments, parts):
    write_bad_files()
    np.save("labels.npy", LABELS)
    outcome = run(f"{command} --epsilon 0.1 {arguments}")
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
    assert all(part in outcome.stderr for part in parts), outcome.stderr


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("atack", "atack"),
        ("attack model.onnx", "DATA"),
        ("attack model.onnx digits.npz --epsilom 1", "--epsilom"),
        ("attack model.onnx digits.npz --epsilon 1/0", "2/255"),
        ("attack model.onnx digits.npz --epsilon nan", "NaN"),
        ("attack model.onnx digits.npz --epsilon 0.1 --blur 3x3", "one of them"),
        ("attack model.onnx digits.npz --blur 3", "5x5"),
        ("attack model.onnx digits.npz --index 48", "0 to 47"),
        ("attack model.onnx digits.npz --target 10", "0 to 9"),
        ("attack model.onnx digits.npz --target cat", "cat"),
        ("attack model.onnx digits.npz --domain 0", "pair"),
        ("attack model.onnx digits.npz --time-limit nan", "seconds"),
        ("attack model.onnx digits.npz --backend absent", "absent"),
        ("attack model.onnx digits.npz --witness absent/w.npy", "absent/w.npy"),
        ("attack model.onnx digits.npz --blur 3x3 --certificate proof", "certificate"),
        ("attack model.onnx digits.npz --certificate model.onnx", "one of the inputs"),
        ("evaluate model.onnx digits.npz --epsilon 0.1 --budget -1", "seconds"),
        ("verify q.vnnlib --network model.onnx --timeout nan", "seconds"),
        ("export model.onnx digits.npz --out mip.txt", ".mps"),
        ("bounds model.onnx --lower 0", "--upper"),
        ("demo --out absent/demo.png", "absent/demo.png"),
    ],
)
def test_bad_usage_gets_one_line_and_exit_two(line, part):
    outcome = run(line)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
    assert part in outcome.stderr


def test_an_interrupt_exits_with_130(monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("reluproof.cli.attack.answer_sample", interrupt)
    assert run("attack model.onnx digits.npz").exit_code == 130


def test_a_comparison_of_bounds_gets_tighter_and_is_plotted():
    data = run_json("bounds model.onnx digits.npz --epsilon 0.03 --compare --plot bounds.png")
    widths = [bounds["output"]["mean_width"] for bounds in data["comparison"]]
    assert len(widths) == 4 and widths == sorted(widths, reverse=True)
    assert [b["active"] + b["inactive"] + b["unstable"] for b in data["layers"]] == [16, 16]
    assert Image.open("bounds.png").width > 100


def test_a_printed_comparison_states_its_question_once():
    text = run(
        "bounds model.onnx digits.npz --epsilon 0.03 --tightening linear --tightening lp"
    ).stdout
    assert (text.count("mean width"), text.count("LInfBall(radius=0.03)")) == (2, 1)


def test_bounds_on_an_explicit_box_are_not_clipped():
    first = run_json("bounds model.onnx --lower -2 --upper 2 --tightening linear")["layers"][0]
    weights = onnx.numpy_helper.to_array(onnx.load(MODEL).graph.initializer[0])
    assert np.subtract(first["upper"], first["lower"]) == approx(4 * abs(weights).sum(0), 1e-5)


def minimum_of(name):
    """By a solver's own reader, so that nothing of ours stands between. None if infeasible."""
    if name.endswith(".mps"):
        command = [pulp.PULP_CBC_CMD.pulp_cbc_path, name, "solve", "solution", "solution.txt"]
        subprocess.run(command, check=True, capture_output=True)
        status = Path("solution.txt").read_text().splitlines()[0]
        return None if "infeasible" in status.lower() else float(status.split("value")[1])
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(name)
    solver.setOptionValue("mip_rel_gap", 1e-6)
    solver.run()
    infeasible = solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible
    return None if infeasible else solver.getObjectiveValue()


@pytest.mark.parametrize("name", ["mip.mps", "mip.lp"])
@pytest.mark.parametrize(
    "question",
    [
        "--epsilon 0.06",
        "--epsilon 0.06 --objective worst --margin 0.1",
        "--epsilon 0.08 --target 9 --objective worst",
        "--epsilon 0.05 --objective feasibility",
        "--epsilon 0.001",
        pytest.param("--epsilon 1 --norm 1 --target 3 9", marks=pytest.mark.slow),
        pytest.param("--blur 2x2", marks=pytest.mark.slow),
    ],
)
def test_another_solver_finds_the_same_optimum_in_an_export(name, question):
    assert run(f"export model.onnx digits.npz --index 2 {question} --out {name}").exit_code == 0
    result = attack(f"--index 2 {question}")
    if result["status"] == "robust":
        assert minimum_of(name) is None
    else:
        sign = -1 if result["objective"] == "worst" else 1
        assert sign * minimum_of(name) == approx(result["objective_value"], rel=1e-4)


@pytest.mark.slow
def test_every_accepted_export_goes_through_bounds(shared):
    with open(shared / "exports" / "manifest.csv", newline="") as file:
        names = [row["file"] for row in csv.DictReader(file) if row["expect"] == "accept"]
    assert len(names) > 30
    for name in names:
        path = shared / "exports" / name
        bounds = run_json("bounds --lower 0.45 --upper 0.55", path)["output"]
        network = rp.load_network(path)
        outputs = network(np.random.default_rng(0).uniform(0.45, 0.55, (50, network.input_size)))
        assert (bounds["lower"] <= outputs).all() and (outputs <= bounds["upper"]).all(), name
