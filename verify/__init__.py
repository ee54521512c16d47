"""Judges witnesses and certificates. Shares no bound or encoding code with what it judges."""

from reluproof.verify.membership import Membership, in_ball, in_box, in_domain, is_blur
from reluproof.verify.reference import (
    blur_kernel_size_is_valid,
    clear_witness_values,
    get_target_margin,
    identity_blur_kernel,
    numeric_blur_kernel,
    record_no_witness,
    record_witness,
    verify_perturbation_witness,
    witness_arrays_are_approximately_equal,
    witness_inputs_satisfy_common_constraints,
    witness_satisfies_target,
    witness_value_in_closed_interval,
)
from reluproof.verify.replay import replay_outputs
from reluproof.verify.tolerances import (
    WITNESS_VERIFICATION_ATOL,
    WITNESS_VERIFICATION_RTOL,
    arrays_are_close,
    in_closed_interval,
    satisfies_target,
    target_margin,
)
from reluproof.verify.witness import Witness, judge_classification, judge_query, judge_value

__all__ = [
    "WITNESS_VERIFICATION_ATOL",
    "WITNESS_VERIFICATION_RTOL",
    "Membership",
    "Witness",
    "arrays_are_close",
    "blur_kernel_size_is_valid",
    "clear_witness_values",
    "get_target_margin",
    "identity_blur_kernel",
    "in_ball",
    "in_box",
    "in_closed_interval",
    "in_domain",
    "is_blur",
    "judge_classification",
    "judge_query",
    "judge_value",
    "numeric_blur_kernel",
    "record_no_witness",
    "record_witness",
    "replay_outputs",
    "satisfies_target",
    "target_margin",
    "verify_perturbation_witness",
    "witness_arrays_are_approximately_equal",
    "witness_inputs_satisfy_common_constraints",
    "witness_satisfies_target",
    "witness_value_in_closed_interval",
]
