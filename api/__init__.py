"""A fast, exact verifier for ReLU networks, with checked witnesses and proofs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reluproof import layers as layers
    from reluproof import passes as passes
    from reluproof import verify as verify
    from reluproof.adversarial import find_adversarial_example as find_adversarial_example
    from reluproof.backends.registry import register_backend as register_backend
    from reluproof.blur import Blur as Blur
    from reluproof.bounds import compute_bounds as compute_bounds
    from reluproof.box import Box as Box
    from reluproof.brightness import BrightnessContrast as BrightnessContrast
    from reluproof.certificates import check_certificate as check_certificate
    from reluproof.classifiers import frac_correct as frac_correct
    from reluproof.data import demo_files as demo_files
    from reluproof.extremes import maximize as maximize
    from reluproof.extremes import minimize as minimize
    from reluproof.frontends.datasets import Dataset as Dataset
    from reluproof.frontends.datasets import load_dataset as load_dataset
    from reluproof.frontends.named_networks import example_network as example_network
    from reluproof.frontends.networks import load_network as load_network
    from reluproof.frontends.networks import save_network as save_network
    from reluproof.ir.errors import InputError as InputError
    from reluproof.ir.errors import UnsupportedError as UnsupportedError
    from reluproof.ir.network import Network as Network
    from reluproof.ir.query import Constraints as Constraints
    from reluproof.ir.query import Region as Region
    from reluproof.layers import Conv2d as Conv2d
    from reluproof.layers import Flatten as Flatten
    from reluproof.layers import Linear as Linear
    from reluproof.layers import MaskedReLU as MaskedReLU
    from reluproof.layers import MaxPool as MaxPool
    from reluproof.layers import Normalize as Normalize
    from reluproof.layers import Pool as Pool
    from reluproof.layers import ReLU as ReLU
    from reluproof.layers import Sequential as Sequential
    from reluproof.layers import SkipBlock as SkipBlock
    from reluproof.layers import Zero as Zero
    from reluproof.logs import set_log_level as set_log_level
    from reluproof.perturbations import L1Ball as L1Ball
    from reluproof.perturbations import L2Ball as L2Ball
    from reluproof.perturbations import LInfBall as LInfBall
    from reluproof.perturbations import Perturbation as Perturbation
    from reluproof.perturbations import Unrestricted as Unrestricted
    from reluproof.plots import plot_bounds as plot_bounds
    from reluproof.queries import verify_query as verify_query
    from reluproof.results import Result as Result
    from reluproof.runs.evaluation import evaluate as evaluate
    from reluproof.runs.run import Run as Run
    from reluproof.runs.run import load_run as load_run
    from reluproof.search.answer import Status as Status
    from reluproof.suite import run_suite as run_suite
    from reluproof.verify.membership import Membership as Membership
    from reluproof.verify.membership import Origin as Origin

__version__ = "0.1.0"

# Nothing is imported until it is used: start-up is part of speed.
_EXPORTS = {
    "adversarial": ["find_adversarial_example"],
    "backends.registry": ["register_backend"],
    "blur": ["Blur"],
    "bounds": ["compute_bounds"],
    "box": ["Box"],
    "brightness": ["BrightnessContrast"],
    "certificates": ["check_certificate"],
    "classifiers": ["frac_correct"],
    "data": ["demo_files"],
    "extremes": ["maximize", "minimize"],
    "frontends.datasets": ["Dataset", "load_dataset"],
    "frontends.named_networks": ["example_network"],
    "frontends.networks": ["load_network", "save_network"],
    "ir.errors": ["InputError", "UnsupportedError"],
    "ir.network": ["Network"],
    "ir.query": ["Constraints", "Region"],
    "layers": [
        "Conv2d",
        "Flatten",
        "Linear",
        "MaskedReLU",
        "MaxPool",
        "Normalize",
        "Pool",
        "ReLU",
        "Sequential",
        "SkipBlock",
        "Zero",
    ],
    "logs": ["set_log_level"],
    "perturbations": ["L1Ball", "L2Ball", "LInfBall", "Perturbation", "Unrestricted"],
    "plots": ["plot_bounds"],
    "queries": ["verify_query"],
    "results": ["Result"],
    "runs.evaluation": ["evaluate"],
    "runs.run": ["Run", "load_run"],
    "search.answer": ["Status"],
    "suite": ["run_suite"],
    "verify.membership": ["Membership", "Origin"],
}
_SUBMODULES = ("layers", "passes", "verify")
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
