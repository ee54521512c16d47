"""The question about one input: can a small change move it into a target class?"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from reluproof.arguments import as_options, deadline_after, writable_path
from reluproof.backends.contract import Backend
from reluproof.classifiers import class_name
from reluproof.cores import one_core
from reluproof.ir.network import Network
from reluproof.logs import NOTICE, logger
from reluproof.perturbations import Perturbation, Unrestricted
from reluproof.question import Posed, Question
from reluproof.results import Result
from reluproof.samples import Sample
from reluproof.search.answer import Answer, Status
from reluproof.search.options import Options
from reluproof.search.verifier import Verifier
from reluproof.verify.witness import Witness

if TYPE_CHECKING:
    from reluproof.passes.analysis import Pass


def find_adversarial_example(
    net: Network,
    x: ArrayLike,
    target_selection: int | Sequence[int] | None = None,
    *,
    label: Any = None,
    invert_target_selection: bool = False,
    perturbation: Perturbation = Unrestricted(),  # noqa: B008 (immutable)
    norm_order: float = 1,
    scale: ArrayLike | None = None,
    objective: str = "closest",
    margin: float = 0.0,
    solve_if_predicted_in_targeted: bool = True,
    domain: tuple[ArrayLike, ArrayLike] | None = (0, 1),
    strategy: str = "auto",
    attack: bool = True,
    tightening_algorithm: str = "auto",
    tightening_options: Mapping[str, Any] | None = None,
    backend: str | Backend = "highs",
    solver_options: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    collect_stats: bool = False,
    certificate: str | Path | None = None,
    arithmetic: str = "real",
    passes: Sequence[Pass] = (),
    jobs: int = 1,
) -> Result:
    """Find a perturbation of `x` on which a target class leads, or prove that there is none.

    Args:
        target_selection: Output indexes. None means any class but `label`.
        label: A class label, matched through `net.classes`. None means the prediction.
        invert_target_selection: Target the other classes instead.
        perturbation: The allowed changes, such as `LInfBall(0.1)`.
        norm_order: 1, 2 or math.inf; distance is that norm of `(x' - x) / scale`.
        scale: The unit of each input, for distances and the radius of a ball.
        objective: "closest", "worst" (the largest margin) or "feasibility" (any example).
        margin: Logits by which some target must lead every other class. A tie counts.
        solve_if_predicted_in_targeted: If False, return `x` itself when it is an example.
        domain: The lower and upper end of valid inputs, or None.
        strategy: "auto" for the whole cascade; "mip" only tightens, encodes and solves.
        attack: Whether "auto" tries gradient attacks.
        tightening_algorithm: "auto", "interval_arithmetic", "linear", "slopes", "quadratic",
            "lp" or "mip".
        tightening_options: Solver options for each tightening solve (`time_limit`: 20 s).
        backend: "highs", "cbc", a registered name or a backend object.
        solver_options: Solver options for the main solve.
        time_limit: Seconds for the whole call.
        collect_stats: Keep counts and times in `result.stats`.
        certificate: A file to save the proof in, which is then re-checked.
        arithmetic: A float type, such as "float32", whose rounding `robust` must also cover.
        passes: Tightening passes of your own.
        jobs: Cores to use.
    """
    question = Question(perturbation, norm_order, scale, objective, margin, domain)
    options = as_options(
        strategy=strategy,
        attack=attack,
        tightening_algorithm=tightening_algorithm,
        tightening_options=tightening_options,
        backend=backend,
        solver_options=solver_options,
        arithmetic=arithmetic,
        passes=passes,
        jobs=jobs,
    )
    sample = Sample.match(net, question, x)
    return answer_sample(
        sample,
        sample.targets(target_selection, label, invert_target_selection),
        options,
        time_limit,
        certificate,
        collect_stats=collect_stats,
        shortcut=not solve_if_predicted_in_targeted,
    )


def answer_sample(
    sample: Sample,
    targets: tuple[int, ...],
    options: Options,
    time_limit: float | None,
    certificate: str | Path | None,
    *,
    collect_stats: bool,
    shortcut: bool = False,
) -> Result:
    started, deadline = time.perf_counter(), deadline_after(time_limit)
    path = None if certificate is None else writable_path(certificate)
    network, question, predicted = sample.network, sample.question, sample.predicted_index
    logger.log(NOTICE, "predicted index %d; target indexes %s", predicted, list(targets))
    posed = question.pose(network, sample.x, targets)
    description = sample.describe(targets) | {"arithmetic": options.arithmetic}

    with one_core():
        answer = _unperturbed(sample, posed) if shortcut and predicted in targets else None
        searched = answer is None
        if answer is None:
            logger.log(NOTICE, "searching, with %s tightening", options.tightening_algorithm)
            verifier = Verifier(network, replace(options, certify=path is not None))
            answer = verifier.solve(*posed, deadline)
        if path and answer.certificate:
            from reluproof.certificates import certified

            answer = certified(answer, network, path, description)
    _log_work(answer)

    stats, strict = answer.stats, answer.strict_witness
    return Result(
        status=answer.status,
        optimal=answer.optimal,
        proof=answer.proof,
        reason=answer.reason,
        decided_by=answer.decided_by,
        objective=question.objective,
        objective_value=answer.objective_value,
        objective_bound=answer.objective_bound,
        predicted_index=predicted,
        predicted_label=class_name(network, predicted),
        target_indexes=list(targets),
        already_in_target=predicted in targets,
        witness=_restored(answer.witness, sample, strict),
        witness_label=answer.witness and _leading_label(network, answer.witness, targets),
        candidate=_restored(answer.candidate, sample),
        question=description,
        certificate=path if answer.certificate else None,
        total_time=time.perf_counter() - started,
        tightening_approach=_tightening_approach(options) if searched else None,
        solve_status=stats.solve_status,
        primal_status=stats.primal_status,
        solve_time=stats.main_solve_wall_time if stats.solve_status else None,
        stats=stats if collect_stats and searched else None,
        input=sample.restore(sample.x),
        perturbation_family=question.perturbation,
        model=answer.program,
    )


def _unperturbed(sample: Sample, posed: Posed) -> Answer | None:
    """The input as its own witness, if it passes every check."""
    parameters = sample.question.unperturbed_parameters(sample.network, sample.x)
    if parameters is None or not (witness := posed.judge(sample.x, parameters)).holds:
        return None
    answer = Answer(Status.ADVERSARIAL, "the unperturbed input", witness=witness)
    if sample.question.objective == "closest":
        return replace(answer, optimal=True, objective_value=0.0, objective_bound=0.0)
    if sample.question.objective == "worst":
        reason = "the search was skipped; pass solve_if_predicted_in_targeted=True for the worst"
        return replace(answer, objective_value=witness.margin, reason=reason)
    return answer


def _log_work(answer: Answer) -> None:
    stats = answer.stats
    for layer in stats.relu_layers:
        zero, linear = layer.zero_output_count, layer.linear_in_input_count
        phases = f"{zero} zero, {linear + layer.constant_output_count} linear"
        logger.info("%s (%s): %s, %d split", layer.name, layer.algorithm, phases, layer.split_count)
    for stage, seconds in stats.stage_seconds.items():
        logger.info("%s took %.3f s", stage, seconds)
    if count := stats.bound_time_limit_count:
        logger.debug("%d tightening solves ran out of time and left a looser bound", count)
    if answer.candidate and not answer.witness:
        logger.warning("a point was found, but failed the witness check; see result.candidate")


def _restored(
    witness: Witness | None, sample: Sample, strict: Witness | None = None
) -> Witness | None:
    return witness and replace(
        witness,
        perturbed_input=sample.restore(witness.perturbed_input),
        strict_input=sample.restore(strict.perturbed_input) if strict else None,
    )


def _leading_label(network: Network, witness: Witness, targets: tuple[int, ...]) -> Any:
    scores = witness.output.ravel()
    leader = targets[0] if len(scores) == 1 else max(targets, key=scores.__getitem__)
    return class_name(network, leader)


def _tightening_approach(options: Options) -> str:
    reference_default = (options.strategy, options.tightening_algorithm) == ("mip", "auto")
    return "mip" if reference_default else options.tightening_algorithm
