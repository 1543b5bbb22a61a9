"""The OpenML tables pinned in the manifests, as sources."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from tabpfn_mt.datasets import cache, openml_client
from tabpfn_mt.datasets.columns import split_targets, typed
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.datasets.manifest import manifest
from tabpfn_mt.datasets.readers import errors_name, read_arff, read_cells, stem_of
from tabpfn_mt.datasets.source import Source

# (manifest, its list): the suites built from each table, and the prefix of its name.
LISTS = {
    ("paper", "single_task"): (("single-task", "derived"), ""),
    ("paper", "native"): (("native",), "native-"),
    ("mulan", "tables"): (("regression",), ""),
    ("lecture", "classification"): (("lecture-classification",), "lecture-"),
    ("lecture", "regression"): (("lecture-regression",), "lecture-"),
}


@dataclass(frozen=True)
class Pin:
    """A manifest entry. `targets` names them, or says how many OpenML must name; `presence` makes them "above zero"."""

    id: int
    name: str
    rows: int
    suites: tuple[str, ...]
    prefix: str
    targets: int | list[str] = 1
    drop: list[str] = field(default_factory=list)
    presence: bool = False
    source: str = ""
    credit: str = ""
    note: str = ""

    @property
    def table_name(self) -> str:
        return f"{self.prefix}{self.name}-{self.id}"

    @property
    def key(self) -> str:
        return f"openml-{self.id}"

    def dataset(self, frame: pd.DataFrame, details: dict[str, Any]) -> Dataset:
        """Also checks that the table is the pinned one."""
        if len(frame) != self.rows:
            raise UserError(f"the table has {len(frame)} rows where the manifest pins {self.rows}")
        targets = details["targets"] if isinstance(self.targets, int) else self.targets
        if isinstance(self.targets, int) and len(targets) != self.targets:
            raise UserError(f"OpenML names {len(targets)} targets where the manifest pins {self.targets}")
        ignored = {*details["ignore"], *self.drop} - set(targets)
        X, Y = split_targets(frame.drop(columns=[name for name in frame if name in ignored]), targets)
        if self.suites[0].endswith("regression"):
            Y = Y.astype("float64")
        else:
            Y = typed(Y.astype("float64") > 0 if self.presence else Y, categorical=targets)
        credit = "; ".join(filter(None, [self.credit, details["credit"]]))
        source = self.source or self.name
        return Dataset(self.table_name, self.suites[0], X, Y, source, credit, details["licence"], self.note)

    def read(self) -> Dataset:
        return self.dataset(*cache.load(self.key))

    def store(self, frame: pd.DataFrame, details: dict[str, Any]) -> None:
        self.dataset(frame, details)
        cache.store(self.key, frame, details)

    def download(self) -> None:
        with openml_client.downloaded(self.id) as (path, details), errors_name(Path(self.key)):
            frame = typed(read_arff(path.read_text(encoding="utf-8")))
        self.store(frame, details)

    def read_mulan_file(self, path: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Mulan's regression files end with their targets."""
        assert isinstance(self.targets, int)
        frame = typed(read_cells(path, ()).frame.reset_index(drop=True))
        targets = list(frame)[-self.targets :]
        return frame, {"targets": targets, "ignore": [], "credit": f"file {path.name}", "licence": ""}

    def import_file(self, path: Path) -> None:
        with errors_name(path):
            frame, details = self.read_mulan_file(path)
        self.store(frame, details)


def pins(collection: str) -> Iterator[Pin]:
    for (file, group), (suites, prefix) in LISTS.items():
        if file == collection:
            yield from (Pin(**entry, suites=suites, prefix=prefix) for entry in manifest(file)[group])


def _missing(pin: Pin) -> str | None:
    cause = cache.fault(pin.key)
    return cause and f"{cause}; run `tabpfn-mt datasets fetch {pin.table_name}`"


def sources() -> list[Source]:
    return [
        Source(
            pin.table_name,
            collection,
            pin.suites,
            pin.read,
            partial(_missing, pin),
            pin.download,
            pin.import_file if collection == "mulan" else None,
        )
        for collection in ("paper", "mulan", "lecture")
        for pin in pins(collection)
    ]


def load_mulan(path: Path | str) -> Dataset:
    """One of Mulan's regression files, such as jura.arff, without the cache. The file's name says which."""
    path, known = Path(path), {pin.name: pin for pin in pins("mulan")}
    with errors_name(path):
        if stem_of(path) not in known:
            raise unknown("Mulan table", stem_of(path), known)
        pin = known[stem_of(path)]
        return replace(pin.dataset(*pin.read_mulan_file(path)), name=pin.name)
