"""The one sample of a dataset that `attack`, `bounds` and `export` work on."""

from typing import Any

from reluproof.classifiers import require_classifier
from reluproof.cli import options
from reluproof.frontends.dataset_matching import as_samples
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.samples import Sample


def sample_from(network: Network, data: str, args: options.Args) -> tuple[Sample, Any]:
    """The sample at `--index`, and its label if there is one."""
    question = options.question_from(args, network)
    dataset = as_samples(network, options.dataset_from(data, args))
    index, inputs = args["index"], dataset.inputs
    if not 0 <= index < len(inputs):
        raise InputError(f"{data}: --index is {index}, but samples run from 0 to {len(inputs) - 1}")
    with options.about(data):
        sample = Sample.match(network, question, inputs[index], dataset.layout)
    return sample, None if dataset.labels is None else dataset.labels[index]


def targeted_sample_from(
    model: str, data: str, args: options.Args
) -> tuple[Sample, tuple[int, ...]]:
    """The sample, and the class indexes that it should not reach."""
    network = options.network_from(model, args)
    with options.about(model):
        require_classifier(network)
    sample, label = sample_from(network, data, args)
    selection = options.targets_from(args, network)
    with options.about(model if selection else data):
        return sample, sample.targets(selection, label)
