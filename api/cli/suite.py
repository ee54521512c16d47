"""`reluproof suite`: a VNN-COMP instance list."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from reluproof.cli import options
from reluproof.cli.values import OutputFile, Seconds
from reluproof.suite import run_suite
from reluproof.suite_results import SuiteRow, results_folder


@click.command("suite")
@click.argument("instances")
@click.option("--out", type=OutputFile(), required=True, help="The CSV file for the verdicts.")
@click.option("--timeout", type=Seconds(), help="A cap on each line's own time limit, in seconds.")
@options.jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.option("--certify", is_flag=True, help="Save a certificate for each unsat.")
@options.json_option
@options.search_options
def command(instances: str, out: Path, **args: Any) -> None:
    """Decide each MODEL,QUERY,SECONDS line of an instance list, and keep every counterexample."""
    finished = count(1)

    def show(row: SuiteRow, total: int) -> None:
        line = f"[{next(finished)}/{total}] {row.verdict} {row.seconds:.2f} s"
        line += f" {row.onnx} {row.vnnlib}"
        click.echo(f"{line}: {row.reason}" if row.reason else line, err=True)

    run = run_suite(
        instances,
        out=out,
        timeout=args["timeout"],
        jobs=args["jobs"],
        client=args["scheduler"],
        certify=args["certify"],
        on_row=show,
        **options.search_from(args),
    )
    if args["as_json"]:
        options.print_json(run.to_dict())
    else:
        click.echo(f"{run}\nVerdicts are in {out}, and the rest in {results_folder(out)}")
