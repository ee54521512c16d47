"""`reluproof export`: the tightened MIP, for any other solver."""

from pathlib import Path
from typing import Any

import click

from reluproof.arguments import as_options, deadline_after
from reluproof.backends.files import write_program
from reluproof.cli import options
from reluproof.cli.one_input import targeted_sample_from
from reluproof.cli.values import OutputFile
from reluproof.display import as_text
from reluproof.restate import question_lines
from reluproof.search.verifier import Verifier

_MEANINGS = {
    "closest": "its minimum is the least distance; it is infeasible if the input is robust",
    "worst": "its minimum is minus the largest margin; it is infeasible if the input is robust",
    "feasibility": "it is infeasible if the input is robust",
}


@click.command("export")
@click.argument("model")
@click.argument("data")
@click.option("--out", type=OutputFile(".mps", ".lp"), required=True, help="FILE.mps or FILE.lp.")
@options.index_option
@options.target_option
@options.question_options("closest")
@options.json_option
@options.time_limit_option
@options.network_options
@options.data_options
@options.search_options
def command(model: str, data: str, out: Path, **args: Any) -> None:
    """Write the tightened MIP of one input, for any other solver."""
    sample, targets = targeted_sample_from(model, data, args)
    query, _, objective = sample.question.pose(sample.network, sample.x, targets)
    verifier = Verifier(sample.network, as_options(**options.search_from(args)))
    program = verifier.export(query, objective, deadline_after(args["time_limit"]))
    write_program(program, out)
    description = sample.describe(targets) | {"arithmetic": args["arithmetic"]}
    if args["as_json"]:
        rows, columns = program.matrix.shape
        sizes = {"variables": columns, "binaries": int(program.integer.sum()), "constraints": rows}
        options.print_json({"file": str(out), **sizes, "question": description})
    else:
        click.echo(f"wrote {out}: {_MEANINGS[args['objective']]}\n{program!r}")
        click.echo(as_text(question_lines(description)))
