"""Asks each question under several settings, and sums up how the product did."""

import math
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from soundness.families import FAMILIES
from soundness.planes import pick

import reluproof as rp

_QUESTIONS, _SETTINGS = 5, 4
QUERIES_PER_SEED = _QUESTIONS * _SETTINGS
_SECONDS, _ILL_CONDITIONED_SECONDS = 5, 0.12
_MOST_UNKNOWN = 0.01

# Each family comes once before any comes again.
_ROTA = [
    name
    for turn in range(max(family.share for family in FAMILIES.values()))
    for name, family in FAMILIES.items()
    if turn < family.share
]
_OWN_TIGHTENING = ("auto",) * 5 + ("interval_arithmetic", "linear", "slopes", "quadratic", "lp")


class Trial(NamedTuple):
    seed: int
    family: str
    asked: str
    status: str  # or "crashed"
    decided_by: str | None
    reason: str | None  # why it is unknown or not optimal
    fault: str | None
    seconds: float

    def __str__(self):
        return f"seed {self.seed} ({self.family}), {self.asked}: {self.fault or self.reason}"


def random_settings(random, family, question):
    """Cheap ones are the most common."""
    objectives = [name for name in ("closest", "worst") if name in question.optima]
    settings = {
        "objective": pick(random, ["feasibility"] * (6 if family.solvable else 24) + objectives),
        "attack": bool(random.random() < 0.35),
        "tightening_algorithm": pick(random, _OWN_TIGHTENING),
        "jobs": 2 if random.random() < 0.03 else 1,
    }
    if family.solvable and random.random() < 0.04:
        settings["tightening_algorithm"] = "mip"
    if family.solvable and random.random() < 0.2:
        if settings["tightening_algorithm"] == "auto":
            settings["tightening_algorithm"] = "linear"
        return settings | {"strategy": "mip", "backend": pick(random, ("highs", "highs", "cbc"))}
    is_box = isinstance(question.region, rp.LInfBall | rp.Box | rp.Unrestricted) and question.domain
    return settings | ({"certificate": "proof"} if is_box and random.random() < 0.3 else {})


def trials_of(seed):
    """One network. The same seed always asks the same."""
    name, random = _ROTA[seed % len(_ROTA)], np.random.default_rng(seed)
    family, trials = FAMILIES[name], []
    limit = _ILL_CONDITIONED_SECONDS if family.ill_conditioned else _SECONDS
    with tempfile.TemporaryDirectory() as folder:
        for index, question in enumerate(islice(family.questions(random), _QUESTIONS)):
            for _ in range(_SETTINGS):
                settings = random_settings(random, family, question)
                asked = (
                    f"question {index}, {len(question.subject.x)} inputs, "
                    f"{question.region.label}, norm {question.norm}, {settings}"
                )
                if "certificate" in settings:
                    settings["certificate"] = Path(folder, settings["certificate"])
                started = time.process_time()
                outcome = _outcome(question, settings | {"time_limit": limit})
                trials.append(Trial(seed, name, asked, *outcome, time.process_time() - started))
    return trials


def _outcome(question, settings):
    try:
        result = question.ask(**settings)
    except Exception as error:
        return "crashed", None, None, repr(error)
    fault = question.fault_in(result)
    if "certificate" in settings and result.status == "robust" and result.proof != "certificate":
        fault = fault or f"the proof is {result.proof}, though a certificate was asked for"
    return result.status.value, result.decided_by, result.reason, fault


def seeds_for(queries, first=0):
    return range(first, first + math.ceil(queries / QUERIES_PER_SEED))


def left_open(trials):
    """Those that are unknown or not optimal, outside the ill-conditioned families."""
    return [t for t in trials if t.reason and not FAMILIES[t.family].ill_conditioned]


def failures(trials):
    """Every way in which the trials fall short."""
    found = [str(trial) for trial in trials if trial.fault]
    counts = Counter(trial.status for trial in trials)
    for status in ("robust", "adversarial"):
        if 4 * counts[status] < len(trials):
            found.append(f"only {counts[status]} of {len(trials)} are {status}")
    sound = [t.status for t in trials if not FAMILIES[t.family].ill_conditioned]
    if sound.count("unknown") > _MOST_UNKNOWN * len(sound):
        found.append(f"{sound.count('unknown')} of {len(sound)} well-conditioned are unknown")
    return found


def table(trials):
    columns = "queries", "robust", "adversarial", "unknown", "not optimal", "wrong", "CPU s"
    rows = [("family", *columns)]
    for name in [*FAMILIES, "all"]:
        own = [trial for trial in trials if name in (trial.family, "all")]
        counts = [sum(trial.status == status for trial in own) for status in columns[1:4]]
        counts.append(sum(t.status == "adversarial" and bool(t.reason) for t in own))
        counts.append(sum(bool(trial.fault) for trial in own))
        star = " *" if name != "all" and FAMILIES[name].ill_conditioned else ""
        rows.append((name + star, len(own), *counts, f"{sum(t.seconds for t in own):.1f}"))
    lines = [f"{name:<14}" + "".join(f"{cell:>13}" for cell in cells) for name, *cells in rows]
    stages = Counter(trial.decided_by for trial in trials if trial.status == "robust")
    proofs = ", ".join(f"{stage} {count}" for stage, count in stages.most_common())
    return "\n".join([*lines, "* ill-conditioned: unknown is tolerated", f"robust by: {proofs}"])
