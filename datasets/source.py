"""A table that suites are built from, wherever it is kept."""

from collections.abc import Callable
from dataclasses import dataclass

from tabpfn_mt.datasets.dataset import Dataset


@dataclass(frozen=True)
class Source:
    """`missing` gives the cause and the fix while `read` cannot work; `download` fills the cache where a server can."""

    name: str
    collection: str
    suites: tuple[str, ...]
    read: Callable[[], Dataset]
    missing: Callable[[], str | None] = lambda: None
    download: Callable[[], None] | None = None
