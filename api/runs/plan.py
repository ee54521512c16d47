"""Which samples a session works on, given the rows that the run already has."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.runs.rows import UNTARGETED, Job
from reluproof.runs.store import LATEST, Store
from reluproof.runs.tally import Tally

# For each rule, the rows that it asks about again.
RERUN_RULES = {
    "never": "false",
    "always": "true",
    "resolve_ambiguous_cases": "a.status = 'unknown'",
    "refine_insecure_cases": "a.status = 'adversarial' AND NOT a.optimal",
    "retarget_infeasible_cases": "a.status = 'robust'",
}


def check_rule(rerun: str, objective: str, targeted: bool) -> None:
    if rerun not in RERUN_RULES:
        raise InputError(f"rerun is {rerun!r}; choose one of {', '.join(RERUN_RULES)}")
    if rerun == "refine_insecure_cases" and objective == "feasibility":
        raise InputError(f"{rerun} needs something to optimise; choose objective closest or worst")
    if rerun == "retarget_infeasible_cases" and not targeted:
        raise InputError(f"{rerun} is for targeted runs; give target labels or another rerun rule")


class Plan:
    """What is due, as a grid over the tally's samples, targets and radii."""

    def __init__(self, store: Store, tally: Tally, rerun: str, certify: bool, margin: float):
        self._tally = tally
        self._due = tally.unseen.copy()
        self._spent: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
        uncertified = "a.status = 'robust' AND NOT a.certified" if certify else "false"
        cursor = store.sql.execute(
            f"""SELECT a.sample, a.target, a.radius, latest.pending, a.seconds,
                ({RERUN_RULES[rerun]}) OR ({uncertified})
            FROM {LATEST} JOIN samples ON samples.id = a.sample WHERE samples.session = ?""",
            (store.session,),
        )
        while rows := cursor.fetchmany(4096):
            self._due[tally.cells(rows)] = [pending or again for *_, pending, _, again in rows]
            for sample, target, radius, pending, seconds, _ in rows:
                if pending and seconds:
                    self._spent[sample, target][radius] = seconds

        targets, predicted = np.array(tally.targets), tally.predicted[:, None]
        reached = (targets == UNTARGETED) | ((targets == predicted) & (margin <= 0))
        self._misclassified = reached & (predicted != tally.labels[:, None])

    def __len__(self) -> int:
        return int(self._due.any(2).sum())

    def take_misclassified(self) -> Iterator[Job]:
        """Remove the jobs whose sample is in the target as it stands."""
        taken = self._due & self._misclassified[:, :, None]
        self._due &= ~taken
        return self._jobs(taken)

    def take_unfinished(self) -> Iterator[Job]:
        """Remove the jobs that an earlier session began and found hard."""
        taken = np.zeros_like(self._due)
        rows, columns, _ = self._tally.cells((*key, 0) for key in self._spent)
        taken[rows, columns] = self._due[rows, columns]
        self._due &= ~taken
        return self._jobs(taken)

    def unseen_jobs(self) -> Iterator[Job]:
        """Those that still have no row."""
        return self._jobs(self._tally.unseen)

    def jobs(self) -> Iterator[Job]:
        """Made one at a time, so that memory does not grow with the number of samples."""
        return self._jobs(self._due)

    def _jobs(self, grid: Array) -> Iterator[Job]:
        tally = self._tally
        for position in np.flatnonzero(grid.any(2)):
            row, column = divmod(int(position), len(tally.targets))
            sample, target = tally.samples.item(row), tally.targets[column]
            spent = self._spent.get((sample, target), {})
            due = enumerate(grid[row, column].tolist())
            yield Job(
                sample,
                tally.labels.item(row),
                target,
                {radius: spent.get(radius, 0.0) for radius, is_due in due if is_due},
                self._misclassified.item(row, column),
            )
