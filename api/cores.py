"""How many cores there are, and keeping a solve on one."""

import os
import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController

from reluproof.ir.errors import InputError


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def job_count(jobs: int | None) -> int:
    """`jobs`, checked, or else one for each core that this process may use."""
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs is {jobs!r}; give a whole number of at least 1")
    return available_cores() if jobs is None else int(jobs)


def one_core() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread inside the block."""
    return _controller(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _controller(module_count: int) -> ThreadpoolController:
    # Finding the BLAS libraries takes milliseconds, and only an import can add one.
    return ThreadpoolController()
