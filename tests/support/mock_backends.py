"""Backends that misbehave on purpose."""

from reluproof.backends.contract import Capability
from reluproof.backends.highs import HighsBackend


class Scripted:
    """Answers with `script(program, settings)`."""

    name = "scripted"

    def __init__(self, script, capabilities=frozenset({Capability.DUALS})):
        self.solve, self.capabilities = script, capabilities


def tampered(change):
    """HiGHS, with each answer passed through `change(solution, program)`."""
    return Scripted(
        lambda program, settings: change(HighsBackend().solve(program, settings), program),
        HighsBackend.capabilities,
    )
