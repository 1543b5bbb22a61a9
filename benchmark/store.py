"""The result store: one SQLite file per run folder, keyed by content, written one cell at a time."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout

from tabpfn_mt.benchmark.records import Failure, Record
from tabpfn_mt.datasets.errors import UserError

FORMAT = 1
STORE_FILE = "results.sqlite"
LOCK_FILE = ".lock"

SCHEMA = f"""
BEGIN;
CREATE TABLE planned (dataset TEXT, suite TEXT, model TEXT, seed INTEGER, key TEXT);
CREATE TABLE results (
    key TEXT, fold INTEGER, tune_seconds REAL, fit_seconds REAL, predict_seconds REAL, device TEXT,
    scores TEXT, calibration BLOB, PRIMARY KEY (key, fold)
);
CREATE TABLE details (
    key TEXT, fold INTEGER, predictions BLOB, configurations TEXT, searches TEXT, PRIMARY KEY (key, fold)
);
CREATE TABLE failures (key TEXT, fold INTEGER, cause TEXT, detail TEXT, PRIMARY KEY (key, fold));
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class FolderInUse(UserError):
    pass


@contextmanager
def hold(folder: Path, patience: float = 1) -> Iterator[None]:
    """Sole use of a run folder. The system releases it when the process ends, however it ends."""
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=patience)
    except Timeout:
        raise FolderInUse(f"another run is using {folder}; wait for it, or choose another folder with --out") from None
    with lock:
        yield


class Store:
    """Not thread-safe: callers take turns. `planned` lists the current configuration; other results lie dormant."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def plan(self, groups: Iterable[tuple[str, str, str, int, str]]) -> bool:
        """Replace the planned (dataset, suite, model, seed, key) rows, and say whether that changed earlier ones."""
        rows = list(groups)
        earlier = self._connection.execute("SELECT * FROM planned").fetchall()
        with self._connection as connection:
            connection.execute("DELETE FROM planned")
            connection.executemany("INSERT INTO planned VALUES (?, ?, ?, ?, ?)", rows)
        return bool(earlier) and earlier != rows

    def finished(self) -> dict[str, list[int]]:
        folds = defaultdict(list)
        for key, fold in self._connection.execute("SELECT key, fold FROM results"):
            folds[key].append(fold)
        return dict(folds)

    def save(self, key: str, record: Record) -> None:
        cell = (key, record.fold)
        with self._connection as connection:
            connection.execute("DELETE FROM failures WHERE key = ? AND fold = ?", cell)
            if isinstance(record, Failure):
                connection.execute("INSERT INTO failures VALUES (?, ?, ?, ?)", (*cell, record.cause, record.detail))
                return
            seconds = (record.tune_seconds, record.fit_seconds, record.predict_seconds)
            summary = (record.device, json.dumps(record.scores), record.calibration.astype("<f8").tobytes())
            connection.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*cell, *seconds, *summary))
            arrays = {"rows": record.test_rows} | {f"target:{name}": each for name, each in record.predictions.items()}
            details = (safetensors.numpy.save(arrays), json.dumps(record.configurations), json.dumps(record.searches))
            connection.execute("REPLACE INTO details VALUES (?, ?, ?, ?, ?)", (*cell, *details))

    def cells(self, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
        """Rows of `table` that belong to the current configuration, in its order, whatever order they came in."""
        return self._connection.execute(
            f"SELECT {columns} FROM planned CROSS JOIN {table} USING (key) ORDER BY planned.rowid, fold"
        )

    def count(self, table: str) -> int:
        return self._connection.execute(f"SELECT count(*) FROM planned JOIN {table} USING (key)").fetchone()[0]

    def predictions(self, dataset: str, model: str, seed: int, fold: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The positions of a cell's test rows in the dataset, and each target's predictions for them."""
        row = self._connection.execute(
            "SELECT predictions FROM planned JOIN details USING (key)"
            " WHERE dataset = ? AND model = ? AND seed = ? AND fold = ?",
            (dataset, model, seed, fold),
        ).fetchone()
        if row is None:
            raise UserError(f"no result for dataset {dataset!r}, model {model!r}, seed {seed}, fold {fold}")
        arrays = safetensors.numpy.load(row[0])
        rows = arrays.pop("rows")
        return rows, {name.removeprefix("target:"): array for name, array in arrays.items()}


@contextmanager
def open_store(folder: Path, create: bool = False) -> Iterator[Store]:
    path = folder / STORE_FILE
    if not path.exists():
        if not create:
            raise UserError(f"{folder} is not a run folder: it has no {STORE_FILE}")
        if foreign := [name for name in ("scores.csv", "config.json") if (folder / name).exists()]:
            raise UserError(f"{folder} has a {foreign[0]} but no {STORE_FILE}; choose another folder with --out")
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with hold(folder), closing(sqlite3.connect(path, check_same_thread=False)) as connection:
            # In exclusive mode the write-ahead log needs no shared memory, which network file systems lack.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version not in (0, FORMAT):
                raise UserError(f"{path} has format {version}, and this version reads format {FORMAT}")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            if version == 0:
                connection.executescript(SCHEMA)
            yield Store(connection)
    except sqlite3.OperationalError as error:
        advice = "what was stored is safe; check the disk's free space and run the same command again"
        raise UserError(f"cannot write {path} ({error}): {advice}") from error
    except sqlite3.DatabaseError as error:
        raise UserError(f"cannot read {path}: {error}") from error
