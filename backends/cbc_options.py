"""A user's options as arguments of the CBC program."""

import re
from collections.abc import Mapping
from typing import Any

from reluproof.ir.errors import InputError

# CBC's command line mixes options with actions such as `maximize` and `import`, so only the
# options that steer the search are let through.
_TUNING = frozenset(
    """
    cliqueCuts combineSolutions costStrategy cutDepth cutLength cuts depthMiniBab divingCoefficient
    divingFractional divingGuided divingSome dualPivot feasibilityPump flowCoverCuts gomoryCuts
    greedyHeuristic heuristics knapsackCuts liftAndProjectCuts localTreeSearch logLevel maxNodes
    maxSolutions mixedIntegerRoundingCuts nodeStrategy passCuts passFeasibilityPump passTreeCuts
    perturbation preprocess presolve primalPivot probingCuts proximitySearch randomCbcSeed
    randomSeed reduceAndSplitCuts rens rins roundingHeuristic strategy strongBranching
    trustPseudoCosts twoMirCuts zeroHalfCuts
    """.lower().split()
)
_ALIASES = {"strong": "strongbranching", "msg": "loglevel"}  # PuLP's names

_DEFAULTS = {
    # Preprocessing has called feasible programs infeasible.
    "preprocess": "off",
    # On ReLU encodings the cuts cost several times what they save.
    "cuts": "off",
}
# These keep their values whatever the user asks for.
_FIXED = {
    "ratiogap": "0",
    "allowablegap": "1e-10",
    "increment": "1e-10",  # smaller improvements are pruned
    "integertolerance": "1e-9",
    "primaltolerance": "1e-9",
    "dualtolerance": "1e-9",
    # Small entries skew CBC's own scaling, and its optima then come out too high.
    "scaling": "off",
    "timemode": "elapsed",
}
_IGNORED = frozenset({*_FIXED, "gaprel", "gapabs", "threads"})


def option_arguments(options: Mapping[str, Any]) -> list[str]:
    chosen = dict(_DEFAULTS)
    for name, value in options.items():
        key = _ALIASES.get(str(name).lower(), str(name).lower())
        if key in _IGNORED:
            continue
        if key not in _TUNING:
            raise InputError(
                f"{name!r} is not a CBC option that can be set here; see docs/backends.md"
            )
        if isinstance(value, bool):
            value = int(value) if key == "loglevel" else "on" if value else "off"
        if not re.fullmatch(r"-?\d+|[A-Za-z]\w*", str(value)):
            raise InputError(
                f"the CBC option {name} cannot be {value!r}; give an integer or a word"
            )
        chosen[key] = str(value)
    return [part for name, value in (chosen | _FIXED).items() for part in (f"-{name}", value)]


def check_accepted(log: str) -> None:
    """CBC only remarks on a value that it cannot use, and goes on without it."""
    if complaint := re.search(
        r"^.*(Possible options|is illegal|valid range|No match).*", log, re.M
    ):
        raise InputError(f"CBC refused the value of an option: {complaint[0].strip(' <:')}")
