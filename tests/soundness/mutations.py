"""Shows that the soundness suite can fail: python tests/soundness/mutations.py [NAME ...]

Each small unsoundness is planted, alone, in a temporary copy of the package. It counts as caught
only if the suite sees a false answer there, on a network where the real package gives none.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

sys.path.append(str(Path(__file__).resolve().parents[1]))

from soundness.trials import trials_of

import reluproof as rp

ROOT = Path(__file__).resolve().parents[2]

# The file, a text that occurs once in it, and what that becomes.
MUTATIONS = {
    "narrow-intervals": (
        "passes/propagation.py",
        "= spread[:count] +",
        "= 0.999 * spread[:count] +",
    ),
    "low-chord": ("passes/propagation.py", "self.error - low,", "self.error - 0.99 * low,"),
    "nearly-active": ("passes/propagation.py", "(self.lower >= 0) |", "(self.lower >= -1e-3) |"),
    "no-rounding": ("passes/rounding.py", "4 * (terms + 16) * UNIT_ROUNDOFF", "0.0"),
    "forgotten-kink": (
        "passes/duality.py",
        "(lower, np.clip(0, lower, upper), upper)",
        "(lower, upper)",
    ),
    "cheap-convexifier": ("passes/duality.py", "(mu * (1 + x0**2)", "(0.9 * mu * (1 + x0**2)"),
    "small-l1-ball": ("passes/boxes.py", "price[:, 0] * radius", "price[:, 0] * radius * 0.999"),
    "small-l2-ball": ("passes/boxes.py", "/ 2 * radius**2", "/ 2 * radius**2 * 0.999"),
    "small-reduced-box": (
        "passes/reduction.py",
        "* box.radius[free]",
        "* box.radius[free] * 0.999",
    ),
    "small-big-m": ("passes/lowering.py", "(a, -high)", "(a, -0.99 * high)"),
    "tolerant-refutation": ("search/relaxation.py", "[0] > LEAST_MARGIN", "[0] > -1e-5"),
    "overshrunk-boxes": ("search/box_bounds.py", "= _SHRINK_PADDING *", "= -0.01 *"),
    "lost-subproblems": ("search/relu_splitting.py", "self.stubborn.push(", "len("),
    "small-proof-radius": (
        "search/goals.py",
        "(limit * distance.scale",
        "(0.99 * limit * distance.scale",
    ),
    "loose-optimum": ("search/incumbent.py", "max(1e-5 * abs(cost)", "max(1e-3 * abs(cost)"),
    "tight-highs-rows": (
        "backends/highs.py",
        "  program.row_upper,\n",
        "  program.row_upper - 1e-4,\n",
    ),
    "tight-cbc-columns": (
        "backends/cbc.py",
        "offset=0.0,",
        "offset=0.0, upper=program.upper * 0.999,",
    ),
}


def mutated(name):
    path, old, new = MUTATIONS[name]
    source = (ROOT / path).read_text()
    if (count := source.count(old)) != 1:
        raise click.ClickException(f"{name}: {old!r} occurs {count} times in {path}; update it")
    return source.replace(old, new)


def first_wrong_answer(name, queries):
    """The suite's line about it, on the mutated package; empty if there is none."""
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(ROOT / "api", Path(folder, "reluproof"))
        for layer in "ir", "frontends", "backends", "verify", "passes", "search":
            shutil.copytree(ROOT / layer, package / layer)
        (package / MUTATIONS[name][0]).write_text(mutated(name))
        suite = Path(__file__).with_name("long.py")
        command = [sys.executable, suite, "--until-wrong", "--queries", str(queries)]
        environment = os.environ | {"PYTHONPATH": folder}
        run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    return run.stdout.strip()


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MUTATIONS)))
@click.option("--queries", default=4000, show_default=True, help="The most for one mutation.")
def main(names, queries):
    rp.set_log_level("error")
    names, missed = names or list(MUTATIONS), 0
    for name in names:
        mutated(name)
    for name in names:
        line = first_wrong_answer(name, queries)
        seed = re.match(r"seed (\d+)", line)
        caught = seed and not any(trial.fault for trial in trials_of(int(seed[1])))
        verdict = (
            "caught by"
            if caught
            else "MISSED, as the real package fails too:"
            if seed
            else "MISSED"
        )
        print(f"{name} ({MUTATIONS[name][0]}): {verdict} {line}", flush=True)
        missed += not caught
    print(f"{len(names) - missed} of {len(names)} caught")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
