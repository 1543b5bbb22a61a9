"""A table that suites are built from, wherever it is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tabpfn_mt.datasets.dataset import Dataset


@dataclass(frozen=True)
class Source:
    """`missing` gives the cause and the fix while `read` cannot work. `download` and `import_file` fill the cache."""

    name: str
    collection: str
    suites: tuple[str, ...]
    read: Callable[[], Dataset]
    missing: Callable[[], str | None] = lambda: None
    download: Callable[[], None] | None = None
    import_file: Callable[[Path], None] | None = None
