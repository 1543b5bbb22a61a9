"""Measurements keyed by everything that decides them, appended to a file as they end, so that a rerun resumes."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from tabpfn_mt.benchmark.store import hold

FORMAT = 1
LEDGER_FILE = "measurements.jsonl"


class Ledger:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._values: dict[str, Any] = {}
        file.seek(0)
        text = file.read()
        for line in text.splitlines():
            # A kill or a full disk can cut a line short; that measurement is made again.
            with suppress(ValueError):
                self._values.update(json.loads(line))
        if text and not text.endswith("\n"):
            file.write("\n")

    @staticmethod
    def _digest(key: object) -> str:
        return hashlib.sha256(json.dumps([FORMAT, key], sort_keys=True).encode()).hexdigest()[:24]

    def __contains__(self, key: object) -> bool:
        return self._digest(key) in self._values

    def __getitem__(self, key: object) -> Any:
        return self._values[self._digest(key)]

    def __setitem__(self, key: object, value: Any) -> None:
        entry = {self._digest(key): value}
        print(json.dumps(entry), file=self._file, flush=True)
        self._values.update(entry)


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    folder.mkdir(parents=True, exist_ok=True)
    with hold(folder, patience=0), (folder / LEDGER_FILE).open("a+", encoding="utf-8") as file:
        yield Ledger(file)
