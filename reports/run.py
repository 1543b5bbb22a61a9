"""The files of a run folder, read into data frames. Only scores.csv is required."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from tabpfn_mt.reports.errors import ReportError

SUBJECTS = ("tabpfn-mt", "tabpfn-mt-paper")
CELL = ["dataset", "model", "seed", "fold"]
SECONDS = ["tune_seconds", "fit_seconds", "predict_seconds"]


def read_table(path: Path, text: Sequence[str], numbers: Sequence[str] = ()) -> pd.DataFrame:
    """A CSV file that has the named columns, or no rows if it is absent. Names such as "NA" or "007" stay text."""
    types = dict.fromkeys(text, "str") | dict.fromkeys(numbers, "float64")
    if not path.is_file():
        return pd.DataFrame(columns=list(types)).astype(types)
    try:
        undefined = dict.fromkeys(numbers, ("", "nan", "NaN"))
        table = pd.read_csv(path, dtype=defaultdict(lambda: "str", types), keep_default_na=False, na_values=undefined)
    except pd.errors.EmptyDataError:
        return pd.DataFrame(columns=list(types)).astype(types)
    except ValueError as error:
        raise ReportError(f"cannot read {path}: {str(error).strip()}") from error
    if missing := [name for name in types if name not in table]:
        raise ReportError(f"{path} has no column {missing[0]!r}")
    return table


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ReportError(f"cannot read {path}: {error}") from error


def require_known(kind: str, names: Iterable[str], choices: Iterable[str]) -> None:
    known = sorted(set(choices))
    for name in names:
        if name not in known:
            nearest = get_close_matches(name, known, n=1, cutoff=0)
            raise ReportError(
                f"no {kind} {name!r} in these scores" + "".join(f"; the nearest is {n!r}" for n in nearest)
            )


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    config: dict[str, Any]
    scores: pd.DataFrame
    datasets: pd.DataFrame
    models: pd.DataFrame
    timings: pd.DataFrame
    failures: pd.DataFrame
    unsupported: pd.DataFrame
    calibration: pd.DataFrame
    chosen_models: Sequence[str] = ()
    chosen_suites: Sequence[str] = ()

    @property
    def protocol(self) -> dict[str, Any]:
        """The protocol as configured, with `seeds` as a count."""
        protocol = dict(self.config.get("protocol", {}))
        if isinstance(protocol.get("seeds"), list):
            protocol["seeds"] = len(protocol["seeds"])
        return protocol

    @property
    def contenders(self) -> list[str]:
        """The models that are to be ranked."""
        names = self.models.index[self.models["ranked"] & (self.models["unavailable"] == "")]
        return [name for name in names if not self.chosen_models or name in self.chosen_models]

    @property
    def floor(self) -> str | None:
        return next(iter(self.models.index[~self.models["ranked"]]), None)

    def limited_to(self, models: Sequence[str] | None, suites: Sequence[str] | None) -> "Run":
        """Other models' scores are kept, because the floor and the gain's baseline are read from them."""
        require_known("model", models or (), self.models.index)
        require_known("suite", suites or (), self.datasets["suite"])
        run = replace(self, chosen_models=sorted(models or ()), chosen_suites=sorted(suites or ()))
        if not suites:
            return run
        datasets = self.datasets[self.datasets["suite"].isin(suites)]
        scores, failures = (rows[rows["dataset"].isin(datasets.index)] for rows in (self.scores, self.failures))
        return replace(run, datasets=datasets, scores=scores, failures=failures)


def load_run(folder: Path) -> Run:
    if not (folder / "scores.csv").is_file():
        raise ReportError(f"{folder} has no scores.csv, so it is not a run folder or its run has not started")
    scores = read_table(folder / "scores.csv", ["suite", *CELL, "target", "metric"], ["value"])
    scores = scores.astype(dict.fromkeys(scores.columns.drop("value"), "category"))
    repeated = scores[scores.duplicated([*CELL, "target", "metric"])]
    if len(repeated):
        raise ReportError(f"{folder / 'scores.csv'}, line {repeated.index[0] + 2}, repeats an earlier score")
    return Run(
        folder=folder,
        config=read_json(folder / "config.json"),
        scores=scores,
        datasets=_datasets(folder, scores),
        models=_models(folder, scores),
        timings=read_table(folder / "timings.csv", CELL, SECONDS),
        failures=read_table(folder / "failures.csv", [*CELL, "cause"]),
        unsupported=read_table(folder / "unsupported.csv", ["dataset", "model"]),
        calibration=read_table(
            folder / "calibration.csv", ["dataset", "model"], ["bin", "count", "confidence", "accuracy"]
        ),
    )


def _flag(table: pd.DataFrame, column: str, default: bool) -> pd.Series:
    stated = table.get(column, pd.Series(index=table.index, dtype=object))
    return stated.astype(str).str.lower().map({"true": 1, "false": 0}).fillna(int(default)).astype(bool)


def _datasets(folder: Path, scores: pd.DataFrame) -> pd.DataFrame:
    """Every planned or scored dataset. One that datasets.csv does not describe is its own source."""
    seen = scores.groupby("dataset", observed=True).agg(suite=("suite", "first"), targets=("target", "nunique"))
    seen = seen.set_axis(seen.index.astype(str)).astype({"suite": str})
    text = ["dataset", "suite", "source", "credit", "licence", "note"]
    described = read_table(folder / "datasets.csv", text, ["rows", "features", "targets"]).set_index("dataset")
    datasets = described.combine_first(seen).astype(dict.fromkeys(text[1:], object)).sort_index()
    own_name = datasets.index.to_series()
    return datasets.assign(
        source=datasets["source"].where(datasets["source"].fillna("") != "", own_name),
        bundled=_flag(datasets, "bundled", False),
    )


def _models(folder: Path, scores: pd.DataFrame) -> pd.DataFrame:
    described = read_table(folder / "models.csv", ["model", "unavailable"]).set_index("model")
    models = described.reindex(sorted({*described.index, *scores["model"].cat.categories}))
    return models.assign(
        unavailable=models["unavailable"].fillna(""),
        joint=_flag(models, "joint", False),
        ranked=_flag(models, "ranked", True) & (models.index != "majority"),
    )
