"""A solver backend, a tightening pass and a perturbation family, all from outside the package."""

import math

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

import reluproof as rp
from reluproof.backends.contract import Solution, SolveStatus
from reluproof.passes import Analysis, LinearBounds


class SciPyBackend:
    """The least that a backend needs. scip_backend/ has a full one, which can be cancelled."""

    name = "scipy"
    capabilities = frozenset()

    def solve(self, program, settings):
        limits = {"time_limit": settings.deadline.remaining, "mip_rel_gap": 1e-7}
        found = milp(
            program.cost,
            integrality=program.integer,
            bounds=Bounds(program.lower, program.upper),
            constraints=LinearConstraint(program.matrix, program.row_lower, program.row_upper),
            options={"presolve": False, **settings.options, **limits},
        )
        if found.status == 0:
            bound = found.mip_dual_bound if program.integer.any() else found.fun
            return Solution(SolveStatus.OPTIMAL, found.x, bound + program.offset)
        status = {1: SolveStatus.TIME_LIMIT, 2: SolveStatus.INFEASIBLE}.get(found.status)
        return Solution(status or SolveStatus.UNKNOWN, found.x, message=found.message)


def bound_each_half(analysis):
    """A pass. Two halves cover the box, so the looser of their bounds holds on all of it."""
    lower, upper = analysis.lower, analysis.upper
    cut, middle = np.arange(lower.size) == np.argmax(upper - lower), (lower + upper) / 2
    left, right = (
        Analysis(analysis.network, *half).then(LinearBounds())
        for half in ((lower, np.where(cut, middle, upper)), (np.where(cut, middle, lower), upper))
    )
    for index, (a, b) in enumerate(zip(left.layers, right.layers, strict=True)):
        hull = np.minimum(a.lower, b.lower), np.maximum(a.upper, b.upper)
        analysis = analysis.tightened(index, *hull, algorithm="halves")
    return analysis


class Sticker(rp.Perturbation):
    """A family: the pixels under the mask may take any value, and the others keep theirs."""

    def __init__(self, mask):
        self.mask = np.ravel(mask)

    def encode(self, origin):
        return rp.Region(*(np.where(self.mask, end, origin.x) for end in origin.domain))

    def verify_witness(self, origin, point, parameters):
        return np.array_equal(point[~self.mask], origin.x[~self.mask])


model_file, data_file = rp.demo_files()
net, x = rp.load_network(model_file), rp.load_dataset(data_file).inputs[1]
mask = np.zeros((8, 8), bool)
mask[2:5, 4:7] = True
question = {"perturbation": Sticker(mask), "norm_order": math.inf}

rp.register_backend("scipy", SciPyBackend())
result = rp.find_adversarial_example(
    net,
    x,
    **question,
    strategy="mip",
    backend="scipy",
    tightening_algorithm="interval_arithmetic",
    passes=[bound_each_half],
    collect_stats=True,
)
print(result)
print("\nlayers were bounded by:", [layer.algorithm for layer in result.stats.relu_layers])

built_in = rp.find_adversarial_example(net, x, **question)
print(f"the default search and solver find the distance {built_in.objective_value:.7g}")
assert result.optimal and math.isclose(
    result.objective_value, built_in.objective_value, rel_tol=1e-4
)
