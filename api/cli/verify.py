"""`reluproof verify`: one VNN-LIB query, with the command line of that standard."""

import math
from pathlib import Path
from typing import Any

import click

from reluproof.arguments import as_options, refuse_to_overwrite
from reluproof.cli import options
from reluproof.cli.values import OutputFile, Seconds
from reluproof.frontends.vnnlib import Property, read_property
from reluproof.ir.deadline import Deadline
from reluproof.ir.errors import InputError
from reluproof.logs import logger
from reluproof.queries import verify_property


@click.command("verify")
@click.argument("query")
@click.option("--network", "networks", metavar="[NAME=]MODEL", multiple=True, help="The model.")
@click.option(
    "--timeout",
    type=Seconds(),
    default=math.inf,
    help="Seconds by which to have answered.  [default: no limit]",
)
@click.option(
    "--serialise-assignments",
    "--assignments",
    "assignments",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="After sat, also save each variable as DIR/NAME.pb.",
)
@click.option("--result-file", type=OutputFile(), help="Write the result as VNN-COMP reads it.")
@click.option("--certificate", type=OutputFile(), help="Save the proof of unsat, and re-check it.")
@options.json_option
@options.jobs_option
@options.search_options
@click.pass_obj
def command(
    started: float,
    query: str,
    networks: tuple[str, ...],
    timeout: float,
    assignments: Path | None,
    result_file: Path | None,
    certificate: Path | None,
    **args: Any,
) -> None:
    """Decide a VNN-LIB query: sat, unsat, unknown or timed-out."""
    # Harnesses kill the process at the very time limit, so ending comes out of it.
    deadline = Deadline(started + timeout - min(timeout / 10, 1.0))
    for output in result_file, certificate:
        refuse_to_overwrite(output, [query, *networks, *(n.partition("=")[2] for n in networks)])
    if result_file:
        result_file.write_text("error\n")  # until there is a verdict to replace it
    written = read_property(query)
    model = _model_for(written, networks)
    if assignments:
        assignments.mkdir(parents=True, exist_ok=True)
    settings = as_options(jobs=args["jobs"], **options.search_from(args))
    result = verify_property(written, model, settings, deadline, certificate)

    if result_file:
        result_file.write_text(result.result_file_text())
    if assignments and result.assignment:
        result.assignment.serialise(assignments)
    if args["as_json"]:
        options.print_json(result.to_dict())
    else:
        click.echo("\n".join(str(part) for part in (result.verdict, result.assignment) if part))
        click.echo(result, err=True)
    if certificate and not result.certificate:
        logger.warning("%s was not written: only unsat has a certificate", certificate)


def _model_for(written: Property, networks: tuple[str, ...]) -> str:
    declared = written.declarations.network_name
    if len(networks) != 1:
        raise InputError(
            f"{written.name} is about one network, but {len(networks)} are given; "
            f"pass --network {declared + '=' if declared else ''}MODEL once"
        )
    name, equals, model = networks[0].partition("=")
    if not equals or "/" in name or Path(networks[0]).exists():
        return networks[0]
    if declared not in (None, name):
        raise InputError(f"{written.name} declares the network {declared!r}, not {name!r}")
    return model
