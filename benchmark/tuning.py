"""Nested tuning: choose on the inner folds of the training rows, refit on all of them, score on the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tabpfn_mt.benchmark import metrics
from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.records import Failure, Record, Result
from tabpfn_mt.benchmark.search import Search, draw_trials
from tabpfn_mt.benchmark.splits import fit_seed, inner_folds
from tabpfn_mt.datasets.dataset import Dataset, kind_of
from tabpfn_mt.models.problem import Outcome, Problem, Resources

if TYPE_CHECKING:
    from tabpfn_mt.models.model import Model

__all__ = ["draw_trials", "fit_folds", "hold_out"]


@dataclass(eq=False)
class Unit:
    """What gets a configuration of its own: one outer fold, and one target unless the model is joint."""

    fold: int
    target: str | None
    problem: Problem
    search: Search | None = None
    chosen: int | None = 0
    outcome: Outcome | None = None


def fit_folds(
    dataset: Dataset,
    model: "Model",
    protocol: Protocol,
    seed: int,
    assignment: np.ndarray,
    folds: Sequence[int],
    resources: Resources = Resources(),  # noqa: B008 (frozen)
    configurations: list[dict[str, Any]] | None = None,
) -> list[Record]:
    """One record per fold. The folds' fits of one configuration go to the model together, so that it can stack them."""
    targets = [None] if model.joint else list(dataset.Y)
    units, inner_problems, inner_labels = [], [], []
    configurations = configurations or draw_trials(dataset, model.space, protocol, seed)
    tuned = len(configurations) > 1
    for fold in folds:
        outer = hold_out(dataset.X, dataset.Y, assignment == fold, fit_seed(seed, fold))
        units += [Unit(fold, target, _narrow(outer, target)) for target in targets]
        if tuned:
            splits = _inner_splits(outer.X_train, outer.Y_train, protocol, seed, fold)
            inner_problems += [_narrow(problem, target) for target in targets for problem, _ in splits]
            inner_labels += [_columns(labels, target) for target in targets for _, labels in splits]
    if tuned:
        searches = _tune(model, inner_problems, inner_labels, configurations, protocol, resources)
        for unit, search in zip(units, searches, strict=True):
            unit.search, unit.chosen = search, search.best()

    fitter = model.fitter([unit.problem for unit in units], resources)
    for trial, params in enumerate(configurations):
        if members := [index for index, unit in enumerate(units) if unit.chosen == trial]:
            for member, outcome in zip(members, fitter.run(params, members), strict=True):
                units[member].outcome = outcome
    return [
        _record(dataset.Y, assignment, [unit for unit in units if unit.fold == fold], configurations, resources)
        for fold in folds
    ]


def _rows(frame: pd.DataFrame, mask: np.ndarray) -> pd.DataFrame:
    selected = frame.take(np.flatnonzero(mask))
    selected.index = pd.RangeIndex(len(selected))
    return selected


def hold_out(X: pd.DataFrame, Y: pd.DataFrame, held_out: np.ndarray, seed: int) -> Problem:
    return Problem(_rows(X, ~held_out), _rows(Y, ~held_out), _rows(X, held_out), seed)


def _columns(Y: pd.DataFrame, target: str | None) -> pd.DataFrame:
    return Y if target is None else Y[target].to_frame()


def _narrow(problem: Problem, target: str | None) -> Problem:
    return Problem(problem.X_train, _columns(problem.Y_train, target), problem.X_test, problem.seed)


def _inner_splits(
    X_train: pd.DataFrame, Y_train: pd.DataFrame, protocol: Protocol, seed: int, fold: int
) -> list[tuple[Problem, pd.DataFrame]]:
    assignment = inner_folds(Y_train, protocol.inner_folds, seed, fold)
    return [
        (
            hold_out(X_train, Y_train, assignment == inner, fit_seed(seed, fold, inner)),
            _rows(Y_train, assignment == inner),
        )
        for inner in range(protocol.inner_folds)
    ]


def _tune(
    model: "Model",
    problems: list[Problem],
    labels: list[pd.DataFrame],
    configurations: list[dict[str, Any]],
    protocol: Protocol,
    resources: Resources,
) -> list[Search]:
    """One search for each run of `inner_folds` consecutive problems."""
    fitter = model.fitter(problems, resources)
    width = protocol.inner_folds
    searches = [Search(protocol) for _ in range(len(problems) // width)]
    rounds = [[inner] for inner in range(width)] if protocol.tuning == "racing" else [list(range(width))]
    for params in configurations:
        for search in searches:
            search.start_trial()
        for inners in rounds:
            members = [
                index * width + inner for index, search in enumerate(searches) if search.running for inner in inners
            ]
            if not members:
                break
            for member, outcome in zip(members, fitter.run(params, members), strict=True):
                Y_train, metric = problems[member].Y_train, protocol.tuning_metric
                loss = metrics.tuning_loss(Y_train, labels[member], outcome.predictions, metric)
                searches[member // width].report(loss, outcome.fit_seconds + outcome.predict_seconds)
    return searches


def _defect(target: pd.Series, prediction: np.ndarray) -> str | None:
    is_class = kind_of(target) == "categorical"
    expected = (len(target), len(target.array.categories)) if is_class else (len(target),)
    if prediction.shape != expected:
        return f"have shape {prediction.shape} instead of {expected}"
    if not np.isfinite(prediction).all():
        return "contain NaN or infinity"
    if is_class and (prediction.min() < 0 or np.abs(prediction.sum(axis=1) - 1).max() > 1e-3):
        return "are not probabilities that sum to one"
    return None


def _record(
    Y: pd.DataFrame,
    assignment: np.ndarray,
    units: list[Unit],
    configurations: list[dict[str, Any]],
    resources: Resources,
) -> Record:
    fold = units[0].fold
    outcomes = [unit.outcome for unit in units if unit.outcome]
    if len(outcomes) < len(units):
        return Failure(fold, "the predictions of every tuning trial contain NaN or infinity")
    arrays = [np.ascontiguousarray(array, dtype=float) for outcome in outcomes for array in outcome.predictions]
    predictions = dict(zip(Y, arrays, strict=True))
    scores, calibration = {}, np.zeros((metrics.CALIBRATION_BINS, 3))
    for name, target in _rows(Y, assignment == fold).items():
        if defect := _defect(target, predictions[name]):
            return Failure(fold, f"the predictions for {name!r} {defect}")
        scores[name] = metrics.score(target, predictions[name])
        if kind_of(target) == "categorical":
            calibration += metrics.calibration(metrics.truth(target), predictions[name])
    searches = [unit.search.record(unit.target, unit.chosen or 0) for unit in units if unit.search]
    return Result(
        fold=fold,
        test_rows=np.flatnonzero(assignment == fold),
        predictions=predictions,
        scores=scores,
        calibration=calibration,
        configurations=configurations,
        searches=searches,
        tune_seconds=sum(sum(search["seconds"]) for search in searches),
        fit_seconds=sum(outcome.fit_seconds for outcome in outcomes),
        predict_seconds=sum(outcome.predict_seconds for outcome in outcomes),
        device=resources.device,
    )
