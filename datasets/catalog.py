"""Finds datasets by collection, suite and name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import pandas as pd

from tabpfn_mt.datasets import builders, bundled, large_tables, openml_tables
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.datasets.fetching import download_missing
from tabpfn_mt.datasets.source import Source
from tabpfn_mt.datasets.user_files import UserFile

COLLECTIONS = ("bundled", "paper", "mulan", "lecture")
PAPER_COUNTS = {"single-task": 61, "native": 11, "derived": 232, "subsampled": 40}
Names = Sequence[str] | None


@dataclass(frozen=True)
class DatasetRef:
    """A dataset that is ready to load, or one that is expected, with `unavailable` giving the cause and the fix."""

    name: str
    suite: str
    source: str
    collection: str
    unavailable: str | None = None
    dataset: Dataset | None = field(default=None, repr=False, compare=False)
    # The entry it was built from, which `fetch` knows it by. Several entries may share a `source`.
    table: str = ""

    def load(self) -> Dataset:
        if self.dataset is None:
            raise UserError(f"dataset {self.name!r} is unavailable: {self.unavailable}")
        return self.dataset

    @property
    def bundled(self) -> bool:
        return self.collection == "bundled"

    @property
    def rows(self) -> int | None:
        return len(self.dataset.X) if self.dataset else None

    @property
    def features(self) -> int | None:
        return self.dataset.X.shape[1] if self.dataset else None

    @property
    def targets(self) -> int | None:
        return self.dataset.Y.shape[1] if self.dataset else None


def all_sources() -> list[Source]:
    sources = []
    for name, entry in bundled.TABLES.items():
        suites = ("single-task", "derived") if entry["suite"] == "single-task" else (entry["suite"],)
        sources.append(Source(name, "bundled", suites, partial(bundled.load_table, name)))
    return sources + openml_tables.sources() + large_tables.sources()


def expected_names(table: str, suite: str) -> list[str]:
    """What a table gives at most. Until it has been read, a native table stands for all of its groups."""
    if suite == "derived":
        return [builders.derived_name(table, count) for count in builders.TARGET_COUNTS]
    if suite == "subsampled":
        sizes, seeds = builders.SAMPLE_SIZES, builders.SAMPLE_SEEDS
        return [builders.subsample_name(table, size, seed) for size in sizes for seed in seeds]
    return [table]


def _refs(source: Source, suites: Names) -> Iterator[DatasetRef]:
    cause = source.missing()
    table = None if cause else source.read()
    for suite in (suite for suite in source.suites if not suites or suite in suites):
        if table is None:
            for name in expected_names(source.name, suite):
                yield DatasetRef(name, suite, source.name, source.collection, cause, table=source.name)
        else:
            for dataset in builders.BUILDERS[suite](table):
                dataset = replace(dataset, suite=suite)
                yield DatasetRef(dataset.name, suite, dataset.source, source.collection, None, dataset, source.name)


def _may_give(source: Source, pattern: str) -> bool:
    """Decided from the names alone, so that tables nobody asked for are not read."""
    start = re.split(r"[*?\[]", pattern)[0]
    return f"{start}-".startswith(f"{source.name}-") or (start != pattern and source.name.startswith(start))


def _matches(ref: DatasetRef, pattern: str) -> bool:
    stands_for_groups = ref.suite == "native" and ref.dataset is None and pattern.startswith(f"{ref.name}-g")
    return ref.name == pattern or fnmatchcase(ref.name, pattern) or stands_for_groups


def _check_choices(kind: str, chosen: Names, choices: Sequence[str]) -> None:
    for name in chosen or ():
        if name not in choices:
            raise unknown(kind, name, choices)


def _sources(collections: Names, suites: Names, names: Names) -> list[Source]:
    _check_choices("collection", collections, COLLECTIONS)
    return [
        source
        for source in all_sources()
        if source.collection in (collections or ())
        and (not suites or set(suites) & set(source.suites))
        and (not names or any(_may_give(source, pattern) for pattern in names))
    ]


def select(
    collections: Names = None, suites: Names = None, names: Names = None, files: Sequence[UserFile] = ()
) -> list[DatasetRef]:
    """The datasets that pass every filter given. Names may be globs.

    Without `collections`, names are looked up everywhere; with no names or files either, the bundled tables are used.
    """
    _check_choices("suite", suites, [*builders.BUILDERS, *(file.suite for file in files)])
    if collections is None:
        collections = COLLECTIONS if names else () if files else ("bundled",)
    refs = [ref for source in _sources(collections, suites, names) for ref in _refs(source, suites)]
    for dataset in (file.load() for file in files if not suites or file.suite in suites):
        refs.append(DatasetRef(dataset.name, dataset.suite, dataset.source, "files", dataset=dataset))
    for pattern in names or ():
        if not any(_matches(ref, pattern) for ref in refs):
            raise unknown("dataset", pattern, _valid_names(refs, collections, suites))
    chosen = [ref for ref in refs if not names or any(_matches(ref, pattern) for pattern in names)]
    for name, count in Counter(ref.name for ref in chosen).items():
        if count > 1:
            raise UserError(f"{count} datasets are called {name!r}; give each of your files a `name` of its own")
    return chosen


def _valid_names(found: Sequence[DatasetRef], collections: Names, suites: Names) -> list[str]:
    read = {ref.table for ref in found}
    unread = [source for source in _sources(collections, suites, None) if source.name not in read]
    return [ref.name for ref in found] + [
        name
        for source in unread
        for suite in source.suites
        if not suites or suite in suites
        for name in expected_names(source.name, suite)
    ]


def fetch(collections: Names = None, suites: Names = None, names: Names = None) -> dict[str, str]:
    """Downloads what the selection needs and the cache lacks. Returns the cause for each table still missing."""
    return download_missing(_sources(COLLECTIONS if collections is None and names else collections, suites, names))


def import_file(table: str, path: Path) -> None:
    """Puts a file that the user has downloaded into the cache, in place of a download."""
    importers = {source.name: source.import_file for source in all_sources() if source.import_file}
    if table not in importers:
        raise unknown("table to import", table, importers)
    importers[table](path)


def coverage(refs: Iterable[DatasetRef]) -> pd.DataFrame:
    """Available datasets per suite, beside the counts of the paper's Table 6."""
    counts = Counter(ref.suite for ref in refs if not ref.unavailable)
    rows = [(suite, counts[suite], PAPER_COUNTS.get(suite)) for suite in {**PAPER_COUNTS, **counts}]
    return pd.DataFrame(rows, columns=["suite", "datasets", "paper"]).astype({"paper": "Int64"})
