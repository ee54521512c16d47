import runpy
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import reluproof as rp

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("tabular_pipeline.py", "goes from A to"),
        ("mipverify_tutorial.py", "robust accuracy"),
        ("extensions.py", "bounded by: ['halves', 'halves']"),
    ],
)
def test_a_script_runs(name, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize(
    ("network", "query", "printed"),
    [("2_4", "prop_3", "unsat: "), ("1_7", "prop_3", "The property is violated")],
)
def test_an_acas_xu_property_is_decided(
    shared, network, query, printed, tmp_path, monkeypatch, capsys
):
    folder = shared / "vnncomp" / "acasxu"
    files = f"onnx/ACASXU_run2a_{network}_batch_2000.onnx", f"vnnlib/{query}.vnnlib"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["acas_xu.py", *(str(folder / name) for name in files)])
    runpy.run_path(str(EXAMPLES / "acas_xu.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
    assert (tmp_path / "proof.cert").exists() == printed.startswith("unsat")


def test_the_notebook_shows_a_plot_and_tables(tmp_path):
    notebook = nbformat.read(EXAMPLES / "compare_bounds.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert {"image/png", "text/html"} <= {kind for out in outputs for kind in out.get("data", ())}


def test_the_training_script_makes_the_bundled_digits_and_a_good_network(tmp_path):
    runpy.run_path(str(EXAMPLES / "train_demo_network.py"))["main"](tmp_path)
    data = rp.load_dataset(tmp_path / "digits.npz")
    assert np.array_equal(data.inputs, rp.load_dataset(rp.demo_files()[1]).inputs)
    assert rp.frac_correct(rp.load_network(tmp_path / "digits.onnx"), data) > 0.9
