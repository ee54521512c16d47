"""The manual's samples run, its links lead somewhere, and it names all that is public."""

import logging
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest
from click.testing import CliRunner

import reluproof as rp
from reluproof.cli import COMMANDS, main

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_CODE = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]


def read(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.fixture(autouse=True)
def demo_folder(tmp_path, monkeypatch):
    for source, name in zip(rp.demo_files(), ("model.onnx", "digits.npz"), strict=True):
        shutil.copy(source, tmp_path / name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_code_samples_run_in_one_namespace(page, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "manual_page", module := ModuleType("manual_page"))
    text = page.read_text("utf-8")
    with caplog.at_level(logging.WARNING, "reluproof"):  # undoes a page's own log level
        for block in BLOCK.finditer(text):
            blank_lines = "\n" * text.count("\n", 0, block.start(1))  # tracebacks name real lines
            exec(compile(blank_lines + block[1], page, "exec"), vars(module))


@pytest.mark.parametrize("name", ["getting-started.md", "commands.md", "certificates.md"])
def test_the_sample_commands_run(name):
    lines = re.findall(r"^reluproof (.*)", read(name), re.MULTILINE)
    assert lines
    for line in lines:
        outcome = CliRunner().invoke(main, shlex.split(line, comments=True), catch_exceptions=False)
        assert outcome.exit_code == 0, (line, outcome.stderr)


def test_every_public_name_and_command_is_listed():
    assert [name for name in rp.__all__ if not re.search(rf"`(rp.)?{name}`", read("api.md"))] == []
    assert [name for name in rp.passes.__all__ if name not in read("passes.md")] == []
    assert [name for name in COMMANDS if f"`{name}" not in read("commands.md")] == []


def test_every_option_of_a_command_is_explained():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    names = COMMANDS.keys() - {"supports"}  # whose flags the VNN-LIB standard defines
    options = [option for name in names for option in main.get_command(None, name).params]
    flags = {(option.secondary_opts or option.opts)[0] for option in options}
    assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def leads_somewhere(name, anchor):
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    assert [link for link in links if not leads_somewhere(*link)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_are_named_exist(page):
    paths = re.findall(r"[` ](\w+/[\w/*]+\.py)\b", page.read_text("utf-8"))
    assert [path for path in paths if not any(ROOT.glob(path))] == []


def test_the_readme_links_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
