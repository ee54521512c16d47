import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import reluproof as rp

EXAMPLE = Path(__file__).parents[2] / "examples" / "pytorch_cnn.py"


@pytest.mark.slow
@pytest.mark.skipif(
    not (find_spec("torch") and find_spec("onnxscript")), reason="needs torch and onnxscript"
)
def test_the_pytorch_example_decides_three_radii(tmp_path):
    subprocess.run([sys.executable, EXAMPLE], cwd=tmp_path, check=True)
    run = rp.load_run(tmp_path / "cnn-run")
    robust = [counts.robust for counts in run.by_radius]
    assert run.clean_accuracy > 0.85
    assert robust[0] > robust[1] > robust[2] > 0
    assert not any(counts.unknown for counts in run.by_radius)
    assert (tmp_path / "cnn-run" / "report.html").exists()
