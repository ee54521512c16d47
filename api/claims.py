"""What a certificate claims, in words."""

import numpy as np

from reluproof.ir.certificate import Certificate
from reluproof.ir.query import Constraints, Region

_SHOWN = 6  # boxes, cases, rows or terms


def claim_in_words(certificate: Certificate) -> str:
    rounding = "" if certificate.arithmetic == "real" else f" or in {certificate.arithmetic}"
    lines = [f"claim: the network {certificate.network[:16]!r}, in real arithmetic{rounding}, has"]
    groups = list(certificate.query.by_region().items())
    for box, cases in groups[:_SHOWN]:
        lines.append(f"no input x with {_box(box)} whose output y has")
        lines += [
            f"  {'or ' if i else ''}{_case(rows)}" for i, rows in enumerate(cases[: 2 * _SHOWN])
        ]
        lines += [f"  or any of {len(cases) - 2 * _SHOWN} more cases"] * (len(cases) > 2 * _SHOWN)
    lines += [f"and likewise in {len(groups) - _SHOWN} more boxes"] * (len(groups) > _SHOWN)
    return "\n".join(lines if groups else [*lines, "no input in an empty region"])


@np.errstate(all="ignore")
def _box(box: Region) -> str:
    lower, upper = box.lower.ravel() * 1.0, box.upper.ravel() * 1.0
    if len(lower) <= _SHOWN or len(lower) != len(upper):
        ends = enumerate(zip(lower[:_SHOWN], upper, strict=False))
        return ", ".join(f"{low:.9g} <= x{i} <= {high:.9g}" for i, (low, high) in ends)
    radius = (upper - lower) / 2
    return (
        f"all {len(lower)} values in the stored box (in [{lower.min():.7g}, {upper.max():.7g}], "
        f"half-widths {radius.min():.7g} to {radius.max():.7g})"
    )


def _case(rows: Constraints) -> str:
    def row(index: int, limit: float) -> str:
        terms = [
            f"{'-' if weight < 0 else '+'} {f'{abs(weight):.9g} ' * (abs(weight) != 1)}{name}{at}"
            for name, matrix in (("y", rows.on_output), ("x", rows.on_input))
            if matrix is not None and matrix.ndim == 2 and index < len(matrix)
            for at in np.flatnonzero(matrix[index])[: _SHOWN + 1]
            for weight in [float(matrix[index, at])]
        ]
        left = " ".join(terms[:_SHOWN]).removeprefix("+ ") + " ..." * (len(terms) > _SHOWN)
        return f"{left or 0} <= {limit + 0.0:.9g}"

    shown = [row(index, limit) for index, limit in enumerate(rows.limit.ravel()[: 2 * _SHOWN])]
    return " and ".join(shown + ["..."] * (len(rows) > 2 * _SHOWN)) or "any value"
