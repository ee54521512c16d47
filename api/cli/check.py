"""`reluproof check`: re-check saved proofs."""

from pathlib import Path
from typing import Any

import click

import reluproof as rp
from reluproof.cli import options
from reluproof.ir.errors import InputError


@click.command("check")
@click.argument("certificate", type=click.Path(path_type=Path))
@click.option("--network", "model", metavar="MODEL", required=True, help="The model it is about.")
@options.json_option
@options.network_options
def command(certificate: Path, model: str, **args: Any) -> int:
    """Re-check a proof, or all .cert files under a folder. Exit 0 if valid, 1 if not."""
    network = options.network_from(model, args)
    if not certificate.is_dir():
        result = rp.check_certificate(certificate, network)
        options.print_result(result, args["as_json"])
        return 0 if result.valid else 1
    if not (paths := sorted(certificate.rglob("*.cert"))):
        raise InputError(f"{certificate}: this folder holds no .cert file")
    faults = {str(path): fault for path in paths if (fault := _fault(path, network))}
    if args["as_json"]:
        options.print_json({"valid": len(paths) - len(faults), "invalid": faults})
    else:
        click.echo(f"{len(paths) - len(faults)} of {len(paths)} certificates are valid")
        for path, fault in faults.items():
            click.echo(f"invalid: {path}: {fault}")
    return 1 if faults else 0


def _fault(path: Path, network: rp.Network) -> str | None:
    try:
        return rp.check_certificate(path, network).reason
    except InputError as error:
        return str(error)
