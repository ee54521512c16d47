"""Time every feature through Python and the command line, at a usual size and ten times that.

    python benchmarks/features.py [PATTERN ...]

Python times leave out imports; command times include start-up. A feature that grows with its job
has a ratio of at most about 10. Searches stop after five seconds, and then say so in the last
column. Exits 1 if a command takes 2 GB.
"""

import json
import math
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from measure import reluproof
from samples import Samples
from threadpoolctl import threadpool_limits

import reluproof as rp
from reluproof.search.options import TIGHTENING_ALGORITHMS

_LIMIT, _MOST_MEGABYTES = 5, 2048
_BALLS = {"1": rp.L1Ball, "2": rp.L2Ball, "inf": rp.LInfBall}
_LINE = "{:27}{:9}{:>8}{:>8}{:>7}  |{:>7}{:>7}{:>7}{:>6}{:>6}  {}".format


class Feature(NamedTuple):
    """Both functions take the Samples. One is None where that interface lacks the feature."""

    grows: str
    call: Callable | None
    arguments: Callable | None


def _flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def _one_input(command, s, **options):
    return [command, s.model, s.image, *_flags(options), "--time-limit", _LIMIT, "--json"]


def _find(s, family, **options):
    return rp.find_adversarial_example(
        s.net, s.x, perturbation=family, time_limit=_LIMIT, **options
    )


def search(norm="inf", ball=True, **options):
    def call(s):
        family = _BALLS[norm](s.radii[norm]) if ball else rp.Unrestricted()
        return _find(s, family, norm_order=float(norm), **options)

    def arguments(s):
        radius = {"epsilon": s.radii[norm]} if ball else {}
        return _one_input("attack", s, norm=norm, jobs=1, **radius, **options)

    return Feature("inputs", call, arguments)


def family(make, **flags):
    return Feature(
        "inputs",
        lambda s: _find(s, make(s), norm_order=math.inf),
        (lambda s: _one_input("attack", s, jobs=1, **flags)) if flags else None,
    )


def _box(s):
    return s.x - s.radii["inf"], s.x + s.radii["inf"]


def tightening(algorithm):
    return Feature(
        "inputs",
        lambda s: rp.compute_bounds(s.net, *_box(s), algorithm, _LIMIT),
        lambda s: _one_input("bounds", s, epsilon=s.radii["inf"], tightening=algorithm),
    )


def convolutional(algorithm):
    """Loading and bounding 10,240 and 102,400 ReLUs."""
    return Feature(
        "ReLUs",
        lambda s: rp.compute_bounds(
            rp.load_network(s.conv_model), s.x - 0.002, s.x + 0.002, algorithm
        ),
        lambda s: ["bounds", s.conv_model, s.image, "--epsilon", 0.002, "--tightening", algorithm],
    )


def dataset(kind):
    return Feature(
        "samples",
        lambda s: rp.load_dataset(getattr(s, kind)),
        lambda s: ["attack", s.digit_model, getattr(s, kind), "--epsilon", 0],
    )


def export(suffix):
    return Feature(
        "inputs",
        None,
        lambda s: _one_input("export", s, epsilon=s.radii["inf"], out=s.folder / f"mip{suffix}"),
    )


def _evaluate(s):
    net, data = rp.load_network(s.digit_model), rp.load_dataset(s.digits)
    return rp.evaluate(net, data, perturbation=rp.LInfBall(0.04), jobs=1, progress=False)


def _check(s):
    net = rp.load_network(s.digit_model)
    assert all(rp.check_certificate(path, net).valid for path in s.run.rglob("*.cert"))


FEATURES = {
    "load onnx": Feature(
        "weights", lambda s: rp.load_network(s.large_model), lambda s: ["inspect", s.large_model]
    ),
    "load npz": dataset("npz"),
    "load csv": dataset("csv"),
    **{f"closest norm {norm}": search(norm, ball=False) for norm in _BALLS},
    **{f"objective {name}": search(objective=name) for name in ("closest", "worst")},
    **{f"family ball {norm}": search(norm, objective="feasibility") for norm in _BALLS},
    "family blur": family(lambda s: rp.Blur((3, 3)), blur="3x3"),
    "family box": family(lambda s: rp.Box(*_box(s), fixed=range(0, s.x.size, 8))),
    "family brightness": family(lambda s: rp.BrightnessContrast(0.3, 0.3)),
    **{f"backend {name}": search(strategy="mip", backend=name) for name in ("highs", "cbc")},
    "arithmetic float32": search(objective="feasibility", arithmetic="float32"),
    "maximize": Feature(
        "inputs", lambda s: rp.maximize(s.net, *_box(s), output=0, time_limit=_LIMIT), None
    ),
    **{f"bounds {name}": tightening(name) for name in TIGHTENING_ALGORITHMS},
    **{f"conv {name}": convolutional(name) for name in ("interval_arithmetic", "linear")},
    "export mps": export(".mps"),
    "export lp": export(".lp"),
    "verify": Feature(
        "inputs",
        lambda s: rp.verify_query(s.query, s.model),
        lambda s: ["verify", s.query, "--network", s.model, "--jobs", 1, "--json"],
    ),
    "suite": Feature(
        "lines",
        lambda s: rp.run_suite(s.instances, jobs=1),
        lambda s: ["suite", s.instances, "--out", s.folder / "results.csv", "--jobs", 1],
    ),
    "evaluate": Feature(
        "samples",
        _evaluate,
        lambda s: ["evaluate", s.digit_model, s.digits, "--epsilon", 0.04, "--jobs", 1],
    ),
    "check": Feature("proofs", _check, lambda s: ["check", s.run, "--network", s.digit_model]),
    "report": Feature(
        "samples", lambda s: rp.load_run(s.run).report(), lambda s: ["report", s.run]
    ),
}


def _outcome(fields):
    if fields.get("reason"):
        return "UNFINISHED"
    return str(fields.get("status") or fields.get("verdict") or "")


def _timed(call, samples):
    started = time.perf_counter()
    result = call(samples)
    seconds = time.perf_counter() - started
    return seconds, {name: getattr(result, name, None) for name in ("status", "verdict", "reason")}


def _growth(seconds, digits):
    if not seconds:
        return "-", "-", "-"
    return *(f"{each:.{digits}f}" for each in seconds), f"{seconds[1] / seconds[0]:.1f}"


def time_feature(name, sizes):
    """Print one line, and return the peak memory."""
    feature, calls, commands, fields = FEATURES[name], [], [], []
    if feature.arguments:
        commands = [reluproof(*feature.arguments(samples)) for samples in sizes]
        fields += [json.loads(output) for output, _ in commands if output.startswith("{")]
    if feature.call:
        feature.call(sizes[0])  # for its imports
        calls = [_timed(feature.call, samples) for samples in sizes]
        fields += [each for _, each in calls]
    peaks = [round(usage.megabytes) for _, usage in commands]
    python = _growth([seconds for seconds, _ in calls], 3)
    command = _growth([usage.seconds for _, usage in commands], 2)
    outcomes = " ".join(filter(None, dict.fromkeys(map(_outcome, fields))))
    print(_LINE(name, feature.grows, *python, *command, *(peaks or "--"), outcomes), flush=True)
    return max(peaks, default=0)


def main(patterns):
    names = [name for name in FEATURES if any(fnmatch(name, each) for each in patterns)]
    if not names:
        return f"{__doc__}\nFeatures: {', '.join(FEATURES)}"
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        sizes = [Samples(Path(scratch), scale) for scale in (1, 10)]
        reluproof(*FEATURES["backend highs"].arguments(sizes[0]))  # to cache the bytecode
        ratio = "x10", "ratio"
        print(_LINE("feature", "x10 of", "Python", *ratio, "CLI", *ratio, "MB", "x10", "answers"))
        heavy = [name for name in names if time_feature(name, sizes) >= _MOST_MEGABYTES]
    return f"too much memory: {', '.join(heavy)}" if heavy else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["*"]))
