"""What must stay the same for two sessions to share a run folder."""

import json
from pathlib import Path
from typing import Any

from reluproof.ir.errors import InputError
from reluproof.plain import plain
from reluproof.runs.workload import Workload

_LONGEST_VALUE = 60


def identify(workload: Workload, arithmetic: str) -> dict[str, Any]:
    """JSON data, under the names that a refusal uses."""
    network, digests = workload.network, workload.data_digests()
    descriptions = [question.describe(network) for question in workload.questions]
    regions, description = [each["region"] for each in descriptions], descriptions[-1]
    return plain(
        {
            "network": network.digest,
            "preprocessing": description["preprocessing"],
            "classes": network.classes,
            "threshold": description["threshold"],
            "dropped head": description["dropped_head"],
            "data set": digests["data"],
            "data set's labels": digests["labels"],
            "region": [region["label"] for region in regions],
            "region's parameters": [region["parameters"] for region in regions],
            "domain": description["domain"],
            "targets": workload.targets or "any other class",
            "margin": description["margin"],
            "norm": description["norm"],
            "scale": description["scale"],
            "arithmetic": arithmetic,
        }
    )


def require_same(stored: dict[str, Any], given: dict[str, Any], folder: Path) -> None:
    names = [name for name in given if stored.get(name) != given[name]]
    # The second of each pair changes with the first, and would only confuse.
    for cause, effect in (("preprocessing", "network"), ("region", "region's parameters")):
        if cause in names and effect in names:
            names.remove(effect)
    if names:
        changes = (f"{name} ({_contrast(stored.get(name), given[name])})" for name in names)
        raise InputError(
            f"{folder}: holds a run that differs in its {' and its '.join(changes)}; "
            "repeat that run's settings, or choose another folder"
        )


def _contrast(stored: Any, given: Any) -> str:
    texts = (json.dumps(value).replace('"', "") for value in (stored, given))
    old, new = (text if len(text) <= _LONGEST_VALUE else f"{text[:16]}..." for text in texts)
    return "other values" if old == new else f"{old} there, {new} now"
