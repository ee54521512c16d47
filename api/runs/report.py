"""One HTML page about a run, with nothing in it that has to be fetched."""

from base64 import b64encode
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from reluproof.ir.arrays import Array
from reluproof.output import replacing
from reluproof.runs import gallery, plots
from reluproof.runs.run import Run, restate
from reluproof.runs.store import LATEST
from reluproof.runs.tally import percent_range

_EXAMPLES, _OPEN_ROWS = 12, 20


def write_report(run: Run, path: Path) -> Path:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        svg=_svg, png=_png, percent="{:.2%}".format, span=lambda ends: percent_range(*ends)
    )
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    sql, tally = run.store.sql, run.tally
    names = dict(sql.execute("SELECT id, name FROM classes"))
    page = environment.from_string(template).render(
        run=run,
        colours=plots.COLOURS,
        question=restate(run.question, run.by_radius),
        classes=[
            (names[i], tally.counts(among=tally.labels == i)) for i in np.unique(tally.labels)
        ],
        identity=run.store.fact("identity"),
        solver_proofs=run.store.value(
            f"SELECT count(*) FROM {LATEST} WHERE a.status = 'robust' AND a.proof = 'solver'"
        ),
        stages=plots.deciding_stages(run),
        stage_seconds=_stage_seconds(run),
        open_rows=sql.execute(
            """SELECT "index", epsilon, target, seconds, reason FROM results
            WHERE status = 'unknown' LIMIT ?""",
            (_OPEN_ROWS,),
        ).fetchall(),
        exhibits=gallery.exhibits(run, _EXAMPLES),
        panels=gallery.PANELS,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def _stage_seconds(run: Run) -> list[tuple[str, float]]:
    """The time inside each stage, which only runs with `collect_stats` have."""
    cursor = run.store.sql.execute(
        f"""SELECT substr(key, 9), sum(value) FROM {LATEST}, json_each(a.stats)
        WHERE key GLOB 'seconds_*' GROUP BY key ORDER BY 2 DESC"""
    )
    return cursor.fetchall()


def _svg(figure: Figure) -> str:
    figure.savefig(buffer := BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"


def _png(pixels: Array) -> str:
    Image.fromarray(pixels).save(buffer := BytesIO(), format="png")
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
