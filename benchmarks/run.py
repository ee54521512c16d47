"""Time named workloads through the command line, start-up included, and check every answer.

Verdicts and distances are held against the expected files, and MNIST witnesses are replayed in
onnxruntime. Exits 1 if an answer of ours is at fault, or if a whole workload misses its must.
"""

import argparse
import math
import statistics
import sys
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import cactus
import runs
from instances import VERIFY, Instances
from measure import reluproof
from proofs import certificate_notes, survival_note
from workloads import WORKLOADS

import reluproof as rp

_LINE = "{:16} {:13} {:>8} {:>8} {:>6} {:>5}  {}".format
_FAULTS_SHOWN = 10
_PEER = "peer"


@dataclass(frozen=True)
class Setting:
    data: Path
    scratch: Path
    every: int
    time_limit: float

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))


def runs_of(workload, setting, options):
    """Each run, with notes on it. The first is the plain one."""
    source = workload.source

    def run(label, *flags):
        return source.run(label, ("--jobs", workload.jobs, *workload.flags, *flags), setting)

    plain = source.run_each("reluproof", VERIFY, setting) if workload.start_up else run("reluproof")
    yield plain, []
    if workload.certify:
        certified = run("certify", "--certify")
        yield certified, list(certificate_notes(plain, certified, setting))
    if workload.float32:
        rounded = run("float32", "--arithmetic", "float32")
        yield rounded, [survival_note(plain, rounded)]
    if options.baseline and workload.start_up:
        yield source.run_each("strategy mip", f"{VERIFY} --strategy mip", setting), []
    elif options.baseline and "--strategy" not in workload.flags:
        yield run("strategy mip", "--strategy", "mip"), []
    if options.peer and isinstance(source, Instances):
        if not workload.start_up:  # the peer starts anew for each instance, so we do too
            yield source.run_each("one by one", VERIFY, setting), []
        yield source.run_each(_PEER, options.peer, setting), []


def benchmark(name, scratch, options):
    """Print and save one workload's runs, and return whether all is well."""
    workload = WORKLOADS[name]
    setting = Setting(
        options.data.absolute(), scratch, options.every, min(workload.time_limit, options.cap)
    )
    whole = options.every == 1 and setting.time_limit == workload.time_limit
    done, well = [], True
    for run, notes in runs_of(workload, setting, options):
        seconds, megabytes = run.usage.seconds, run.usage.megabytes
        figures = f"{seconds:.2f}", f"{run.usage.cpu_seconds:.2f}", f"{megabytes:.0f}", run.open
        if workload.start_up:
            seconds = statistics.median(answer.seconds for answer in run.answers)
            notes.append(f"the median query takes {seconds:.3f} s")
        done.append(run)
        for kind, goal, met in _goals(workload, run, seconds, done[0]):
            outcome = ("met" if met else "MISSED") if whole else "not judged on a part"
            notes.append(f"{kind} {goal}: {outcome}")
            well &= met or kind == "aim" or not whole
        _compare(run, done[0])
        notes += [f"FAULT {fault}" for fault in run.faults[:_FAULTS_SHOWN]]
        notes += [f"{len(run.faults)} faults in all"] * (len(run.faults) > _FAULTS_SHOWN)
        well &= not run.faults or run.label == _PEER
        print(_LINE(name, run.label, *figures, run.counts), *notes, sep="\n    ", flush=True)
    settings = {"every": setting.every, "time_limit": setting.time_limit, "peer": options.peer}
    runs.save(options.out / f"{name}.json", settings, done)
    return well


def _goals(workload, run, seconds, plain):
    for kind, goal in (("must", workload.must), ("aim", workload.aim)):
        if goal and (run is plain or run.label == "certify"):
            yield kind, goal, goal.met_by(seconds, run.open, run.usage.megabytes)
    if run.label == "certify":
        ratio = seconds / plain.usage.seconds
        yield "must", f"2x the plain run, and takes {ratio:.2f}x", ratio <= 2


def _compare(run, plain):
    """Two runs must agree even where no verdict is expected."""
    for answer, first in zip(run.answers, plain.answers, strict=True):
        if answer.decided and first.decided and answer.verdict != first.verdict:
            answer.faults.append(f"{answer.verdict}, but {first.verdict} in the plain run")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {' '.join(WORKLOADS)}")
    add = parser.add_argument
    add("names", nargs="*", default=["*"], metavar="NAME", help="or a pattern; by default all")
    data = Path(__file__).resolve().parents[2] / "shared" / "data"
    add("--data", type=Path, default=data, metavar="DIR", help="holds mnist/ and vnncomp/")
    add("--out", type=Path, default="benchmark-results", metavar="DIR", help="for JSON and a plot")
    add("--every", type=int, default=1, metavar="N", help="take every N-th instance")
    add("--time-limit", dest="cap", type=float, default=math.inf, metavar="S", help="a cap on each")
    add("--baseline", action="store_true", help="also run --strategy mip")
    add(
        "--peer",
        metavar="COMMAND",
        help="also run this on each VNN-COMP instance, with {onnx}, {vnnlib} and {timeout} filled "
        "in; it prints sat or unsat on a line of its own",
    )
    options = parser.parse_args()
    names = []
    for pattern in options.names:
        if not (found := [name for name in WORKLOADS if fnmatch(name, pattern)]):
            parser.error(f"no workload is named {pattern}; see --help")
        names += found
    if options.every < 1 or not options.cap > 0:
        parser.error("--every and --time-limit must be positive")
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; name the benchmark data with --data")
    return list(dict.fromkeys(names)), options


def main():
    names, options = parse_arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    for strategy in ("auto", "mip"):  # to cache the bytecode
        question = "--epsilon", 0.06, "--samples", "0:4", "--strategy", strategy
        reluproof("evaluate", *rp.demo_files(), *question, "--tightening", "lp", "--jobs", 1)
    print(_LINE("workload", "run", "seconds", "CPU s", "MB", "open", "verdicts"))
    with tempfile.TemporaryDirectory() as scratch:
        failed = [name for name in names if not benchmark(name, Path(scratch), options)]
    print(f"Results are in {options.out}, with {cactus.draw(options.out).name}.")
    return f"failed: {' '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
