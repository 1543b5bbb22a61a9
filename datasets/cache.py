"""Downloaded tables, kept as Parquet beside a record of their checksum. The folder can be copied to another machine."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

import pandas as pd

FORMAT = 1


def folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tabpfn-mt"
    return Path(os.environ.get("TABPFN_MT_CACHE") or default).expanduser() / "datasets"


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def store(key: str, frame: pd.DataFrame, details: dict[str, Any]) -> None:
    """The record goes last, so an interrupted write never counts as a table."""
    content = frame.to_parquet(compression="zstd", index=False)
    record = {"format": FORMAT, "sha256": hashlib.sha256(content).hexdigest(), "details": details}
    folder().mkdir(parents=True, exist_ok=True)
    _replace(folder() / f"{key}.parquet", content)
    _replace(folder() / f"{key}.json", json.dumps(record, indent=1).encode())


def _record(key: str) -> dict[str, Any]:
    return json.loads((folder() / f"{key}.json").read_bytes())


def fault(key: str) -> str | None:
    """Why `load` must not be called, if there is a reason."""
    try:
        record = _record(key)
        if record["format"] != FORMAT:
            return "cached by another version"
        with (folder() / f"{key}.parquet").open("rb") as file:
            intact = hashlib.file_digest(file, "sha256").hexdigest() == record["sha256"]
    except FileNotFoundError:
        return "not downloaded"
    except (ValueError, KeyError, TypeError):
        intact = False
    return None if intact else "the cached copy is damaged"


def load(key: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    return pd.read_parquet(folder() / f"{key}.parquet"), _record(key)["details"]
