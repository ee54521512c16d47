"""The figures of a run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from reluproof.plots import Picture
from reluproof.runs.store import LATEST

if TYPE_CHECKING:
    from reluproof.runs.run import Run

COLOURS = {
    "robust": "#1b7f6b",
    "unknown": "#e0a526",
    "adversarial": "#c8452d",
    "misclassified": "#7c8594",
}
_SOLVED = "a.seconds > 0 AND a.implied_by IS NULL"


class Stage(NamedTuple):
    name: str
    rows: int
    seconds: float


def deciding_stages(run: Run) -> list[Stage]:
    """The rows that each stage of the search decided, with all the time spent on them."""
    query = f"""
        SELECT CASE
            WHEN a.status = 'unknown' THEN 'undecided'
            WHEN a.implied_by IS NOT NULL THEN 'another radius'
            ELSE coalesce(a.decided_by, a.status)
        END AS stage, count(*), sum(a.seconds) FROM {LATEST} GROUP BY stage ORDER BY 2 DESC"""
    return [Stage(*row) for row in run.store.sql.execute(query)]


def plot_accuracy(run: Run) -> Figure:
    figure, [axes] = _figure(1, (8, 3.6))
    radii, lower, upper = run.accuracy_curve()
    axes.fill_between(
        radii, lower, upper, color=COLOURS["unknown"], alpha=0.25, lw=0, label="not known"
    )
    axes.plot(radii, upper, color=COLOURS["adversarial"], label="at most: no example found")
    axes.plot(radii, lower, color=COLOURS["robust"], label="at least: proved robust")
    for counts in run.by_radius:
        if counts.epsilon is not None:
            ends = [counts.epsilon] * 2, counts.robust_accuracy
            axes.plot(*ends, "o", color="#1d2433", markersize=4, clip_on=False)
    ball = run.question["ball_norm"]
    name = f"L{ball} radius" if ball else f"L{run.question['norm']} distance within the region"
    axes.set(xlabel=name, ylabel="robust accuracy", xlim=(0, radii[-1] or None))
    axes.set_ylim(bottom=max(axes.get_ylim()[0], -0.01))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def plot_times(run: Run) -> Figure:
    figure, [axes] = _figure(1, (8, 3))
    for status, colour in COLOURS.items():
        query = f"SELECT a.seconds FROM {LATEST} WHERE a.status = ? AND {_SOLVED} ORDER BY 1"
        seconds = np.array(run.store.sql.execute(query, (status,)).fetchall()).ravel()
        if seconds.size:
            slower = np.arange(len(seconds), 0, -1)
            axes.step(seconds, slower, color=colour, label=status, marker=".", markevery=[-1])
    axes.set(xlabel="seconds", ylabel="rows that took at least this long")
    if axes.lines:
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
        axes.legend(frameon=False)
    return figure


def plot_stages(run: Run) -> Figure:
    stages = deciding_stages(run)[::-1]
    figure, (left, right) = _figure(2, (8, 0.9 + 0.32 * len(stages)))
    places = range(len(stages))
    left.barh(places, [stage.rows for stage in stages], color="#3d5a99")
    right.barh(places, [stage.seconds for stage in stages], color="#8fa5d1")
    left.set_yticks(places, [stage.name for stage in stages], parse_math=False)
    left.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    left.set(xlabel="rows decided")
    right.set(xlabel="seconds spent on those rows")
    right.tick_params(left=False, labelleft=False)
    for axes in (left, right):
        axes.grid(False, axis="y")
    return figure


def _figure(columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    figure = Picture(figsize=size, layout="constrained")
    row = figure.subplots(1, columns, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e9ef")
        axes.set_axisbelow(True)
    return figure, row
