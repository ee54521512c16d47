"""HiGHS objects that are set up for proofs, whatever options the user adds."""

from collections.abc import Mapping
from typing import Any

import highspy
import numpy as np

from reluproof.ir.errors import InputError

# A user may tighten these, never loosen them.
_TOLERANCES = {
    "mip_rel_gap": 1e-6,
    "mip_abs_gap": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "primal_residual_tolerance": 1e-7,
    "dual_residual_tolerance": 1e-7,
    "optimality_tolerance": 1e-7,
    "ipm_optimality_tolerance": 1e-8,
    "kkt_tolerance": 1e-7,
    "small_matrix_value": 1e-9,
}
_DEFAULTS = {
    "output_flag": False,
    # Presolve has given false optima on big-M models, and loses the basis between related LPs.
    "presolve": "off",
    # These sub-MIPs cost more than they find on ReLU encodings.
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    # Nothing interrupts it, so it would hold a core for seconds after a time limit.
    "mip_heuristic_run_feasibility_jump": False,
}
# With these HiGHS solves another problem than it was given, or reports a false bound.
_REFUSED = frozenset(
    {
        "infinite_bound",
        "infinite_cost",
        "objective_bound",
        "objective_target",
        "solve_relaxation",
        "user_bound_scale",
        "user_objective_scale",
    }
)


def configured(options: Mapping[str, Any]) -> Any:
    highs = highspy.Highs()
    for name, value in (_DEFAULTS | _TOLERANCES).items():
        highs.setOptionValue(name, value)
    for name, value in options.items():
        _set_user_option(highs, name, value.item() if isinstance(value, np.generic) else value)
    highs.setOptionValue("threads", 1)
    return highs


def _set_user_option(highs: Any, name: str, value: Any) -> None:
    if name in _REFUSED:
        raise InputError(f"the HiGHS option {name} could make a proof wrong; leave it out")
    if not isinstance(name, str) or highs.getOptionType(name)[0] != highspy.HighsStatus.kOk:
        raise InputError(f"HiGHS has no option {name!r}; check the name in its list of options")
    is_plain = isinstance(value, bool | int | float | str) and value == value
    if not is_plain or highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
        raise InputError(f"the HiGHS option {name} cannot be {value!r}; check its type and range")
    if name in _TOLERANCES:
        highs.setOptionValue(name, min(highs.getOptionValue(name)[1], _TOLERANCES[name]))
