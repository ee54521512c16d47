"""`reluproof inspect`: what a model file holds, and anything in it that is unsupported."""

from typing import Any

import click

import reluproof as rp
from reluproof.cli.options import json_option, network_from, network_options, print_json
from reluproof.display import as_text
from reluproof.frontends.onnx_import.walk import UnsupportedModel
from reluproof.ir.operators import Conv
from reluproof.plain import plain


@click.command("inspect")
@click.argument("model")
@network_options
@json_option
def command(model: str, as_json: bool, **args: Any) -> None:
    """Show a network's layers, shapes and ReLU counts, or all that is unsupported in it."""
    try:
        network = network_from(model, args)
    except UnsupportedModel as refusal:
        if as_json:
            print_json({"unsupported": refusal.problems})
        else:
            click.echo("\n  ".join(["unsupported:", *refusal.problems]))
        raise
    summary = _summary(network)
    if as_json:
        print_json(plain(summary))
    else:
        click.echo("\n".join([*_facts(network), "", _table(summary["layers"])]))


def _summary(network: rp.Network) -> dict[str, Any]:
    metadata, source = network.metadata, network.metadata.onnx
    kept = ("name", "dtype", "channel_axis", "classes", "head", "threshold", "mean", "std")
    return {name: getattr(metadata, name) for name in kept} | {
        "input_shape": network.input_shape,
        "model_inputs": [tensor._asdict() for tensor in source.inputs] if source else [],
        "output_size": network.output_size,
        "relu_count": network.relu_count,
        "layers": [
            {
                "name": layer.name,
                "operation": " + ".join(
                    f"{type(operator).__name__.lower()}({source or 'input'})"
                    for source, operator in layer.terms
                ),
                "shape": layer.user_shape
                or next(
                    (op.output_shape for _, op in layer.terms if isinstance(op, Conv)),
                    (layer.size,),
                ),
                "relus": layer.size * layer.relu,
            }
            for layer in network.layers
        ],
        "unsupported": [],
    }


def _facts(network: rp.Network) -> list[str]:
    metadata, source = network.metadata, network.metadata.onnx
    axis, inputs = metadata.channel_axis, source.inputs if source else ()
    own = sum(layer.size for layer in network.layers if layer.user_shape)
    others = f" ({network.relu_count - own} stand for max, min, abs or clip)"
    facts = {
        "network": network.name,
        "input": f"{_shape(network.input_shape)} {metadata.dtype}"
        + ("" if axis is None else f", channels on axis {axis}"),
        "joined from": inputs[1:] and ", ".join(f"{t.name} {_shape(t.shape)}" for t in inputs),
        "batch": source and source.copies > 1 and f"fixed at {source.copies}; one sample is shown",
        "mean": metadata.mean is not None and metadata.mean.ravel().tolist()[:8],
        "std": metadata.std is not None and metadata.std.ravel().tolist()[:8],
        "outputs": f"{network.output_size}"
        + (f", before the model's {metadata.head}" if metadata.head else ""),
        "classes": ", ".join(map(str, network.classes or ())),
        "threshold": metadata.threshold is not None and str(metadata.threshold),
        "ReLUs": f"{network.relu_count}{others if own < network.relu_count else ''}",
        "unsupported": "nothing",
    }
    return [f"{title:<12} {text}" for title, text in facts.items() if text]


def _table(layers: list[dict[str, Any]]) -> str:
    rows = [["layer", "name", "operation", "shape", "ReLUs"]] + [
        [
            str(i),
            row["name"],
            row["operation"] or "constant",
            _shape(row["shape"]),
            str(row["relus"]),
        ]
        for i, row in enumerate(layers, 1)
    ]
    return as_text(rows, indent="")


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
