import json
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from io import BytesIO

import numpy as np
import pytest
from click.testing import CliRunner

import reluproof as rp
from reluproof.cli import main
from support.runs import evaluate, largest_wins, points, read_csv

SCRIPT = "<script>document.title='hacked'</script>"
CLASSES = (SCRIPT, "=1+1", r"$\broken{$")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

# Shows the page without its own security policy, so that only escaping keeps scripts out.
PROBE = """<script>onload = () => document.body.textContent = JSON.stringify({
    title: document.title,
    scripts: document.scripts.length,
    text: document.body.innerText,
    widths: [...document.images].map(image => image.naturalWidth),
    overflow: [...document.querySelectorAll("html, section, .gallery > div")].some(
        box => box.scrollWidth > box.clientWidth + 1),
})</script>"""


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    plain, data = largest_wins(), points()
    metadata = replace(plain.metadata, name=SCRIPT, classes=CLASSES)
    names = [f"@SUM({index}){SCRIPT}" for index in range(len(data))]
    return evaluate(
        rp.Dataset(data.inputs, np.array(CLASSES)[data.labels], names=names),
        net=rp.Network(plain.layers, plain.input_shape, metadata),
        out=tmp_path_factory.mktemp("hostile"),
        collect_stats=True,
    )


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    model, data = rp.demo_files()
    balls = [rp.LInfBall(0.02), rp.LInfBall(0.3)]
    options = {"perturbation": balls, "samples": range(4), "out": tmp_path_factory.mktemp("digits")}
    return evaluate(rp.load_dataset(data), net=rp.load_network(model), **options)


def report(run):
    result = CliRunner().invoke(main, ["report", str(run.path)])
    assert result.stdout.strip() == str(run.path / "report.html"), result.output
    return (run.path / "report.html").read_text(encoding="utf-8")


def in_browser(page, folder):
    probed = re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', PROBE, page)
    (folder / "page.html").write_text(probed, encoding="utf-8")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    headless = [
        "--headless",
        "--no-sandbox",
        "--window-size=1100,900",
        f"--user-data-dir={folder}/profile",
    ]
    command = [CHROMIUM, *offline, *headless, "--dump-dom", (folder / "page.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return json.loads(unescape(re.search(r"<body>(.*)</body>", shown.stdout, re.S)[1]))


def test_names_stay_text_in_the_csv(hostile):
    rows = read_csv(hostile.path / "results.csv")
    assert {row["label"] for row in rows} == {SCRIPT, "'=1+1", CLASSES[2]}
    assert all(row["name"].startswith("'@SUM") for row in rows)
    assert {row["label"] for row in hostile.rows} == set(CLASSES)


def test_the_page_is_self_contained_and_escapes_names(hostile):
    page = report(hostile)
    assert "<script" not in page
    assert SCRIPT in unescape(page)
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))


@pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
def test_a_browser_shows_hostile_names_as_text(hostile, tmp_path):
    shown = in_browser(report(hostile), tmp_path)
    assert shown["title"] == f"Robustness of {SCRIPT}"
    assert shown["scripts"] == 1
    assert all(name in shown["text"] for name in (*CLASSES, "feature 0"))
    assert not shown["overflow"]


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
def test_a_browser_shows_the_headline_and_every_picture(digits, tmp_path):
    shown = in_browser(report(digits), tmp_path)
    assert f"{digits.robust_accuracy[0]:.2%}" in shown["text"]
    assert len(shown["widths"]) == 3 + 3 * digits.counts.adversarial > 3
    assert all(shown["widths"])
    assert not shown["overflow"]


def test_plots_are_available_from_python(digits, hostile):
    upper, lower = digits.plot_accuracy().axes[0].lines[:2]
    assert (lower.get_ydata()[-1], upper.get_ydata()[-1]) == digits.robust_accuracy
    assert sum(len(axes.images) for axes in digits.plot_examples(2).axes) == 6
    figure = hostile.plot_examples(6)
    figure.savefig(BytesIO())
    assert any(CLASSES[2] in axes.get_title() for axes in figure.axes)


def test_rounding_to_the_models_type_is_not_shown_as_a_change():
    plain, data = largest_wins(), rp.Dataset(np.array([[0.6, 0.55, 0.1]]), np.array([0]))
    network = rp.Network(plain.layers, plain.input_shape, replace(plain.metadata, dtype="float32"))
    run = evaluate(data, net=network, objective="closest", norm_order=1)
    assert 0 < abs(run.example(0).perturbation[2]) < 1e-7
    [axes] = run.plot_examples().axes
    assert {label.get_text() for label in axes.get_yticklabels()} <= {"feature 0", "feature 1"}


def test_a_run_with_nothing_solved_still_has_a_report(tmp_path):
    assert "the same command continues them" in report(evaluate(out=tmp_path, budget=0))
