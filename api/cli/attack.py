"""`reluproof attack`: one input."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from reluproof.adversarial import answer_sample
from reluproof.arguments import as_options, refuse_to_overwrite
from reluproof.cli import options
from reluproof.cli.one_input import targeted_sample_from
from reluproof.cli.values import OutputFile
from reluproof.logs import logger


@click.command("attack")
@click.argument("model")
@click.argument("data")
@options.index_option
@options.target_option
@options.question_options("closest")
@click.option("--witness", type=OutputFile(".npy"), help="Save the witness, as .npy.")
@click.option("--plot", type=OutputFile(".png", ".pdf", ".svg"), help="Save a picture of it.")
@click.option("--certificate", type=OutputFile(), help="Save the proof, and re-check it.")
@options.json_option
@options.time_limit_option
@options.jobs_option
@options.network_options
@options.data_options
@options.search_options
def command(
    model: str,
    data: str,
    witness: Path | None,
    plot: Path | None,
    certificate: Path | None,
    **args: Any,
) -> None:
    """Find an adversarial example for one input, or prove there is none.

    Without --epsilon or --blur, the whole domain is searched.
    """
    for output in witness, plot, certificate:
        refuse_to_overwrite(output, [model, data, *args.values()])
    sample, targets = targeted_sample_from(model, data, args)
    settings = as_options(jobs=args["jobs"], **options.search_from(args))
    result = answer_sample(
        sample, targets, settings, args["time_limit"], certificate, collect_stats=args["as_json"]
    )
    options.print_result(result, args["as_json"])
    if result.witness and witness:
        with witness.open("wb") as file:
            np.save(file, result.witness.perturbed_input)
    if result.witness and plot:
        result.plot().savefig(plot)
    unwritten = [] if result.witness else [witness, plot]
    for path in filter(None, unwritten if result.certificate else [*unwritten, certificate]):
        logger.warning("%s was not written: this %s answer has none", path, result.status)
