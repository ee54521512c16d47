"""`reluproof evaluate`: the robust accuracy of a classifier on a dataset."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import reluproof as rp
from reluproof.cli import options
from reluproof.cli.values import Seconds, Several, parse_number
from reluproof.cores import available_cores
from reluproof.ir.errors import InputError
from reluproof.runs.plan import RERUN_RULES

if TYPE_CHECKING:
    from reluproof.runs.run import Run


_SAME_NAMES = (  # as an option and as a keyword of `rp.evaluate`
    *("objective", "margin", "certify", "collect_stats", "time_limit", "budget"),
    *("jobs", "out", "rerun"),
)
_radii_option = click.option(
    "--epsilon",
    type=Several(),
    multiple=True,
    metavar="E...",
    help="The radius, such as 0.1 or 2/255, or several.",
)


@click.command("evaluate")
@click.argument("model")
@click.argument("data")
@options.question_options("feasibility", _radii_option)
@click.option("--samples", metavar="A:B", help="A half-open range, or indexes such as 3,8,20:30.")
@options.target_option
@click.option("--out", type=Path, metavar="DIR", help="Keep the run here, or resume it.")
@click.option(
    "--rerun",
    type=click.Choice(list(RERUN_RULES)),
    default="never",
    show_default=True,
    help="Which finished rows of DIR to do again.",
)
@options.time_limit_option
@click.option("--budget", type=Seconds(), help="Seconds for the whole run.")
@options.jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
@click.option("--certify", is_flag=True, help="Save a certificate for each proof in DIR.")
@click.option("--collect-stats", is_flag=True, help="Add counts and stage times to results.csv.")
@options.network_options
@options.data_options
@options.search_options
@options.json_option
def command(model: str, data: str, as_json: bool, **args: Any) -> None:
    """Find the robust accuracy of the classifier MODEL on DATA."""
    import reluproof.runs.solving
    import reluproof.search.verifier  # noqa: F401 (the workers inherit both)
    from reluproof.runs.processes import forked_ahead
    from reluproof.runs.worker import serve

    workers = 0 if args["scheduler"] else min(args["jobs"], available_cores())
    with forked_ahead(serve, workers):  # before loading the model starts a thread
        run = _evaluate(model, data, args)
    options.print_result(run, as_json)


def _evaluate(model: str, data: str, args: options.Args) -> "Run":
    from reluproof.classifiers import class_name, require_classifier
    from reluproof.frontends.declarations import class_count

    radii = _radii(args["epsilon"])
    if not radii and args["blur"] is None and args["objective"] == "feasibility":
        raise InputError("say how far inputs may move, such as --epsilon 0.1 or --epsilon 2/255")
    network = options.network_from(model, args)
    with options.about(model):
        require_classifier(network)
    questions = [options.question_from({**args, "epsilon": r}, network) for r in radii or [None]]
    dataset = options.dataset_from(data, args)
    targets = options.targets_from(args, network)
    if targets and max(targets) >= class_count(network):
        raise InputError(f"--target {max(targets)}: {model} has no such output index")
    return rp.evaluate(
        network,
        dataset,
        _samples(args["samples"], len(dataset), data),
        perturbation=[question.perturbation for question in questions],
        target_labels=targets and [class_name(network, index) for index in targets],
        norm_order=questions[0].norm_order,
        scale=questions[0].scale,
        domain=questions[0].domain,
        client=args["scheduler"],
        **{name: args[name] for name in _SAME_NAMES},
        **options.search_from(args),
    )


def _radii(texts: tuple[str, ...]) -> list[float | None]:
    words = [word.strip() for text in texts for word in text.split(",")]
    if len(words) > 1 and words[0] == "0" and words[1].isdecimal():
        raise InputError(
            f"--epsilon {texts[0]} looks like a decimal comma; write a point, as in 0.1"
        )
    try:
        return list(map(parse_number, words))
    except ValueError as error:
        raise InputError(f"--epsilon: {error}") from None


def _samples(text: str | None, count: int, data: str) -> list[int] | None:
    if text is None:
        return None
    indexes: list[int] = []
    for part in text.split(","):
        if not (match := re.fullmatch(r"(\d{1,18})|(\d{0,18}):(\d{0,18})", part.strip())):
            raise InputError(f"--samples is {text!r}; write a range such as 0:500, or 3,8,20:30")
        single, start, stop = match.groups()
        end = int(single) + 1 if single else int(stop or count)
        if end > count:
            raise InputError(f"{data}: has {count} samples, so --samples {part} is out of range")
        indexes += range(int(single or start or 0), end)
    return indexes
