"""`reluproof demo`: the main job on a bundled network and real digits."""

import math
from collections import Counter
from pathlib import Path

import click

import reluproof as rp
from reluproof.cli.values import OutputFile
from reluproof.display import as_text

_RADIUS = 0.06
_SHOWN = 10


@click.command("demo")
@click.option(
    "--out",
    type=OutputFile(".png", ".pdf", ".svg"),
    default="reluproof-demo.png",
    show_default=True,
    help="Where to save the picture.",
)
def command(out: Path) -> None:
    """Verify a bundled digit classifier, offline, and save a picture."""
    model_file, data_file = rp.demo_files()
    net, data = rp.load_network(model_file), rp.load_dataset(data_file)
    assert data.labels is not None
    click.echo(
        f"A classifier of 8x8 handwritten digits, with {net.relu_count} ReLUs.\n"
        f"Can changing each pixel by at most {_RADIUS}, within [0, 1], make it wrong?\n"
    )
    ball = rp.LInfBall(_RADIUS)
    results = [
        rp.find_adversarial_example(net, x, label=label, perturbation=ball, objective="feasibility")
        for x, label in zip(data.inputs, data.labels, strict=True)
    ]
    rows = [(str(i), str(data.labels[i]), *_verdict(result)) for i, result in enumerate(results)]
    click.echo(as_text([("index", "digit", "verdict", "evidence"), *rows[:_SHOWN]]))
    counts = ", ".join(f"{n} {name}" for name, n in Counter(row[2] for row in rows).most_common())
    seconds = sum(result.total_time for result in results)
    click.echo(f"  ...\n\nAll {len(rows)} digits, in {seconds:.1f} s: {counts}.\n")

    index = [row[2] for row in rows].index("adversarial")
    click.echo(f"The smallest change that flips the digit at index {index}:\n")
    closest = rp.find_adversarial_example(
        net, data.inputs[index], perturbation=ball, norm_order=math.inf
    )
    closest.plot().savefig(out, dpi=100)
    click.echo(
        f"{closest}\n\nSaved a picture of it as {out}.\n"
        "For robust accuracy, run this on your own ONNX model and data, or on the demo's:\n"
        f'  reluproof evaluate "{model_file}" "{data_file}" --epsilon {_RADIUS}'
    )


def _verdict(result: rp.Result) -> tuple[str, str]:
    if result.already_in_target:
        return "misclassified", f"read as {result.predicted_label} with no change at all"
    if result.witness:
        return result.status, f"a checked witness is read as {result.witness_label}"
    return result.status, result.reason or f"proved by {result.decided_by}"
