"""Weights mu that make sum of mu x^2 - q (rows @ x)^2 convex: choosing them, and proving it."""

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.passes.rounding import allowance

_STRETCHES = 1 + np.geomspace(3e-4, 1, 16)


def convexified(rows: Array, q: Array, mu: Array, slopes: Array) -> tuple[Array, Array]:
    """Raise mu until it is enough; with the minimiser of that form plus `slopes @ x`.

    Directions that are too curved are often local, so each is paid for on its own inputs, by
    u u' <= diag(|u|) sum(|u|). What is left is covered by stretching all of mu.
    """
    scaled = np.sqrt(q[q > 0, None]) * rows[q > 0]
    mu = np.maximum(mu, np.einsum("jn,jn->n", scaled, scaled)) + 1e-4 * mu.mean() + 1e-20
    if len(scaled) > len(mu) and np.isfinite(scaled).all():
        scaled = np.asarray(np.linalg.qr(scaled, mode="r"))  # the same form, from fewer rows
    gram = (scaled / mu) @ scaled.T
    if not np.isfinite(gram).all():
        return mu, np.zeros_like(mu)
    eigenvalues, vectors = np.linalg.eigh(gram)
    steep = eigenvalues > 1
    directions = np.abs(vectors[:, steep].T @ scaled)
    lengths = directions.sum(1)
    shares = np.maximum(1 - _STRETCHES[:, None] / eigenvalues[steep], 0)
    best = np.argmin((_STRETCHES - 1) * mu.sum() + shares @ lengths**2)
    mu = (1.0003 * (_STRETCHES[best] * mu + (shares[best] * lengths) @ directions)).astype(mu.dtype)
    inverse = scaled / mu
    remainder = np.eye(len(gram), dtype=gram.dtype) - inverse @ scaled.T
    try:
        return mu, -(slopes / mu + np.linalg.solve(remainder, inverse @ slopes) @ inverse) / 2
    except np.linalg.LinAlgError:
        return mu, np.zeros_like(mu)


def dominates(mu: Array, q: Array, rows: Array) -> bool:
    """Whether diag(mu) - rows' diag(q) rows is positive semidefinite, rounding included."""
    if not ((mu > 0).all() and (q >= 0).all()):
        return False
    factor = np.sqrt(q[q > 0, None]) * rows[q > 0] / np.sqrt(mu)
    gram = factor @ factor.T if len(factor) < len(mu) else factor.T @ factor
    shift = allowance(sum(factor.shape)) * (gram.trace() + len(gram))
    try:
        return bool(np.isfinite(np.linalg.cholesky((1 - shift) * np.eye(len(gram)) - gram)).all())
    except np.linalg.LinAlgError:
        return False
