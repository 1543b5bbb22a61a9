"""The files that `tabpfn-mt cost` writes, reduced to a value per model and number of targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tabpfn_mt.reports.run import SECONDS, read_json, read_table

STAND_IN = " (random weights)"


@dataclass(frozen=True, eq=False)
class Costs:
    """`flops` and `seconds` are indexed by (model, targets). `gains` has a row per synthetic table and model."""

    about: dict[str, dict[str, Any]]
    joint: dict[str, bool]
    flops: pd.DataFrame
    seconds: pd.DataFrame
    repeats: int
    gains: pd.DataFrame

    def outdated(self, fingerprints: Mapping[str, str]) -> list[str]:
        """The models that were profiled with other code, options or weights than those of a run."""
        profiled = (pair for about in self.about.values() for pair in about.get("models", {}).items())
        return sorted({name for name, fingerprint in profiled if fingerprints.get(name, fingerprint) != fingerprint})


def load_costs(folder: Path, models: Sequence[str] = ()) -> Costs:
    def read(name: str, text: list[str], numbers: list[str]) -> pd.DataFrame:
        table = read_table(folder / f"{name}.csv", ["model", *text], ["targets", *numbers]).astype({"targets": int})
        return table[table["model"].str.removesuffix(STAND_IN).isin(models)] if models else table

    flops = read("flops", ["joint"], ["flops"])
    times = read("times", ["joint"], ["repeat", *SECONDS])
    timed = times.assign(total=times[SECONDS].sum(axis=1)).groupby(["model", "targets"])[[*SECONDS, "total"]]
    kinds = pd.concat([flops, times])
    return Costs(
        about={name: read_json(folder / f"{name}.json") for name in ("flops", "times", "gains")},
        joint=dict(zip(kinds["model"], kinds["joint"] == "True", strict=True)),
        flops=flops.set_index(["model", "targets"])[["flops"]].sort_index(),
        seconds=timed.median(),
        repeats=int(timed.size().min()) if len(times) else 0,
        gains=read("gains", [], ["correlation", "seed", "gain"]),
    )


def growth(by_targets: pd.Series) -> pd.Series:
    """Each model's cost for five targets over its cost for one; NaN until both are measured."""
    wide = by_targets.unstack("targets").reindex(columns=[1, 5])
    return wide[5] / wide[1]
