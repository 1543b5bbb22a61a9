"""AliExpress and ACS Income. The cache keeps a uniform sample of each, from which the suite's samples are drawn."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import cast

import numpy as np
import pandas as pd

from tabpfn_mt.datasets import cache, openml_client
from tabpfn_mt.datasets.builders import SAMPLE_SIZES
from tabpfn_mt.datasets.columns import require_columns, split_targets, typed
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.manifest import manifest
from tabpfn_mt.datasets.readers import Binary, errors_name, open_bytes, read_arff
from tabpfn_mt.datasets.source import Source

POOL_ROWS = 100_000
BLOCK_BYTES = 8_000_000
INCOME_THRESHOLD = 50_000
TABLES = manifest("paper")["large"]
ALIEXPRESS_FEATURES = [f"categorical_{n}" for n in range(2, 17)] + [
    f"numerical_{n}" for n in range(1, 64) if n not in (58, 59, 60)
]
ACS_NUMERIC = ["AGEP", "WKHP"]
ACS_CATEGORICAL = ["COW", "SCHL", "OCCP", "POBP", "RELP", "SEX", "RAC1P"]


def sample_lines(file: Binary, size: int) -> tuple[list[bytes], int]:
    """A uniform sample of the lines left in `file`, in one pass, and their number.

    Each line draws a random key and the lowest keys stay, so only the lines that are kept are ever parsed.
    """
    random, total = np.random.RandomState(0), 0
    keys, kept = np.empty(0), np.empty(0, dtype=object)
    while block := file.readlines(BLOCK_BYTES):
        lines = np.array([line for line in block if not line.isspace() and not line.startswith(b"%")], dtype=object)
        total += len(lines)
        keys, kept = np.append(keys, random.random_sample(len(lines))), np.append(kept, lines)
        if len(keys) > 2 * size:
            lowest = np.argpartition(keys, size)[:size]
            keys, kept = keys[lowest], kept[lowest]
    return [line.rstrip() + b"\n" for line in kept[np.argsort(keys)[:size]]], total


def _sample_csv(file: Binary, required: list[str]) -> tuple[pd.DataFrame, int]:
    header = file.readline()
    require_columns(pd.read_csv(io.BytesIO(header)), required)
    lines, total = sample_lines(file, POOL_ROWS)
    return pd.read_csv(io.BytesIO(b"".join([header, *lines]))), total


@contextmanager
def _training_file(path: Path) -> Iterator[Binary]:
    if path.suffix.lower() != ".zip":
        with open_bytes(path) as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if PurePosixPath(name).name == "train.csv"]
        if len(members) != 1:
            raise UserError(f"holds {len(members)} files called train.csv, where AliExpress_NL.zip has one")
        with archive.open(members[0]) as member:
            yield io.BufferedReader(cast(zipfile.ZipExtFile, member), BLOCK_BYTES)


def _store(name: str, frame: pd.DataFrame, origin: str, total: int) -> None:
    if len(frame) < min(SAMPLE_SIZES):
        raise UserError(f"{origin} has {len(frame)} usable rows, and the smallest sample takes {min(SAMPLE_SIZES)}")
    note = f"Sampled from the {total:,} rows of {origin}."
    if total != TABLES[name]["rows"]:
        note += f" This is not the paper's table, which has {TABLES[name]['rows']:,}."
    cache.store(name, frame, {"note": note})


def import_aliexpress(path: Path) -> None:
    """From the zip as it is downloaded, or from its train.csv."""
    columns = ALIEXPRESS_FEATURES + TABLES["aliexpress"]["targets"]
    with errors_name(path):
        with _training_file(path) as file:
            frame, total = _sample_csv(file, columns)
        categorical = [name for name in columns if not name.startswith("numerical")]
        frame = typed(frame[columns].astype("float64"), categorical)
    _store("aliexpress", frame, path.name, total)


def _acs_income(frame: pd.DataFrame) -> pd.DataFrame:
    """From the ACSIncome table, with income in dollars or as 0/1, or from raw census person records."""
    categorical = ACS_CATEGORICAL + (["ST"] if "ST" in frame else [])
    columns = [*ACS_NUMERIC, *categorical, "PINCP", "MAR"]
    require_columns(frame, columns)
    if "PWGTP" in frame:
        # The row filter of Ding et al. 2021.
        frame = frame.query("AGEP > 16 and PINCP > 100 and WKHP > 0 and PWGTP >= 1")
    frame = frame[columns].astype("float64").dropna(subset="PINCP")
    if not frame["PINCP"].isin([0, 1]).all():
        frame = frame.assign(PINCP=(frame["PINCP"] > INCOME_THRESHOLD).astype(int))
    return typed(frame, [*categorical, "PINCP", "MAR"])


def import_acs(path: Path) -> None:
    with errors_name(path):
        with open_bytes(path) as file:
            frame, total = _sample_csv(file, ["PINCP", "MAR"])
        frame = _acs_income(frame)
    _store("acs-income", frame, path.name, total)


def download_acs() -> None:
    openml_id = TABLES["acs-income"]["id"]
    origin = f"OpenML {openml_id}"
    with openml_client.downloaded(openml_id) as (path, _), errors_name(Path(origin)), path.open("rb") as file:
        header = []
        for line in file:
            header.append(line)
            if line.lower().startswith(b"@data"):
                break
        lines, total = sample_lines(file, POOL_ROWS)
        frame = _acs_income(read_arff(b"".join(header + lines).decode()))
    _store("acs-income", frame, origin, total)


def _read(name: str) -> Dataset:
    frame, details = cache.load(name)
    entry = TABLES[name]
    X, Y = split_targets(frame, entry["targets"])
    return Dataset(name, "subsampled", X, Y, name, entry["credit"], entry["licence"], details["note"])


def _missing(name: str) -> str | None:
    cause = cache.fault(name)
    return cause and f"{cause}; {TABLES[name]['fix']}"


def sources() -> list[Source]:
    ways = {"aliexpress": (None, import_aliexpress), "acs-income": (download_acs, import_acs)}
    return [
        Source(name, "paper", ("subsampled",), partial(_read, name), partial(_missing, name), download, import_file)
        for name, (download, import_file) in ways.items()
    ]
