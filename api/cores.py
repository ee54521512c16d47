"""How many cores there are, and setting a process up to solve on one."""

import os
import sys
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController

from reluproof.ir.errors import InputError

# For the environment: BLAS reads these once, when numpy is first imported.
ONE_BLAS_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_LARGEST_REUSED_BLOCK = 31 << 20  # just under the ceiling of glibc's mmap threshold


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def job_count(jobs: int | None) -> int:
    """`jobs`, checked, or else one for each core that this process may use."""
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs is {jobs!r}; give a whole number of at least 1")
    return available_cores() if jobs is None else int(jobs)


@cache
def reuse_freed_memory() -> None:
    """Once glibc has freed a large block, it reuses smaller ones instead of mapping each anew."""
    bytes(_LARGEST_REUSED_BLOCK)


def one_core() -> AbstractContextManager[Any]:
    """The block that a solve runs in. BLAS has one thread inside it."""
    reuse_freed_memory()
    return _controller(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _controller(module_count: int) -> ThreadpoolController:
    # Finding the BLAS libraries takes milliseconds, and only an import can add one.
    return ThreadpoolController()
