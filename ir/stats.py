"""Counts and times of one query. Passes and search add to it as they go."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class ReluLayerStats:
    name: str
    algorithm: str  # the strongest tightening that ran on this layer
    zero_output_count: int
    constant_output_count: int
    linear_in_input_count: int
    split_count: int
    seconds: float


@dataclass
class Stats:
    stage_seconds: dict[str, float] = field(default_factory=dict)
    branch_node_count: int = 0  # subproblems of our own branch and bound
    relu_layers: list[ReluLayerStats] = field(default_factory=list)

    # The MIP of the main solve: the largest, if there was one per target.
    formulation_time: float = 0.0  # tightening included
    num_variables: int = 0
    num_binary_variables: int = 0
    num_structural_constraints: int = 0
    num_total_constraints: int = 0  # bounds and integrality included

    # Each ReLU asks for an upper and a lower bound. A request is solved or skipped.
    bound_request_count: int = 0
    bound_solver_call_count: int = 0
    bound_solver_wall_time: float = 0.0
    bound_solver_reported_time: float = 0.0
    bound_simplex_iterations: int = 0
    bound_barrier_iterations: int = 0
    bound_node_count: int = 0
    bound_optimal_count: int = 0
    bound_time_limit_count: int = 0
    bound_interval_arithmetic_count: int = 0  # no solver was asked for
    bound_constant_expression_count: int = 0
    bound_interval_cutoff_count: int = 0  # cheaper bounds were enough
    bound_upper_skipped_count: int = 0  # the lower bound was already at least 0
    bound_lower_skipped_count: int = 0  # the upper bound was already at most 0

    solve_status: str | None = None  # of the last main solve
    primal_status: str | None = None
    main_solve_wall_time: float = 0.0
    main_node_count: int | None = None
    main_simplex_iterations: int | None = None
    main_barrier_iterations: int | None = None
    main_relative_gap: float | None = None

    @property
    def formulation_excluding_bound_solve_time(self) -> float:
        return max(self.formulation_time - self.bound_solver_wall_time, 0.0)

    @property
    def relu_layer_count(self) -> int:
        return len(self.relu_layers)

    @property
    def relu_zero_output_count(self) -> int:
        return sum(layer.zero_output_count for layer in self.relu_layers)

    @property
    def relu_constant_output_count(self) -> int:
        return sum(layer.constant_output_count for layer in self.relu_layers)

    @property
    def relu_linear_in_input_count(self) -> int:
        return sum(layer.linear_in_input_count for layer in self.relu_layers)

    @property
    def relu_split_count(self) -> int:
        return sum(layer.split_count for layer in self.relu_layers)

    @property
    def relu_stable_count(self) -> int:
        return (
            self.relu_zero_output_count
            + self.relu_constant_output_count
            + self.relu_linear_in_input_count
        )

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - started
            self.stage_seconds[name] = self.stage_seconds.get(name, 0.0) + elapsed

    def to_dict(self) -> dict[str, Any]:
        derived = [name for name, member in vars(Stats).items() if isinstance(member, property)]
        return asdict(self) | {name: getattr(self, name) for name in derived}
