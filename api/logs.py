"""The package's logger, with the level names of MIPVerify.jl."""

import logging
import sys

from reluproof.ir.errors import InputError

NOTICE = 25
LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "notice": NOTICE,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
}

logger = logging.getLogger("reluproof")


class _StandardError(logging.Handler):
    """Looks `sys.stderr` up for each record, since progress bars and notebooks replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        level = "notice" if record.levelno == NOTICE else record.levelname.lower()
        print(f"{level}: {self.format(record)}", file=sys.stderr)


def set_log_level(level: str | int) -> None:
    """Show messages from `level` up: "debug", "info", "notice", "warn" or "error".

    They go to standard error, unless the program has set up handlers of its own.
    """
    if isinstance(level, str) and level.lower() not in LEVELS:
        raise InputError(f"the log level is {level!r}; choose one of {', '.join(LEVELS)}")
    logger.setLevel(LEVELS[level.lower()] if isinstance(level, str) else level)
    if not logger.hasHandlers():
        logger.addHandler(_StandardError())
