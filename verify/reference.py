"""MIPVerify.jl's witness functions, under its names and with its conventions.

A result is a dictionary with that package's keys in snake case. Inputs lie in [0, 1]. Images are
(batch, height, width, channels), and kernels (height, width, channels in, channels out).
"""

from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reluproof.ir.arrays import Array
from reluproof.ir.network import Network
from reluproof.verify.membership import (
    Membership,
    Origin,
    in_domain_around,
    is_blur,
    kernel_size_is_valid,
)
from reluproof.verify.tolerances import (
    arrays_are_close,
    in_closed_interval,
    satisfies_target,
    target_margin,
)
from reluproof.verify.witness import judge_classification

get_target_margin = target_margin
witness_satisfies_target = satisfies_target
witness_value_in_closed_interval = in_closed_interval
witness_arrays_are_approximately_equal = arrays_are_close

_FLAGS = (
    "witness_available",
    "witness_target_verified",
    "witness_perturbation_verified",
    "witness_verified",
)


def witness_inputs_satisfy_common_constraints(input: ArrayLike, perturbed_input: ArrayLike) -> bool:
    return in_domain_around(input, perturbed_input, (0, 1)).verified


def blur_kernel_size_is_valid(pp: Any) -> bool:
    return kernel_size_is_valid(pp.kernel_size)


def identity_blur_kernel(pp: Any, input: ArrayLike) -> Array | None:
    """The kernel that changes nothing under SAME padding; None if the shapes admit none."""
    shape = np.shape(input)
    if len(shape) != 4 or not shape[3] or not blur_kernel_size_is_valid(pp):
        return None
    height, width = pp.kernel_size
    kernel = np.zeros((height, width, shape[3], shape[3]))
    kernel[(height - 1) // 2, (width - 1) // 2] = np.eye(shape[3])
    return kernel


def numeric_blur_kernel(pp: Any, input: ArrayLike, result: Mapping[str, Any]) -> Array | None:
    """The recorded kernel, else the solver's, else the identity; None if it is not numeric."""
    for key in ("witness_blur_kernel", "blur_kernel"):
        if key in result:
            try:
                return None if result[key] is None else np.array(result[key], np.float64)
            except (TypeError, ValueError):
                return None
    return identity_blur_kernel(pp, input)


def verify_perturbation_witness(
    pp: Any, input: ArrayLike, perturbed_input: ArrayLike, result: Mapping[str, Any]
) -> tuple[bool, dict[str, Any]]:
    """Whether `perturbed_input` belongs to the family `pp` around `input`, and values to record.

    A family that generates inputs from parameters finds them in `result["parameters"]`.
    """
    x, point = np.asarray(input, np.float64), np.asarray(perturbed_input, np.float64)
    if hasattr(pp, "kernel_size"):
        return _verify_blur(pp, x, point, result)
    domain = (0.0, 1.0) if getattr(pp, "uses_default_domain", True) else (-np.inf, np.inf)
    if not (hasattr(pp, "verify_witness") and in_domain_around(x, point, domain).verified):
        return False, {}
    ends = np.full(x.size, domain[0]), np.full(x.size, domain[1])
    origin = Origin(x.ravel(), x.shape, 3 if x.ndim == 4 else None, ends, 1.0)
    parameters = np.asarray(result.get("parameters", point), np.float64).ravel()
    outcome = pp.verify_witness(origin, point.ravel(), parameters)
    if isinstance(outcome, Membership):
        return outcome.verified, {f"witness_{k}": value for k, value in outcome.auxiliary.items()}
    return bool(outcome), {}


def _verify_blur(
    pp: Any, x: Array, point: Array, result: Mapping[str, Any]
) -> tuple[bool, dict[str, Any]]:
    kernel = numeric_blur_kernel(pp, x, result)
    if kernel is None:
        return False, {}
    verified = x.ndim == kernel.ndim == 4 and x.size > 0 and x.shape == point.shape
    verified = verified and all(
        is_blur(before, after, kernel.transpose(3, 2, 0, 1), pp.kernel_size, (0, 1)).verified
        for before, after in zip(np.moveaxis(x, 3, 1), np.moveaxis(point, 3, 1), strict=True)
    )
    return verified, {"witness_blur_kernel": kernel}


def clear_witness_values(result: MutableMapping[str, Any]) -> None:
    """Remove `perturbed_input_value` and every `witness_` key but the four flags."""
    for key in list(result):
        if key == "perturbed_input_value" or (key.startswith("witness_") and key not in _FLAGS):
            del result[key]


def record_no_witness(result: MutableMapping[str, Any]) -> None:
    clear_witness_values(result)
    result.update(dict.fromkeys(_FLAGS, False))


def record_witness(
    result: MutableMapping[str, Any],
    nn: Network,
    input: ArrayLike,
    perturbed_input: ArrayLike,
    pp: Any,
    required_margin: float,
) -> None:
    """Judge a candidate against `result["target_indexes"]`, and record it whatever the outcome."""
    record_no_witness(result)  # first, so that nothing stale is read, or survives an error
    point = np.asarray(perturbed_input, np.float64)
    in_family, auxiliary = verify_perturbation_witness(pp, input, point, result)
    membership, targets = Membership(in_family, exact=False), np.ravel(result["target_indexes"])
    witness = judge_classification(nn, point, point, membership, targets, required_margin, None)
    result.update(
        auxiliary,
        perturbed_input_value=witness.perturbed_input,
        witness_output=witness.output,
        witness_margin=witness.margin,
        witness_available=True,
        witness_target_verified=witness.target_verified,
        witness_perturbation_verified=witness.perturbation_verified,
        witness_verified=witness.verified,
    )
