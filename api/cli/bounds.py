"""`reluproof bounds`: bounds and ReLU stability per layer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from reluproof.bounds import comparison, compute_bounds
from reluproof.cli import options
from reluproof.cli.one_input import sample_from
from reluproof.cli.values import OutputFile
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.search.options import TIGHTENING_ALGORITHMS

_COMPARED = ("interval_arithmetic", "linear", "lp", "mip")


@click.command("bounds")
@click.argument("model")
@click.argument("data", required=False)
@options.index_option
@options.epsilon_option
@options.distance_options
@options.numbers_option("--lower", "Instead of DATA: the lower end of a box of inputs.")
@options.numbers_option("--upper", "Its upper end.")
@click.option(
    "--tightening",
    type=click.Choice(TIGHTENING_ALGORITHMS, case_sensitive=False),
    multiple=True,
    default=["lp"],
    show_default=True,
    help="Repeat it to compare algorithms.",
)
@click.option("--compare", is_flag=True, help="Compare interval, linear, LP and MIP bounds.")
@click.option("--plot", type=OutputFile(".png", ".pdf", ".svg"), help="Save a chart.")
@options.json_option
@options.time_limit_option
@options.backend_option
@options.network_options
@options.data_options
@options.log_option
def command(model: str, data: str | None, compare: bool, plot: Path | None, **args: Any) -> None:
    """Bound each ReLU layer and count its stable units.

    The region is a ball around a sample of DATA, or the box from --lower to --upper. In a
    comparison, each algorithm has its own time limit.
    """
    network = options.network_from(model, args)
    lower, upper, description = _box(network, data, args)
    results = []
    for algorithm in _COMPARED if compare else args["tightening"]:
        bounds = compute_bounds(
            network, lower, upper, algorithm, args["time_limit"], backend=args["backend"]
        )
        results.append(replace(bounds, question=description or bounds.question))
    if args["as_json"]:
        dicts = [bounds.to_dict() for bounds in results]
        options.print_json(dicts[-1] | ({"comparison": dicts} if len(dicts) > 1 else {}))
    else:
        click.echo(comparison(results))
    if plot:
        from reluproof.plots import plot_bounds

        plot_bounds(*results).savefig(plot)


def _box(network: Network, data: str | None, args: options.Args) -> tuple[Any, Any, Any]:
    """The ends of the box and, if it comes from a sample, the question about that."""
    ends = [options.numbers_from(args[name], f"--{name}") for name in ("lower", "upper")]
    given = [value is not None for value in (data, args["epsilon"], *ends)]
    if given == [False, False, True, True]:
        return ends[0], ends[1], None
    if data is None or given != [True, True, False, False]:
        raise InputError("pass either DATA with --epsilon, or --lower with --upper")
    sample, _ = sample_from(network, data, args)
    region, description = sample.question.region(network, sample.x), sample.describe()
    for unasked in ("objective", "margin"):
        del description[unasked]
    description["region"]["enclosing_box"] = bool(region.balls)
    return region.lower, region.upper, description
