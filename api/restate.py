"""A question's description, which is JSON data, in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reluproof.domains import span
from reluproof.ir.network import Network
from reluproof.plain import plain

_GOALS = {
    "closest": "the closest example",
    "worst": "the example with the largest margin",
    "feasibility": "any example",
}
_LONGEST_LIST = 12


def describe_network(network: Network) -> dict[str, Any]:
    """The part of a description that says how the network is read."""
    metadata = network.metadata
    return plain(
        {
            "network": network.name,
            "preprocessing": {"mean": metadata.mean, "std": metadata.std},
            "dropped_head": metadata.head,
            "threshold": metadata.threshold,
        }
    )


def question_lines(description: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Titled lines for those parts of a question that `description` holds."""
    lines = [("network", _network(description)), ("preprocessing", _preprocessing(description))]
    lines.append(("region", _region(description["region"])))
    if "domain" in description:
        lines.append(("domain", _domain(description)))
    if "target_labels" in description:
        lines.append(("targets", _brief(description["target_labels"])))
    if "norm" in description:
        units = "" if (scale := description["scale"]) is None else f", in units of {_brief(scale)}"
        lines.append(("norm", f"L{description['norm']}{units}"))
    if "margin" in description:
        goal = _GOALS[description["objective"]]
        lines.append(("sought", f"{goal}; a target must lead by {description['margin']:g} or more"))
    if (arithmetic := description.get("arithmetic", "real")) != "real":
        lines.append(("arithmetic", f"robust also covers {arithmetic} rounding"))
    return lines


def _network(description: Mapping[str, Any]) -> str:
    parts = [description["network"] or "unnamed"]
    if description["dropped_head"]:
        parts.append(f"final {description['dropped_head']} dropped, so outputs are logits")
    if description["threshold"] is not None:
        parts.append(f"second class above {description['threshold']:g}")
    return "; ".join(parts)


def _preprocessing(description: Mapping[str, Any]) -> str:
    steps = description["preprocessing"]
    parts = list(steps.get("notes", ()))
    parts += [f"{key} {_brief(steps[key])}" for key in ("mean", "std") if steps[key] is not None]
    return "; ".join(parts) or "none"


def _region(region: Mapping[str, Any]) -> str:
    values = ", ".join(f"{name}={_brief(value)}" for name, value in region["parameters"].items())
    prefix = "the box that encloses " if region.get("enclosing_box") else ""
    return f"{prefix}{region['family']}({values})"


def _domain(description: Mapping[str, Any]) -> str:
    if description["domain"] is None:
        return "none, so nothing is clipped"
    text = span(*(np.array(end, float) for end in description["domain"]))
    if (count := description.get("clipped_inputs")) is None:
        return text
    return f"{text}, which clips the range of {count} of {description['input_count']} inputs"


def _brief(value: Any) -> str:
    """A value, a short list in full, or a summary of a long one."""
    if not isinstance(value, list):
        return f"{value:.7g}" if isinstance(value, float) else str(value)
    items = np.array(value, object).ravel().tolist()
    if len(items) <= _LONGEST_LIST:
        return f"[{', '.join(map(_brief, items))}]"
    kinds = set(map(type, items))
    if kinds == {bool}:
        return f"{sum(items)} of {len(items)}"
    if kinds == {float}:
        return f"{len(items)} values from {min(items):.7g} to {max(items):.7g}"
    return f"[{', '.join(map(_brief, items[:_LONGEST_LIST]))}, ... {len(items)} in all]"
