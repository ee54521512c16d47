"""The named workloads, and the figures that each must reach and aims for."""

import math
from dataclasses import dataclass

from images import Images
from instances import Instances
from train import RECIPES


@dataclass(frozen=True)
class Goal:
    """The most of each that is allowed."""

    seconds: float = math.inf
    open: float = 0
    megabytes: float = 4096

    def met_by(self, seconds, still_open, megabytes):
        return seconds <= self.seconds and still_open <= self.open and megabytes <= self.megabytes

    def __str__(self):
        time = f"{self.seconds:g} s, " * (self.seconds < math.inf)
        return f"{time}{self.open} open, {self.megabytes / 1024:g} GB"


@dataclass(frozen=True)
class Workload:
    source: Images | Instances
    must: Goal | None = None
    aim: Goal | None = None
    jobs: int = 1
    time_limit: float = 60  # for each instance; a benchmark's own limit holds if it is lower
    flags: tuple[str, ...] = ()
    certify: bool = False  # also run it with --certify, and check the certificates
    float32: bool = False  # also run it with --arithmetic float32
    start_up: bool = False  # one process for each instance; the goals are for the median one


_WK17A = Images("wk17a", 500, 0.1)
_ACAS_XU = Instances("acasxu")

WORKLOADS = {
    "wk17a-500": Workload(_WK17A, Goal(5), Goal(2)),
    "wk17a-all": Workload(Images("wk17a", 10_000, 0.1), Goal(30, megabytes=1024), Goal(10), jobs=2),
    "wk17a-closest": Workload(Images("wk17a", 500, 0.1, closest=True), Goal(100), Goal(20)),
    "wk17a-0.125": Workload(Images("wk17a", 500, 0.125), Goal(open=30), Goal(), time_limit=10),
    "wk17a-mip": Workload(_WK17A, Goal(190), flags=("--strategy", "mip", "--tightening", "lp")),
    "rsl18a-all": Workload(
        Images("rsl18a", 10_000, 0.1), Goal(400, open=30), Goal(), jobs=2, time_limit=10
    ),
    "mlp-closest": Workload(Images("mlp_40_20", 8, closest=True), Goal(25), Goal(5)),
    "acasxu": Workload(_ACAS_XU, Goal(200), Goal(20), time_limit=116),
    "rl_benchmarks": Workload(Instances("rl_benchmarks"), Goal(30), Goal(5)),
    "verivital": Workload(Instances("verivital"), Goal(60), Goal(15)),
    "collins_rul_cnn": Workload(Instances("collins_rul_cnn"), aim=Goal()),
    "mnist_fc": Workload(
        Instances("mnist_fc"), Goal(open=90 - 45), Goal(open=90 - 72), jobs=2, time_limit=30
    ),
    "cifar10_resnet": Workload(Instances("cifar10_resnet"), aim=Goal(open=72 - 45), jobs=2),
    "oval21": Workload(Instances("oval21"), aim=Goal(open=30 - 15), jobs=2, time_limit=120),
    "small-query": Workload(
        Instances("rl_benchmarks", every=30), Goal(0.9), Goal(0.4), start_up=True
    ),
    "certify-wk17a": Workload(Images("wk17a", 1000, 0.1), Goal(), certify=True, float32=True),
    "certify-rsl18a": Workload(Images("rsl18a", 1000, 0.1), time_limit=10, certify=True),
    "certify-acasxu": Workload(_ACAS_XU, Goal(), time_limit=116, certify=True, float32=True),
} | {
    f"own-{name}": Workload(Images(name, 100, recipe.test_radius, own=True), time_limit=10)
    for name, recipe in RECIPES.items()
}
