"""What users get from a wheel, built by way of the source distribution."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import reluproof as rp

ROOT = Path(__file__).parents[1]
LAYERS = ("backends", "frontends", "ir", "passes", "search", "verify")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def source_files():
    """Each file of the source folders, by its path once installed."""
    return {
        f"reluproof/{path.relative_to(ROOT).as_posix().removeprefix('api/')}": path
        for folder in ("api", *LAYERS)
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix != ".pyc" and not path.name.startswith(".")
    }


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")  # so that no earlier build can leak in
    for folder in ("api", *LAYERS):
        shutil.copytree(ROOT / folder, copy / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", copy], check=True, cwd=copy)
    [path] = copy.glob("dist/*.whl")
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_holds_exactly_the_source_with_its_licence_and_credit(wheel):
    about = f"reluproof-{rp.__version__}.dist-info/"
    assert {name for name in wheel if not name.startswith(about)} == set(source_files())
    assert "reluproof/py.typed" in wheel
    assert wheel[f"{about}licenses/LICENSE"] == (ROOT / "LICENSE").read_bytes()
    credit = wheel["reluproof/data/README.md"].decode()
    assert all(words in credit for words in ("Alpaydin", "CC BY 4.0", "digits.npz", "digits.onnx"))


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_those_imported_and_have_lower_bounds():
    modules = [path for path in source_files().values() if path.suffix == ".py"]
    imported = {name for path in modules for name in imported_packages(path)}
    imported -= {*sys.stdlib_module_names, "reluproof"}
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"]
    assert [line for line in requirements if ">=" not in line] == []
    declared = {re.match(r"[\w-]+", line)[0] for line in requirements}
    installed = packages_distributions()
    providers = {name: {each.lower() for each in installed[name]} for name in imported}
    assert [name for name in imported if not providers[name] & declared] == []
    assert declared - set().union(*providers.values()) == set()
