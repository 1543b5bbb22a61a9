"""Compares models on one table, target by target, from their scores on shared folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from tabpfn_mt.models import registry
from tabpfn_mt.models.model import Model
from tabpfn_mt.reports.pairwise import holm

ALPHA = 0.05
LOWER_IS_BETTER = {"log_loss", "rmse"}


@dataclass(frozen=True)
class Estimate:
    """A mean over folds, the half-width of its 95% interval, and the p-value of its being zero."""

    mean: float
    margin: float
    p_value: float


def estimate(values: pd.Series, folds: int) -> Estimate:
    """Folds share training rows, so the variance has the correction of Nadeau and Bengio (2003)."""
    count, mean = len(values), float(values.mean())
    error = float(np.sqrt(values.var() * (1 / count + 1 / (folds - 1))))
    p_value = float(mean == 0) if error == 0 else float(2 * stats.t.sf(abs(mean) / error, count - 1))
    return Estimate(mean, float(stats.t.ppf(1 - ALPHA / 2, count - 1)) * error, p_value)


def with_separate_forms(models: Sequence[Model]) -> tuple[list[Model], dict[str, str]]:
    """The models and, for each joint one, the same model fitted to one target at a time; then those pairs by name."""
    everyone, pairs = {model.name: model for model in models}, {}
    for model in (model for model in models if model.joint):
        plain = model.name.removesuffix("-multi")
        has_entry = plain != model.name and plain in registry.names()
        separate = registry.get(plain) if has_entry else replace(model, name=f"{model.name}-separate", joint=False)
        everyone.setdefault(separate.name, separate)
        pairs[model.name] = separate.name
    return list(everyone.values()), pairs


@dataclass(frozen=True, eq=False)
class TargetScores:
    """(seed, fold) by model, best model first. Only the folds on which the metric is defined for every model."""

    target: str
    metric: str
    table: pd.DataFrame
    folds: int

    def score(self, model: str) -> Estimate:
        return estimate(self.table[model], self.folds)

    def lead(self, model: str, other: str) -> Estimate:
        """Positive where `model` is the better one."""
        sign = -1 if self.metric in LOWER_IS_BETTER else 1
        return estimate(sign * (self.table[model] - self.table[other]), self.folds)

    def clearly_behind(self) -> set[str]:
        best, *others = self.table
        adjusted = holm(np.array([self.lead(best, other).p_value for other in others]))
        return {other for other, p_value in zip(others, adjusted, strict=True) if p_value < ALPHA}


def target_scores(scores: pd.DataFrame, target: str, metrics: Sequence[str], folds: int) -> TargetScores | None:
    """By the first of `metrics` that is defined on two folds or more: ROC AUC is not, where a fold has one class."""
    for metric in metrics:
        rows = scores[(scores["target"] == target) & (scores["metric"] == metric)]
        table = rows.pivot(index=["seed", "fold"], columns="model", values="value").astype(float).dropna()
        if len(table) >= 2:
            order = table.mean().sort_values(ascending=metric in LOWER_IS_BETTER, kind="stable").index
            return TargetScores(target, metric, table[order], folds)
    return None


def joint_gains(targets: Sequence[TargetScores], pairs: Mapping[str, str]) -> list[tuple[str, str, Estimate, str]]:
    """Target, joint model, its lead over its separate form, and a verdict after Holm's correction over all of them."""
    gains = [
        (scores.target, joint, scores.lead(joint, separate))
        for scores in targets
        for joint, separate in pairs.items()
        if {joint, separate} <= set(scores.table)
    ]
    adjusted = holm(np.array([gain.p_value for *_, gain in gains]))
    return [
        (
            target,
            joint,
            gain,
            "no clear difference" if p >= ALPHA else "joint wins" if gain.mean > 0 else "separate wins",
        )
        for (target, joint, gain), p in zip(gains, adjusted, strict=True)
    ]
