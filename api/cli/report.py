"""`reluproof report`: one HTML page about a run."""

from pathlib import Path

import click

import reluproof as rp
from reluproof.cli.values import OutputFile


@click.command("report")
@click.argument("folder", metavar="DIR")
@click.option("--out", type=OutputFile(".html", ".htm"), help="[default: DIR/report.html]")
def command(folder: str, out: Path | None) -> None:
    """Write one self-contained HTML page about the run in DIR, and print its path."""
    click.echo(rp.load_run(folder).report(out))
