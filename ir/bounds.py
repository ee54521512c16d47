"""Bounds on the pre-activations of a network, as users see them."""

from dataclasses import dataclass

from reluproof.ir.arrays import Array


@dataclass(frozen=True, eq=False)
class LayerBounds:
    name: str
    lower: Array
    upper: Array
    algorithm: str  # the strongest tightening that ran on this layer
    seconds: float

    @property
    def inactive(self) -> int:
        return int((self.upper <= 0).sum())

    @property
    def active(self) -> int:
        return int(((self.lower >= 0) & (self.upper > 0)).sum())

    @property
    def unstable(self) -> int:
        return self.lower.size - self.active - self.inactive


@dataclass(frozen=True, eq=False)
class NetworkBounds:
    layers: tuple[LayerBounds, ...]  # before each of the user's ReLU layers
    output: LayerBounds
    proof: str  # "solver" if a MIP solver's word went into any bound, else "bounds"
    complete: bool  # False if a time limit left some bounds looser than was asked
