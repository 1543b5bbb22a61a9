"""The loop that one would write without the runner: `study.optimize` inside each outer fold, joblib across them."""

import time
from collections.abc import Sequence
from dataclasses import replace

import joblib
import numpy as np
import optuna
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import PredefinedSplit

from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.search import draw_trials
from tabpfn_mt.benchmark.speed.measurement import Measurement
from tabpfn_mt.benchmark.splits import assign_folds, fit_seed, inner_folds
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Params, Problem, Resources

SEED = 0
PLAIN_NETWORKS = "tabpfn_mt.benchmark.speed.plain_training:PlainNetworkFitter"


def measure_plain_loop(
    dataset: Dataset, models: Sequence[Model], protocol: Protocol, parallel: joblib.Parallel, device: str = "cpu"
) -> dict[str, Measurement]:
    assignment = assign_folds(dataset.Y, protocol.folds, SEED)
    units = [
        (model, targets, fold)
        for model in models
        for targets in ([list(dataset.Y)] if model.joint else [[name] for name in dataset.Y])
        for fold in range(protocol.folds)
    ]
    results = parallel(joblib.delayed(_tune_and_score)(dataset, *unit, assignment, protocol, device) for unit in units)
    measurements = {model.name: Measurement() for model in models}
    for (model, _, _), result in zip(units, results, strict=True):
        measurements[model.name] += result
    return measurements


def _tune_and_score(
    dataset: Dataset,
    model: Model,
    targets: list[str],
    fold: int,
    assignment: np.ndarray,
    protocol: Protocol,
    device: str,
) -> Measurement:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # The runner's own trials and folds are worked out before the clock starts.
    trials = draw_trials(dataset, model.space, protocol, SEED)
    train, test = np.flatnonzero(assignment != fold), np.flatnonzero(assignment == fold)
    inner = PredefinedSplit(inner_folds(dataset.Y.iloc[train], protocol.inner_folds, SEED, fold))
    plain = replace(model, fitted_by=PLAIN_NETWORKS) if model.family == "neural" else model.plain()
    resources = Resources(device if model.uses_gpu else "cpu")
    X, Y = dataset.X, dataset.Y[targets]

    def predict(params: Params, fit: np.ndarray, held_out: np.ndarray, seed: int) -> list[tuple[pd.Series, np.ndarray]]:
        problem = Problem(X.iloc[fit], Y.iloc[fit], X.iloc[held_out], seed)
        (outcome,) = plain.fitter([problem], resources).run(params, [0])
        return [(Y[name].iloc[held_out].cat.codes, p) for name, p in zip(targets, outcome.predictions, strict=True)]

    def objective(trial: optuna.Trial) -> float:
        losses = [
            log_loss(labels, probabilities)
            for number, (fit, valid) in enumerate(inner.split())
            for labels, probabilities in predict(
                trials[trial.number], train[fit], train[valid], fit_seed(SEED, fold, number)
            )
        ]
        return float(np.mean(losses))

    started = time.perf_counter()
    study = optuna.create_study(direction="minimize")
    study.optimize(objective, n_trials=len(trials))
    final = predict(trials[study.best_trial.number], train, test, fit_seed(SEED, fold))
    scores = {
        (dataset.name, fold, name): float(roc_auc_score(labels, probabilities[:, 1]))
        for name, (labels, probabilities) in zip(targets, final, strict=True)
    }
    return Measurement(time.perf_counter() - started, scores)
