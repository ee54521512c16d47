"""A run folder: the store, and the files that are made from it."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from reluproof.ir.errors import InputError
from reluproof.output import replacing, write_csv
from reluproof.runs.rows import Example, Finding
from reluproof.runs.store import LATEST, STORE_NAME, Store, to_npy

_RESULTS = "results.csv"
_LOCK = ".lock"
_TABLE_SHARE = 0.01  # of a run's time that may go to rewriting results.csv as it grows


@contextmanager
def claimed(path: Path) -> Iterator[Store]:
    """The folder's store, which no other process can claim until this one leaves or dies."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file; a run needs a folder")
    for name in (_RESULTS, "witnesses", "certificates"):
        if (path / name).exists() and not (path / STORE_NAME).exists():
            raise InputError(f"{path}: holds {name} but no {STORE_NAME}; choose another folder")
    with writing_to(path):
        path.mkdir(parents=True, exist_ok=True)
        # SQLite's file locks work on every system, and between threads too.
        with closing(sqlite3.connect(path / _LOCK, timeout=0.2)) as lock:
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise InputError(
                    f"{path}: is in use by another process; wait for it, or choose another folder"
                ) from None
            store = Store(path / STORE_NAME)
            with closing(store.sql):
                yield store


@contextmanager
def writing_to(path: object) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path}: cannot be written ({cause}); if the disk is full, free some space "
            "and run the same command again: what was finished is kept"
        ) from error


class Folder:
    """Each file is whole or absent, and is there before the row that names it is committed."""

    def __init__(self, path: Path, store: Store, describe: Callable[[int], dict[str, Any]]):
        """`describe` restates the question at a radius, for certificates."""
        self._path, self._store, self._describe = path, store, cache(describe)
        self._target_suffixes = dict(store.sql.execute("SELECT id, suffix FROM classes"))
        self._radius_suffixes = dict(store.sql.execute("SELECT id, suffix FROM radii"))
        self._table_due, self.table_seconds = -math.inf, 0.0

    def repair(self) -> None:
        """Make the witnesses match the store again, after a kill, a power cut or a deletion."""
        for partial in (*self._path.glob(".*.partial"), *self._path.glob("*/.*.partial")):
            partial.unlink()
        (self._path / "witnesses").mkdir(exist_ok=True)
        query = f"SELECT a.id, a.sample, a.target, a.radius FROM {LATEST} WHERE a.has_witness"
        for attempt, *key in self._store.sql.execute(query):
            example = self._store.example(attempt)
            assert example is not None
            path = self._path / "witnesses" / f"{self._name(*key)}.npy"
            if not path.exists() or path.read_bytes() != _witness_bytes(example):
                self._save_witness(self._name(*key), example)

    def save(self, findings: Sequence[Finding]) -> None:
        for row, example, certificate in findings:
            if example is not None and row.has_witness:
                self._save_witness(self._name(*row[:3]), example)
            if certificate is not None:
                from reluproof.certificates import save_certificate

                source = row.radius if row.implied_by is None else row.implied_by
                path = self._path / "certificates" / f"{self._name(*row[:3])}.cert"
                path.parent.mkdir(exist_ok=True)
                save_certificate(certificate, path, self._describe(source) | {"index": row.sample})

    def write_table(self, only_if_due: bool = False) -> None:
        started = time.monotonic()
        if only_if_due and started < self._table_due:
            return
        write_csv(self._path / _RESULTS, *self._store.table("results"))
        self.table_seconds = time.monotonic() - started
        self._table_due = started + max(self.table_seconds / _TABLE_SHARE, 1.0)

    def _name(self, sample: int, target: int, radius: int) -> str:
        return f"{sample}{self._target_suffixes[target]}{self._radius_suffixes[radius]}"

    def _save_witness(self, name: str, example: Example) -> None:
        with replacing(self._path / "witnesses" / f"{name}.npy") as file:
            file.write(_witness_bytes(example))


def _witness_bytes(example: Example) -> bytes:
    """Whoever feeds the file to their model must see the label change, so no mere tie."""
    strict = example.strict_input
    return to_npy(example.perturbed_input if strict is None else strict)
