"""The long soundness suite: python tests/soundness/long.py --queries 20000 --jobs 2"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

sys.path.append(str(Path(__file__).resolve().parents[1]))

from soundness.trials import failures, left_open, seeds_for, table, trials_of

import reluproof as rp


@click.command()
@click.option("--queries", default=20000, show_default=True)
@click.option("--jobs", default=1, show_default=True)
@click.option("--seed", default=0, show_default=True, help="Of the first network.")
@click.option("--show-open", is_flag=True, help="List what is unknown or not optimal.")
@click.option("--until-wrong", is_flag=True, help="Print only the first false answer, and stop.")
def main(queries, jobs, seed, show_open, until_wrong):
    """Fails on a false answer or a crash, on too few of either verdict, or on too many unknown."""
    started, trials = time.perf_counter(), []
    with ProcessPoolExecutor(jobs, initializer=rp.set_log_level, initargs=["error"]) as pool:
        for own in pool.map(trials_of, seeds_for(queries, seed)):
            trials += own
            if until_wrong and (wrong := [t for t in own if t.fault and t.status != "crashed"]):
                print(wrong[0])
                pool.shutdown(cancel_futures=True)
                sys.exit(1)
    if until_wrong:
        return
    print(*(left_open(trials) if show_open else ()), table(trials), sep="\n")
    found, seconds = failures(trials), time.perf_counter() - started
    print(*found, f"{'FAILED' if found else 'passed'} in {seconds:.0f} s", sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
