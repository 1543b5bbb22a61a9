"""The metrics, in NumPy, as scikit-learn's take up to 75 ms a call. NaN means that the labels leave one undefined."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tabpfn_mt.benchmark.protocol import TuningMetric
from tabpfn_mt.datasets.dataset import kind_of

CALIBRATION_BINS = 10
EPSILON = np.finfo(np.float64).eps


def accuracy(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float(np.mean(probabilities.argmax(axis=1) == labels))


def f1(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The second level's F1 for a binary target, otherwise the mean over the classes present or predicted."""
    levels = probabilities.shape[1]
    predicted = probabilities.argmax(axis=1)
    hits = np.bincount(labels[predicted == labels], minlength=levels)
    total = np.bincount(labels, minlength=levels) + np.bincount(predicted, minlength=levels)
    if levels == 2:
        # Undefined by the labels alone, so that every model is averaged over the same folds.
        return float(2 * hits[1] / total[1]) if labels.any() else np.nan
    return float(np.mean(2 * hits[total > 0] / total[total > 0]))


def roc_auc(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Binary, or the one-against-one mean over the pairs of classes present (Hand and Till)."""
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    present = np.flatnonzero(counts)
    if len(present) < 2:
        return np.nan
    areas = []
    for level in [1] if len(counts) == 2 else present:
        scores = probabilities[:, level]
        own = np.sort(scores[labels == level])
        beaten_by = len(own) - (own.searchsorted(scores, "left") + own.searchsorted(scores, "right")) / 2
        others = present[present != level]
        areas.append(np.bincount(labels, beaten_by)[others] / (counts[others] * len(own)))
    return float(np.mean(areas))


def log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(labels)), labels].clip(EPSILON, 1 - EPSILON)).mean())


def calibration(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Per bin of the top probability: the rows, their summed confidence and how many were right."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    right = probabilities.argmax(axis=1) == labels
    return np.column_stack([np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, confidence, right)])


def ece(labels: np.ndarray, probabilities: np.ndarray) -> float:
    _, confidence, right = calibration(labels, probabilities).T
    return float(np.abs(confidence - right).sum() / len(labels))


def rmse(values: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((values - predicted) ** 2)))


def r2(values: np.ndarray, predicted: np.ndarray) -> float:
    return float(1 - rmse(values, predicted) ** 2 / values.var()) if np.ptp(values) else np.nan


Metric = Callable[[np.ndarray, np.ndarray], float]
METRICS: dict[str, dict[str, Metric]] = {
    "categorical": {"accuracy": accuracy, "f1": f1, "roc_auc": roc_auc, "log_loss": log_loss, "ece": ece},
    "numeric": {"r2": r2, "rmse": rmse},
}


def truth(target: pd.Series) -> np.ndarray:
    return target.array.codes if kind_of(target) == "categorical" else target.to_numpy()


def score(target: pd.Series, prediction: np.ndarray) -> dict[str, float]:
    values = truth(target)
    return {name: metric(values, prediction) for name, metric in METRICS[kind_of(target)].items()}


def tuning_loss(
    Y_train: pd.DataFrame, Y_valid: pd.DataFrame, predictions: Sequence[np.ndarray], metric: TuningMetric
) -> float:
    """The mean over targets, lower being better. A prediction that is not finite loses to every other."""
    losses = []
    for (name, target), prediction in zip(Y_valid.items(), predictions, strict=True):
        if not np.isfinite(prediction).all():
            return np.inf
        if kind_of(target) == "numeric":
            # In units of the training variance, so that no target of a joint model drowns the others.
            losses.append(rmse(truth(target), prediction) ** 2 / (truth(Y_train[name]).var() or 1))
        else:
            value = METRICS["categorical"][metric](truth(target), prediction)
            losses.append(value if metric == "log_loss" else 1 - value)
    # An undefined metric is undefined for every trial, so a constant in its place favours none.
    return float(np.mean([0 if np.isnan(loss) else loss for loss in losses]))
