"""The SQLite database of a run: the one record that every other file is made from."""

import io
import json
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError
from reluproof.runs.rows import Example, Finding, Row

VERSION = 1
STORE_NAME = "run.sqlite"
_BUSY_SECONDS = 60

_FLAGS = ("optimal", "witness_verified", "witness_replayed", "pending")
_COLUMNS = """
    a.sample AS "index", label.name AS label, predicted.name AS predicted, a.status, a.optimal,
    a.distance, a.distance_lower, a.proof, a.reason, a.seconds, radii.epsilon,
    targets.name AS target, a.decided_by, source.epsilon AS implied_by, sessions.objective,
    a.objective_value, a.objective_bound, a.witness_margin,
    a.witness_target_verified AND a.witness_perturbation_verified AS witness_verified,
    a.witness_replayed,
    CASE WHEN a.has_witness THEN 'witnesses/' || {name} || '.npy' END AS witness,
    CASE WHEN a.certified THEN 'certificates/' || {name} || '.cert' END AS certificate,
    sessions.backend, sessions.strategy, sessions.tightening, sessions.time_limit, samples.name
""".format(name="a.sample || targets.suffix || radii.suffix")
_JOINS = """
    JOIN samples ON samples.id = a.sample
    JOIN sessions ON sessions.id = a.session
    JOIN radii ON radii.id = a.radius
    JOIN classes AS targets ON targets.id = a.target
    JOIN classes AS label ON label.id = samples.label
    JOIN classes AS predicted ON predicted.id = samples.predicted
    LEFT JOIN radii AS source ON source.id = a.implied_by
"""
LATEST = "latest CROSS JOIN attempts AS a ON a.id = latest.attempt"
_SCHEMA = f"""
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE classes (id INTEGER PRIMARY KEY, name, suffix TEXT);
CREATE TABLE radii (id INTEGER PRIMARY KEY, epsilon REAL, suffix TEXT);
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, seconds REAL, objective, backend, strategy, tightening, time_limit,
    settings TEXT
);
CREATE TABLE samples (id INTEGER PRIMARY KEY, label, predicted, name, session);
CREATE TABLE attempts (id INTEGER PRIMARY KEY, session, {", ".join(Row._fields)});
CREATE TABLE examples (attempt INTEGER PRIMARY KEY, {", ".join(Example._fields)});
CREATE TABLE latest (
    sample, target, radius, attempt, pending, decided, PRIMARY KEY (sample, target, radius)
) WITHOUT ROWID;

-- The last attempt counts, except that `unknown` never displaces a verdict.
CREATE TRIGGER keep_latest AFTER INSERT ON attempts BEGIN
    INSERT INTO latest
    VALUES (new.sample, new.target, new.radius, new.id, new.pending, new.status != 'unknown')
    ON CONFLICT (sample, target, radius) DO UPDATE SET
        attempt = CASE WHEN decided > excluded.decided THEN attempt ELSE new.id END,
        decided = max(decided, excluded.decided),
        pending = new.pending;
END;

CREATE VIEW results AS SELECT {_COLUMNS}, latest.pending, a.stats FROM {LATEST} {_JOINS}
    ORDER BY latest.sample, latest.target, latest.radius;
CREATE VIEW history AS SELECT {_COLUMNS}, a.pending, a.stats FROM attempts AS a {_JOINS}
    ORDER BY a.id;
PRAGMA user_version = {VERSION};
"""
_ADD_ATTEMPT = f"INSERT INTO attempts VALUES (?, ?{', ?' * len(Row._fields)})"
_ADD_EXAMPLE = f"INSERT INTO examples VALUES (?{', ?' * len(Example._fields)})"


def to_npy(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


class Store:
    """Every method that writes is one transaction, so a kill loses whole batches or nothing."""

    def __init__(self, path: Path | None = None) -> None:
        """Without a path the database is private, and spills to a temporary file as it grows."""
        self.sql = sqlite3.connect(path or "", timeout=_BUSY_SECONDS, check_same_thread=False)
        weakref.finalize(self, self.sql.close)
        self.session = 0
        try:
            version = self.sql.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: cannot be read as a run ({error})") from None
        if version not in (0, VERSION):
            raise InputError(
                f"{path}: has format {version}, and this release reads format {VERSION}; "
                "upgrade reluproof, or choose another folder"
            )
        # A rollback journal, unlike a write-ahead log, is also safe on a network file system.
        self.sql.execute("PRAGMA journal_mode = TRUNCATE")
        self.sql.execute("PRAGMA synchronous = NORMAL")
        self.is_new = not version

    @classmethod
    def read(cls, path: Path) -> "Store | None":
        """A snapshot of the file, or None if no session has begun in it."""
        try:
            store = cls(path)
            begun = not store.is_new and store.fact("description") is not None
            return store.snapshot() if begun else None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: cannot be read as a run ({error})") from None

    def create(self, identity: Any, classes: Sequence[tuple], radii: Sequence[tuple]) -> None:
        with self.sql:
            self.sql.executescript(f"BEGIN; {_SCHEMA}")
            self._set_fact("identity", identity)
            self.sql.executemany("INSERT INTO classes VALUES (?, ?, ?)", classes)
            self.sql.executemany("INSERT INTO radii VALUES (?, ?, ?)", radii)
        self.is_new = False

    def begin_session(
        self, description: Any, settings: dict[str, Any], samples: Iterable[Sequence[Any]]
    ) -> None:
        """`samples` holds the index, label, prediction and name of each one asked about."""
        columns = "objective", "backend", "strategy", "tightening_algorithm", "time_limit"
        with self.sql:
            cursor = self.sql.execute(
                "INSERT INTO sessions VALUES (NULL, 0, ?, ?, ?, ?, ?, ?)",
                [*(settings[name] for name in columns), json.dumps(settings)],
            )
            self.session = cursor.lastrowid or 0
            self._set_fact("description", description)
            self.sql.executemany(
                f"INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?, {self.session})", samples
            )

    def add(self, findings: Sequence[Finding], seconds: float) -> None:
        """`seconds` is how long this session has lasted."""
        with self.sql:
            first = self.value("SELECT coalesce(max(id), 0) + 1 FROM attempts")
            numbered = list(enumerate(findings, first))
            self.sql.executemany(
                _ADD_ATTEMPT, [(id, self.session, *finding.row) for id, finding in numbered]
            )
            for id, (_, example, _) in numbered:
                if example is not None:
                    blobs = (None if array is None else to_npy(array) for array in example)
                    self.sql.execute(_ADD_EXAMPLE, (id, *blobs))
            update = "UPDATE sessions SET seconds = ? WHERE id = ?"
            self.sql.execute(update, (seconds, self.session))

    def snapshot(self) -> "Store":
        """A private copy, which later changes to this one do not reach."""
        copy = Store()
        self.sql.backup(copy.sql)
        return copy

    def forget_other_samples(self, session: int) -> None:
        with self.sql:
            self.sql.execute("DELETE FROM samples WHERE session != ?", (session,))
            self.sql.execute("DELETE FROM latest WHERE sample NOT IN (SELECT id FROM samples)")

    def value(self, query: str, *parameters: Any) -> Any:
        """The first cell of the query's result, if there is one."""
        with closing(self.sql.execute(query, parameters)) as cursor:
            row = cursor.fetchone()
        return row and row[0]

    def fact(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM facts WHERE name = ?", name) or "null")

    def _set_fact(self, name: str, value: Any) -> None:
        self.sql.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def example(self, attempt: int | None) -> Example | None:
        row = self.sql.execute("SELECT * FROM examples WHERE attempt = ?", (attempt,)).fetchone()
        return row and Example(
            *(blob and np.load(io.BytesIO(blob), allow_pickle=False) for blob in row[1:])
        )

    def table(self, view: str) -> tuple[list[str], Iterator[list[Any]]]:
        """The columns and rows of `results` or `history`, with a column for each statistic."""
        statistics: dict[str, None] = {}
        for (stats,) in self.sql.execute("SELECT stats FROM attempts WHERE stats IS NOT NULL"):
            statistics.update(dict.fromkeys(json.loads(stats)))
        cursor = self.sql.execute(f"SELECT * FROM {view}")
        columns = [column[0] for column in cursor.description[:-1]]
        flags = [columns.index(name) for name in _FLAGS]

        def rows() -> Iterator[list[Any]]:
            for *cells, stats in cursor:
                for position in flags:
                    if cells[position] is not None:
                        cells[position] = bool(cells[position])
                if statistics:
                    cells.extend(map(json.loads(stats or "{}").get, statistics))
                yield cells

        return [*columns, *statistics], rows()
