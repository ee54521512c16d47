"""Draw FOLDER/cactus.png from the results that run.py saved there.

python benchmarks/cactus.py FOLDER
"""

import math
import sys
from pathlib import Path

import runs
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_COLUMNS = 3
_SHORTEST = 1e-3  # seconds, as the scale is logarithmic


def draw(folder):
    """A panel for each workload, with a curve for each run of it."""
    if not (paths := sorted(folder.glob("*.json"))):
        sys.exit(f"{folder}: holds no results")
    columns, rows = min(len(paths), _COLUMNS), math.ceil(len(paths) / _COLUMNS)
    figure, colours = Figure((4 * columns, 2.8 * rows), layout="constrained"), {}
    for place, path in enumerate(paths, 1):
        axes = figure.add_subplot(rows, columns, place, yscale="log", title=path.stem)
        for run in runs.load(path):
            solved = [answer for answer in run.answers if answer.decided and not answer.faults]
            seconds = sorted(max(answer.seconds, _SHORTEST) for answer in solved)
            axes.plot(
                range(1, len(seconds) + 1),
                seconds,
                color=colours.setdefault(run.label, f"C{len(colours)}"),
                marker="." if len(seconds) < 100 else "",
                label=f"{run.label}: {len(seconds)}",
            )
            axes.set_xlim(0, 1.03 * len(run.answers))
            axes.set_xlabel(f"instances decided, of {len(run.answers)}")
        axes.set_ylabel("seconds each")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(folder / "cactus.png", dpi=90)
    return folder / "cactus.png"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(draw(Path(sys.argv[1])))
