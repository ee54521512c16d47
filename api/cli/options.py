"""Options that several commands share, and what they become.

A command takes these groups as `**args` and hands `args` to the `*_from` functions.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import reluproof as rp
from reluproof.cli.values import Seconds, Several, Shape, is_number, parse_number
from reluproof.cores import available_cores
from reluproof.ir.errors import InputError
from reluproof.logs import LEVELS, logger, set_log_level
from reluproof.search.options import ARITHMETICS, STRATEGIES, TIGHTENING_ALGORITHMS

if TYPE_CHECKING:
    from reluproof.question import Question

Decorator = Callable[[Any], Any]
Args = Mapping[str, Any]


def _all_of(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _choice(flag: str, choices: tuple[str, ...], default: str, meaning: str) -> Decorator:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(flag, type=kind, default=default, show_default=True, help=meaning)


def numbers_option(flag: str, meaning: str) -> Decorator:
    """An option for `numbers_from`."""
    return click.option(flag, type=Several(), metavar="X...|FILE", help=meaning)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    default=available_cores,
    help="Cores to use.  [default: all]",
)
log_option = click.option(
    "--log-level",
    type=click.Choice(list(LEVELS), case_sensitive=False),
    metavar="LEVEL",
    default="warn",
    expose_value=False,
    callback=lambda context, parameter, level: set_log_level(level),
    help="debug, info, notice, warn (the default) or error.",
)
time_limit_option = click.option(
    "--time-limit", type=Seconds(), default=60, show_default=True, help="Seconds per input."
)
backend_option = click.option(
    "--backend", default="highs", show_default=True, help="highs, cbc or an installed plug-in."
)
index_option = click.option("--index", default=0, show_default=True, help="The sample of DATA.")
target_option = click.option(
    "--target",
    type=Several(),
    multiple=True,
    metavar="K...",
    help="Output indexes to reach, or class names as A,B.  [default: any class but the label]",
)

network_options = _all_of(
    numbers_option(
        "--mean", "Subtract this from raw inputs before the model: one, or per channel."
    ),
    numbers_option("--std", "Then divide by this. Radii stay in raw units."),
    click.option("--classes", metavar="A,B,...", help="The label of each output."),
    click.option("--threshold", type=float, help="One output: class 1 above this value."),
    click.option(
        "--input-shape",
        type=Shape("1x3x32x32"),
        multiple=True,
        metavar="1x3xHxW",
        help="The whole shape of an ONNX input with dynamic axes; one for each input.",
    ),
)
data_options = _all_of(
    click.option("--labels", metavar="FILE", help="Labels that DATA does not hold."),
    click.option("--label-column", metavar="NAME", help="The column of a CSV with the labels."),
    click.option("--layout", metavar="NCHW|NHWC", help="The axis order of DATA, if ambiguous."),
    click.option("--split", metavar="NAME", help="The part of DATA to read, such as test."),
)
epsilon_option = click.option(
    "--epsilon", type=parse_number, metavar="E", help="The radius: 0.1 or 2/255."
)
distance_options = _all_of(
    _choice("--norm", ("1", "2", "inf"), "inf", "The norm of the ball and of distances."),
    click.option(
        "--domain",
        type=Several(),
        default="0,1",
        metavar="LO HI|none|FILE",
        help="The range of valid inputs.  [default: 0 1]",
    ),
    numbers_option("--scale", "The unit of distance of each input."),
)
search_options = _all_of(
    _choice("--strategy", STRATEGIES, "auto", "mip: tighten, encode, solve, and nothing else."),
    _choice("--tightening", TIGHTENING_ALGORITHMS, "auto", "How ReLU bounds are tightened."),
    backend_option,
    click.option("--attack/--no-attack", default=True, help="Try gradient attacks first."),
    _choice("--arithmetic", ARITHMETICS, "real", "The rounding that `robust` must also cover."),
    log_option,
)


def question_options(objective: str, epsilon: Decorator = epsilon_option) -> Decorator:
    """The region, the margin, and the objective with this default."""
    return _all_of(
        epsilon,
        distance_options,
        click.option(
            "--blur", type=Shape("5x5", 2), metavar="HxW", help="Blurs, instead of a ball."
        ),
        _choice("--objective", ("closest", "worst", "feasibility"), objective, "What to look for."),
        click.option("--margin", default=0.0, help="Logits by which the target must win."),
    )


@contextmanager
def about(path: object) -> Iterator[None]:
    """Name the file in any error about its contents."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from None


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, allow_nan=False))


def print_result(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(result)


def numbers_from(text: str | None, flag: str) -> Any:
    """One number, a list of them, or the array in a .npy file."""
    if text is None:
        return None
    words = text.replace(",", " ").split()
    if words and all(map(is_number, words)):
        return parse_number(words[0]) if len(words) == 1 else list(map(parse_number, words))
    if Path(text).suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{flag} is {text!r}; pass numbers, or a .npy or .npz file")
    from reluproof.frontends.limits import read_arrays

    arrays = read_arrays(Path(text))
    if flag == "--domain" and {"lower", "upper"} <= arrays.keys():
        return arrays["lower"], arrays["upper"]
    if len(arrays) != 1:
        pair = ", or two named lower and upper" if flag == "--domain" else ""
        raise InputError(f"{text}: holds {len(arrays)} arrays; {flag} takes one{pair}")
    return next(iter(arrays.values()))


def network_from(model: str | Path, args: Args) -> rp.Network:
    classes = args.get("classes")
    if classes is not None:
        names = [name.strip() for name in classes.split(",")]
        whole = all(name.removeprefix("-").isdecimal() for name in names)
        classes = list(map(int, names)) if whole else names
    return rp.load_network(
        model,
        mean=numbers_from(args.get("mean"), "--mean"),
        std=numbers_from(args.get("std"), "--std"),
        classes=classes,
        threshold=args.get("threshold"),
        input_shapes=args.get("input_shape") or None,
    )


def dataset_from(data: str | Path, args: Args) -> rp.Dataset:
    names = "split", "labels", "label_column", "layout"
    return rp.load_dataset(data, **{name: args[name] for name in names if args[name] is not None})


def question_from(args: Args, network: rp.Network) -> Question:
    from reluproof.question import Question

    order, ball = {"1": (1, rp.L1Ball), "2": (2, rp.L2Ball), "inf": (math.inf, rp.LInfBall)}[
        args["norm"]
    ]
    family: rp.Perturbation = rp.Unrestricted()
    if args["epsilon"] is not None and args.get("blur"):
        raise InputError("--epsilon and --blur are two different regions; pass one of them")
    if args["epsilon"] is not None:
        family = ball(args["epsilon"])
    elif args.get("blur"):
        family = rp.Blur(args["blur"])
    domain = args["domain"]
    question = Question(
        family,
        order,
        numbers_from(args["scale"], "--scale"),
        args.get("objective", "feasibility"),
        args.get("margin", 0.0),
        None if domain.lower() == "none" else numbers_from(domain, "--domain"),
    )
    if question.covers_domain(network):
        logger.warning(
            "--epsilon %g covers the whole domain; for pixel levels write a fraction such as 2/255",
            args["epsilon"],
        )
    return question


def targets_from(args: Args, network: rp.Network) -> list[int] | None:
    """The class indexes of `--target`."""
    names = [str(name) for name in network.classes or ()]
    words = [word.strip() for text in args["target"] for word in text.split(",")]
    for word in words:
        if not word.isdecimal() and word not in names:
            raise InputError(f"--target {word!r} is neither an output index nor a class name")
    return [int(word) if word.isdecimal() else names.index(word) for word in words] or None


def search_from(args: Args) -> dict[str, Any]:
    """The keywords that `search_options` stand for."""
    same = {name: args[name] for name in ("strategy", "attack", "backend", "arithmetic")}
    return same | {"tightening_algorithm": args["tightening"]}
