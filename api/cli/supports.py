"""`reluproof supports`: the capability questions of the VNN-LIB standard."""

from collections.abc import Callable, Sequence
from typing import Any

import click


def _operators() -> Sequence[str]:
    from reluproof.frontends.onnx_import.walk import supported_operators

    # Pow is read only with the exponent 1, which is not what a caller would understand by it.
    return sorted({*supported_operators(), "Constant", "ConstantOfShape"} - {"Pow"})


def _opsets() -> Sequence[str]:
    from onnx.defs import onnx_opset_version

    return "7", str(onnx_opset_version())  # onnxruntime, which replays witnesses, starts at 7


def _element_types() -> Sequence[str]:
    from reluproof.frontends.vnnlib.declarations import ELEMENT_TYPES

    return ELEMENT_TYPES


# Theories are matched literally, so each list holds the weaker ones too.
_ANSWERS: dict[str, Callable[[], Sequence[str]] | Sequence[str]] = {
    "--onnx-opset-versions": _opsets,
    "--onnx-element-types": _element_types,
    "--onnx-operators": _operators,
    "--vnnlib-versions": ("1.0", "2.0"),
    "--hidden-node-theories": ("NH",),
    "--multiple-input-output-theories": ("SIO", "MIO"),
    "--multiple-network-theories": ("SNET",),
    "--multiple-node-comparison-theories": ("SNC", "MNC"),
    "--arithmetic-complexity-theories": ("BND", "OUTC", "LIN"),
    "--optimised-disjunctive-reasoning": ("true",),
    "--serialise-assignments": ("true",),
}


def _answer(**flags: Any) -> None:
    asked = ["--" + name.replace("_", "-") for name, given in flags.items() if given]
    if len(asked) != 1:
        raise click.UsageError(f"pass one of {', '.join(_ANSWERS)}")
    answer = _ANSWERS[asked[0]]
    click.echo("\n".join(answer() if callable(answer) else answer))


command = click.Command(
    "supports",
    callback=_answer,
    params=[click.Option([flag], is_flag=True) for flag in _ANSWERS],
    help="Say what `verify` supports, one item on each line.",
)
