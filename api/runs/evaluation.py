"""The question about a whole dataset: on how many samples can a small change flip the label?"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from reluproof.arguments import as_options, as_seconds
from reluproof.backends.contract import Backend
from reluproof.backends.registry import get_backend
from reluproof.classifiers import require_classifier
from reluproof.cores import job_count
from reluproof.frontends.datasets import Dataset
from reluproof.ir.errors import InputError
from reluproof.ir.network import Network
from reluproof.perturbations import NormBall, Perturbation, Unrestricted
from reluproof.question import Question
from reluproof.runs.mipverify import folder_name
from reluproof.runs.plan import check_rule
from reluproof.runs.run import Run
from reluproof.runs.session import Settings, run_session
from reluproof.runs.workload import Workload

if TYPE_CHECKING:
    from reluproof.passes.analysis import Pass


def evaluate(
    net: Network,
    data: Dataset,
    samples: Iterable[int] | slice | None = None,
    *,
    perturbation: Perturbation | Sequence[Perturbation] = Unrestricted(),  # noqa: B008 (immutable)
    target_labels: Any = None,
    norm_order: float | None = None,
    scale: ArrayLike | None = None,
    objective: str = "feasibility",
    margin: float = 0.0,
    domain: tuple[ArrayLike, ArrayLike] | None = (0, 1),
    solve_if_predicted_in_targeted: bool = False,
    strategy: str = "auto",
    attack: bool = True,
    tightening_algorithm: str = "auto",
    tightening_options: Mapping[str, Any] | None = None,
    backend: str | Backend = "highs",
    solver_options: Mapping[str, Any] | None = None,
    passes: Sequence[Pass] = (),
    arithmetic: str = "real",
    certify: bool = False,
    collect_stats: bool = False,
    time_limit: float | None = 60.0,
    budget: float | None = None,
    jobs: int | None = None,
    client: Any = None,
    out: str | Path | None = None,
    save_path: str | Path | None = None,
    rerun: str = "never",
    progress: bool = True,
) -> Run:
    """Decide for each sample whether a perturbation can make it misclassified.

    Arguments that `find_adversarial_example` also takes mean the same here.

    Args:
        samples: Indexes into `data`; by default all.
        perturbation: A family, or a list of balls of one norm for several radii.
        target_labels: Ask about each of these classes on its own, not about any wrong class.
        norm_order: By default the ball's own norm, or else math.inf.
        solve_if_predicted_in_targeted: Also search from the samples that are misclassified.
        certify: Save a certificate for each proof in the run folder.
        collect_stats: Add counts and stage times to the rows.
        time_limit: Seconds for each row, after a first try of one second.
        budget: Seconds for the whole call. What it cuts short is `unknown` until resumed.
        jobs: Worker processes, each on one core; by default one for each core.
        client: A Dask client, or a scheduler's address, to do the work instead.
        out: The run folder. If it already holds this run, the run is resumed.
        save_path: Instead of `out`, the parent of a folder named and filled as by MIPVerify.jl.
        rerun: Which finished rows to do again: "never", "always", "resolve_ambiguous_cases",
            "refine_insecure_cases" or "retarget_infeasible_cases".
        progress: Show the question, the clean accuracy and live progress on standard error.
    """
    if not isinstance(net, Network) or not isinstance(data, Dataset):
        raise InputError("pass a network and a dataset, as from rp.load_network and rp.Dataset")
    if out is not None and save_path is not None:
        raise InputError("out and save_path both name the run's folder; pass one of them")
    if certify and out is None and save_path is None:
        raise InputError("certificates are saved in the run folder; name one with out (--out)")
    require_classifier(net)
    families = _families(perturbation)
    if norm_order is None:
        norm_order = families[0].order if isinstance(families[0], NormBall) else math.inf
    questions = [Question(each, norm_order, scale, objective, margin, domain) for each in families]
    check_rule(rerun, objective, targeted=target_labels is not None)
    options = as_options(
        strategy=strategy,
        attack=attack,
        tightening_algorithm=tightening_algorithm,
        tightening_options=tightening_options,
        backend=get_backend(backend),  # workers do not share this process's registry
        solver_options=solver_options,
        arithmetic=arithmetic,
        certify=certify,
        passes=passes,
    )
    settings = Settings(
        out=None if out is None else Path(out),
        summary=save_path is not None,
        rerun=rerun,
        time_limit=as_seconds(time_limit, "time_limit"),
        budget=as_seconds(budget, "budget"),
        jobs=job_count(jobs),
        client=client,
        collect_stats=collect_stats,
        solve_if_predicted_in_targeted=solve_if_predicted_in_targeted,
        progress=progress,
    )
    try:
        workload = Workload.match(net, questions, data, samples, target_labels, settings.jobs)
    except InputError as error:
        raise InputError(f"{data.source or 'the data'}: {error}") from None
    if save_path is not None:
        settings = replace(settings, out=Path(save_path, folder_name(workload)))
    return run_session(workload, options, settings)


def _families(perturbation: Any) -> list[Perturbation]:
    """One family, or balls that nest, smallest first."""
    if not isinstance(perturbation, list | tuple):
        return [perturbation]
    if len(perturbation) == 1:
        return list(perturbation)
    if {type(ball) for ball in perturbation} not in ({kind} for kind in NormBall.__subclasses__()):
        raise InputError("several perturbations must be balls of one norm, such as LInfBall")
    return sorted(set(perturbation), key=lambda ball: ball.radius)
