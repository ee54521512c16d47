"""What certificates and float32 arithmetic cost, beside the plain run."""

import json
import shutil
import statistics
from collections import defaultdict
from pathlib import Path

from measure import Usage, reluproof

_PROVED = ("robust", "unsat")


def certificate_notes(plain, certified, setting):
    """Check every certificate; what is wrong is added to the faults of `certified`."""
    by_model = defaultdict(list)
    for before, answer in zip(plain.answers, certified.answers, strict=True):
        if answer.certificate:
            by_model[answer.model].append(answer)
        elif before.proof == "bounds" or answer.verdict in _PROVED:
            answer.faults.append(f"{answer.verdict} with no certificate; plainly {before.verdict}")
    if not by_model:
        return
    usage = sum((_check(*group, setting.new_folder()) for group in by_model.items()), Usage())
    sizes = [Path(a.certificate).stat().st_size / 1e3 for group in by_model.values() for a in group]
    yield (
        f"checking takes {usage.seconds:.2f} s and {usage.megabytes:.0f} MB, with one command for "
        f"each network: {usage.seconds / plain.usage.seconds:.2f}x the plain run; aim: 2x"
    )
    yield (
        f"{len(sizes)} certificates: median {statistics.median(sizes):.1f} kB, "
        f"largest {max(sizes):.0f} kB, {sum(sizes) / 1e3:.2f} MB in all"
    )


def _check(model, answers, folder):
    copies = {str(shutil.copy(answer.certificate, folder)): answer for answer in answers}
    output, usage = reluproof("check", folder, "--network", model, "--json", exit_codes=(0, 1))
    outcome = json.loads(output)
    assert outcome["valid"] + len(outcome["invalid"]) == len(answers)
    for path, reason in outcome["invalid"].items():
        copies[path].faults.append(f"its certificate is rejected: {reason}")
    return usage


def survival_note(plain, rounded):
    pairs = zip(plain.answers, rounded.answers, strict=True)
    survives = [after.verdict in _PROVED for before, after in pairs if before.verdict in _PROVED]
    return f"{sum(survives)} of {len(survives)} proofs survive float32 rounding"
