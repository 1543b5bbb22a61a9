"""A run's results as tables: streamed to the run folder's CSV files, or as data frames."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabpfn_mt.benchmark.metrics import CALIBRATION_BINS
from tabpfn_mt.benchmark.store import Store, open_store

Rows = Iterator[tuple[Any, ...]]


def _scores(store: Store) -> Rows:
    for *cell, scores in store.cells("results", "dataset, suite, model, seed, fold, scores"):
        for target, values in json.loads(scores).items():
            for metric, value in values.items():
                yield (*cell, target, metric, value)


def _calibration(store: Store) -> Rows:
    totals: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros((CALIBRATION_BINS, 3)))
    for dataset, model, sums in store.cells("results", "dataset, model, calibration"):
        totals[dataset, model] += np.frombuffer(sums, "<f8").reshape(-1, 3)
    for pair, total in totals.items():
        for index, (count, confidence, right) in enumerate(total.tolist()):
            if count:
                yield (*pair, index, int(count), confidence / count, right / count)


def _trials(store: Store) -> Rows:
    for *cell, candidates, searches in store.cells("details", "dataset, model, seed, fold, configurations, searches"):
        configurations = json.loads(candidates)
        for search in json.loads(searches):
            for trial, (params, losses) in enumerate(zip(configurations, search["losses"], strict=True)):
                outcome = (sum(losses) / len(losses), len(losses), search["seconds"][trial], trial == search["chosen"])
                yield (*cell, search["target"], trial, params, *outcome)


TIMINGS = "dataset, suite, model, seed, fold, tune_seconds, fit_seconds, predict_seconds, device"
FAILURES = "dataset, model, seed, fold, cause, detail"
TABLES: dict[str, tuple[str, Callable[[Store], Rows]]] = {
    "scores": ("dataset, suite, model, seed, fold, target, metric, value", _scores),
    "timings": (TIMINGS, lambda store: store.cells("results", TIMINGS)),
    "failures": (FAILURES, lambda store: store.cells("failures", FAILURES)),
    "calibration": ("dataset, model, bin, count, confidence, accuracy", _calibration),
    "trials": ("dataset, model, seed, fold, target, trial, params, loss, inner_folds, seconds, chosen", _trials),
}


def table(store: Store, name: str) -> tuple[list[str], Rows]:
    columns, rows = TABLES[name]
    return columns.split(", "), rows(store)


@dataclass(frozen=True, eq=False)
class Results:
    scores: pd.DataFrame
    timings: pd.DataFrame
    failures: pd.DataFrame
    calibration: pd.DataFrame
    trials: pd.DataFrame


def load_results(folder: Path | str) -> Results:
    with open_store(Path(folder)) as store:
        tables = {name: table(store, name) for name in TABLES}
        return Results(**{name: pd.DataFrame(list(rows), columns=columns) for name, (columns, rows) in tables.items()})


def load_predictions(
    folder: Path | str, dataset: str, model: str, seed: int, fold: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    with open_store(Path(folder)) as store:
        return store.predictions(dataset, model, seed, fold)
