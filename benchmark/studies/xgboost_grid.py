"""The multi-task XGBoost study: one tree per target against vector-leaf trees, with and without standardising."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import xgboost
from pydantic import Field, PositiveInt
from rich.progress import track
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from tabpfn_mt.benchmark.cost.ledger import Ledger
from tabpfn_mt.benchmark.protocol import Settings
from tabpfn_mt.benchmark.terminal import console
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError

PRESET = Path(__file__).with_name("xgboost.toml")


class Study(Settings):
    datasets: list[str] = Field(min_length=1)
    trees: list[PositiveInt] = Field(min_length=1)
    depths: list[PositiveInt] = Field(min_length=1)
    learning_rates: list[Annotated[float, Field(gt=0, le=1)]] = Field(min_length=1)
    folds: int = Field(5, ge=3, le=20)
    seed: int = Field(0, ge=0, lt=2**32)
    max_bin: int = Field(256, ge=2, le=65_536)

    def describe(self) -> str:
        points = len(self.trees) * len(self.depths) * len(self.learning_rates)
        return (
            f"{points}-point grid with up to {max(self.trees):,} trees, {self.folds} shuffled folds "
            f"(seed {self.seed}), {self.max_bin} bins per feature, XGBoost {xgboost.__version__}."
        )


class Fit(NamedTuple):
    """One training run on the rows outside the `held_out` folds: one fold, or an outer and an inner one."""

    held_out: tuple[int, ...]
    joint: bool
    standardised: bool
    depth: int
    learning_rate: float


def assign_folds(rows: int, study: Study) -> np.ndarray:
    assignment = np.empty(rows, dtype=int)
    for fold, (_, test) in enumerate(KFold(study.folds, shuffle=True, random_state=study.seed).split(assignment)):
        assignment[test] = fold
    return assignment


def planned_fits(study: Study, nested: bool) -> list[Fit]:
    """The inner folds are the other outer folds, so a fit without folds a and b serves both as outer fold."""
    held_out = [folds for size in (1, 2)[: 1 + nested] for folds in combinations(range(study.folds), size)]
    return [Fit(*fit) for fit in product(held_out, (False, True), (False, True), study.depths, study.learning_rates)]


def score_fit(dataset: Dataset, study: Study, fit: Fit) -> list[list[list[float]]]:
    """R² by held-out fold, number of trees and target. The smaller ensembles are the first trees of the largest."""
    # Of equal columns XGBoost splits on the first, so the copies only cost time. They are a third of atp1d.
    X, Y = pd.get_dummies(dataset.X).astype(float).T.drop_duplicates().T.to_numpy(), dataset.Y.to_numpy(float)
    assignment = assign_folds(len(X), study)
    train = ~np.isin(assignment, fit.held_out)
    scaling = {"with_mean": fit.standardised, "with_std": fit.standardised}
    X = StandardScaler(**scaling).fit(X[train]).transform(X)
    targets = StandardScaler(**scaling).fit(Y[train])
    params = {
        "multi_strategy": "multi_output_tree" if fit.joint else "one_output_per_tree",
        "max_depth": fit.depth,
        "learning_rate": fit.learning_rate,
        "max_bin": study.max_bin,
        "nthread": 1,
    }
    matrix = xgboost.QuantileDMatrix(X[train], targets.transform(Y[train]), max_bin=study.max_bin, nthread=1)
    booster = xgboost.train(params, matrix, max(study.trees))

    def r2(test: np.ndarray, trees: int) -> list[float]:
        predicted = booster.inplace_predict(X[test], iteration_range=(0, trees)).reshape(-1, Y.shape[1])
        return r2_score(Y[test], targets.inverse_transform(predicted.astype(float)), multioutput="raw_values").tolist()

    return [[r2(assignment == fold, trees) for trees in study.trees] for fold in fit.held_out]


def clipped_norm(r2: np.ndarray) -> np.ndarray:
    """The report's equation 6, over the last axis."""
    return np.linalg.norm(r2.clip(min=0), axis=-1)


def choose(mean_r2: np.ndarray, joint: bool) -> np.ndarray:
    """The row of (configurations, targets) for each target: its own best, or for a joint model the best norm."""
    return np.full(mean_r2.shape[1], clipped_norm(mean_r2).argmax()) if joint else mean_r2.argmax(axis=0)


def run_study(datasets: Sequence[Dataset], study: Study, ledger: Ledger, nested: bool, jobs: int) -> pd.DataFrame:
    """R² of the chosen configuration by dataset, variant, way of selecting, fold and target."""
    for dataset in datasets:
        if "categorical" in dataset.target_kinds.values() or len(dataset.Y) < 2 * study.folds:
            raise UserError(f"the study needs numeric targets and {2 * study.folds} rows, which {dataset.name} lacks")
    fits = planned_fits(study, nested)
    missing = [(dataset, fit) for dataset in datasets for fit in fits if _key(dataset, study, fit) not in ledger]

    def perform(dataset: Dataset, fit: Fit) -> tuple[object, object]:
        return _key(dataset, study, fit), score_fit(dataset, study, fit)

    # XGBoost releases the interpreter's lock, and threads leave no process behind.
    parallel = joblib.Parallel(jobs, backend="threading", return_as="generator_unordered")
    finished = parallel(joblib.delayed(perform)(*task) for task in missing)
    description = f"{len(missing):,} of {len(fits) * len(datasets):,} fits to run"
    for key, scores in track(finished, description, len(missing), console=console(stderr=True)):
        ledger[key] = scores
    return pd.DataFrame(row for dataset in datasets for row in _chosen_scores(dataset, study, ledger, nested))


def _key(dataset: Dataset, study: Study, fit: Fit) -> object:
    return [dataset.content_hash, xgboost.__version__, study.trees, study.folds, study.seed, study.max_bin, fit]


def _chosen_scores(dataset: Dataset, study: Study, ledger: Ledger, nested: bool) -> Iterator[dict[str, Any]]:
    folds = range(study.folds)
    configurations = list(product(study.depths, study.learning_rates, study.trees))

    def grid(joint: bool, standardised: bool, scored: int, *also_held_out: int) -> np.ndarray:
        held_out = tuple(sorted([scored, *also_held_out]))
        fits = (Fit(held_out, joint, standardised, *point) for point in product(study.depths, study.learning_rates))
        return np.concatenate([ledger[_key(dataset, study, fit)][held_out.index(scored)] for fit in fits])

    for joint, standardised in product((False, True), repeat=2):
        outer = [grid(joint, standardised, fold) for fold in folds]
        for fold in folds:
            evidence = {"same folds": outer}
            if nested:
                evidence["nested"] = [grid(joint, standardised, inner, fold) for inner in folds if inner != fold]
            for selection, scores in evidence.items():
                for column, choice in enumerate(choose(np.mean(scores, axis=0), joint)):
                    yield {
                        "dataset": dataset.name,
                        "target": dataset.Y.columns[column],
                        "joint": joint,
                        "standardised": standardised,
                        "selection": selection,
                        "fold": fold,
                        "r2": outer[fold][choice, column],
                        **dict(zip(("depth", "learning_rate", "trees"), configurations[choice], strict=True)),
                    }
