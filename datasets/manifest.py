"""Reads the TOML files that pin which tables the benchmark uses."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def manifest(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "manifests" / f"{name}.toml").read_text(encoding="utf-8"))
