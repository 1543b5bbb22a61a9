"""The small UCI tables that ship with the package."""

from pathlib import Path

import pandas as pd

from tabpfn_mt.datasets.columns import split_targets
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import unknown
from tabpfn_mt.datasets.manifest import manifest

FOLDER = Path(__file__).parent / "tables"
LICENCE = "CC BY 4.0 (UCI Machine Learning Repository)"
TABLES = manifest("bundled")

# Scores on these are compared with published ones, so they must play no part in choosing weights.
V1_TEST_TABLES = frozenset(name for name, entry in TABLES.items() if entry.get("tabpfn_v1_test"))


def names(kind: str | None = None) -> list[str]:
    """All tables, or those of one suite: single-task, native or regression."""
    return [name for name, entry in TABLES.items() if kind in (None, entry["suite"])]


def load_table(name: str) -> Dataset:
    if name not in TABLES:
        raise unknown("bundled table", name, TABLES)
    entry = TABLES[name]
    X, Y = split_targets(pd.read_parquet(FOLDER / f"{name}.parquet"), entry["targets"])
    licence = entry.get("licence", LICENCE)
    return Dataset(name, entry["suite"], X, Y, name, entry["credit"], licence, entry.get("note", ""))
