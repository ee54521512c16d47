"""Every `python` block of the manual runs, page by page, in one namespace."""

import logging
import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

import reluproof as rp

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_samples_run(page, tmp_path, monkeypatch, caplog):
    for source, name in zip(rp.demo_files(), ("model.onnx", "digits.npz"), strict=True):
        shutil.copy(source, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual_page", module := ModuleType("manual_page"))
    text = page.read_text("utf-8")
    with caplog.at_level(logging.WARNING, "reluproof"):  # undoes a page's own log level
        for block in BLOCK.finditer(text):
            blank_lines = "\n" * text.count("\n", 0, block.start(1))  # tracebacks name real lines
            exec(compile(blank_lines + block[1], page, "exec"), vars(module))
