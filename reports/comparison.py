"""From scores per fold to complete tables of datasets by models. This file alone decides what is compared."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from tabpfn_mt.reports.metrics import ECE, TASKS, Metric
from tabpfn_mt.reports.ranking import mean_ranks
from tabpfn_mt.reports.run import SECONDS, Run

ALL = "all"
MULTI_TARGET = "multi-target"
SUITE_ORDER = ("single-task", "native", "derived", "subsampled", "regression")
# Every dataset that a ranked model lacks is lost to all, so a model that lacks many is set aside instead.
MOST_UNSUPPORTED = 0.1
LEAST_FINISHED = 0.5
# Equal means that were summed in different orders must tie.
TIE_DECIMALS = 10


@dataclass(frozen=True, eq=False)
class Comparison:
    """One task's results. `target_scores` has a (metric, dataset, target) index and a column for every model of the
    run; those of the `ranked` models are complete."""

    task: str
    run: Run
    ranked: list[str]
    target_scores: pd.DataFrame
    seeds: pd.MultiIndex
    set_aside: dict[str, str]
    left_out: dict[str, str]

    @cached_property
    def _dataset_scores(self) -> pd.DataFrame:
        return _mean_if_complete(self.target_scores, ["metric", "dataset"]).round(TIE_DECIMALS)

    @cached_property
    def metrics(self) -> list[Metric]:
        present = set(self.target_scores.index.get_level_values("metric"))
        return [metric for metric in TASKS[self.task] if metric.name in present]

    @cached_property
    def datasets(self) -> pd.DataFrame:
        return self.run.datasets.loc[sorted(set(self.target_scores.index.get_level_values("dataset")))]

    @cached_property
    def order(self) -> list[str]:
        """The ranked models, best first by the task's first metric."""
        return list(mean_ranks(self.oriented(self.metrics[0])).index)

    @cached_property
    def views(self) -> dict[str, pd.Index]:
        """The datasets of each suite, then those with several targets, then all."""
        suites = self.datasets["suite"]
        names = [*(name for name in SUITE_ORDER if name in set(suites)), *sorted(set(suites) - set(SUITE_ORDER))]
        views = {
            f"{name} (suite)" if name in (ALL, MULTI_TARGET) else name: suites.index[suites == name] for name in names
        }
        views |= {MULTI_TARGET: suites.index[self.datasets["targets"] > 1], ALL: suites.index}
        return {name: members for name, members in views.items() if len(members)}

    def scores(self, metric: Metric, datasets: pd.Index | None = None) -> pd.DataFrame:
        """Datasets by all models, without the datasets on which the metric is undefined."""
        scores = self._dataset_scores.loc[metric.name]
        return scores if datasets is None else scores[scores.index.isin(datasets)]

    def oriented(self, metric: Metric, datasets: pd.Index | None = None) -> pd.DataFrame:
        return metric.oriented(self.scores(metric, datasets)[self.ranked])

    def standings(self, metric: Metric, datasets: pd.Index | None = None) -> pd.DataFrame:
        """Each model's mean, mean rank and whether it is below the floor. The floor comes last and has no rank."""
        scores = self.scores(metric, datasets)
        floor = [self.run.floor] if self.run.floor in scores else []
        means = scores[[*self.order, *floor]].mean(skipna=False).round(TIE_DECIMALS).to_frame("mean")
        standings = means.assign(rank=mean_ranks(self.oriented(metric, datasets)), below_floor=False)
        # Predicting the class frequencies is calibrated by construction, so that floor says nothing.
        if floor and metric != ECE:
            merit = metric.oriented(means)["mean"]
            standings["below_floor"] = merit < merit[floor[0]]
        return standings

    @cached_property
    def seconds(self) -> pd.DataFrame:
        """Median over datasets of the time per outer fold, by ranked model."""
        timings = self.run.timings
        timings = timings[pd.MultiIndex.from_frame(timings[["dataset", "seed"]]).isin(self.seeds)]
        per_dataset = timings.groupby(["model", "dataset"])[SECONDS].mean()
        return per_dataset.assign(total=per_dataset.sum(axis=1)).groupby("model").median().reindex(self.order).dropna()


def comparisons(run: Run) -> list[Comparison]:
    """One for each task that has scores; its `metrics` are empty until a dataset can be ranked."""
    tasks = {task: run.scores["metric"].isin([metric.name for metric in metrics]) for task, metrics in TASKS.items()}
    return [_compare(task, run, run.scores[rows]) for task, rows in tasks.items() if rows.any()]


def _compare(task: str, run: Run, scores: pd.DataFrame) -> Comparison:
    finished = _finished_seeds(run, scores)
    ranked, set_aside = _ranked_models(run, finished)
    usable = finished.index[finished[ranked].all(axis=1)] if ranked else finished.index[:0]

    by_fold = scores.set_index(["metric", "dataset", "target", "seed", "fold", "model"])["value"].unstack("model")
    by_fold = by_fold.set_axis(by_fold.columns.astype(str), axis=1)
    by_fold = by_fold.reindex(columns=sorted({*by_fold.columns, *ranked})).sort_index()
    by_fold = by_fold[by_fold.index.droplevel(["metric", "target", "fold"]).isin(usable)]
    # A score that is undefined for one ranked model is dropped for all, so that they are compared on the same folds.
    target_scores = _mean_if_complete(by_fold.dropna(subset=ranked), ["metric", "dataset", "target"])
    target_scores.index = pd.MultiIndex.from_frame(target_scores.index.to_frame().astype(str))

    lacking = ~finished[ranked].groupby(level="dataset").any()
    lacking = lacking.drop(usable.get_level_values("dataset").unique())
    left_out = {name: _why_left_out(run, name, list(row.index[row])) for name, row in lacking.iterrows()}
    return Comparison(task, run, ranked, target_scores.sort_index(), usable, set_aside, left_out)


def _mean_if_complete(scores: pd.DataFrame, levels: list[str]) -> pd.DataFrame:
    incomplete = scores.isna().groupby(level=levels, observed=True).any()
    return scores.groupby(level=levels, observed=True).mean().mask(incomplete)


def _finished_seeds(run: Run, scores: pd.DataFrame) -> pd.DataFrame:
    """(dataset, seed) by contender: whether it has every fold, and no failure anywhere on that dataset."""
    cells = scores[["dataset", "seed", "model", "fold"]].drop_duplicates().astype(str)
    folds = cells.groupby(["dataset", "seed", "model"]).size().unstack("model", fill_value=0)
    expected = run.protocol.get("folds") or cells.groupby("dataset")["fold"].nunique().reindex(folds.index, level=0)
    finished = folds.ge(expected, axis=0).reindex(columns=run.contenders, fill_value=False)
    datasets = finished.index.get_level_values("dataset")
    for model, failed in run.failures.groupby("model")["dataset"]:
        if model in finished:
            finished[model] &= ~datasets.isin(failed)
    return finished


def _ranked_models(run: Run, finished: pd.DataFrame) -> tuple[list[str], dict[str, str]]:
    done = finished.groupby(level="dataset").any()
    counts = done.sum()
    unsupported = run.unsupported[run.unsupported["dataset"].isin(done.index)]["model"].value_counts()
    set_aside = {}
    for model, count in counts.items():
        if unsupported.get(model, 0) > MOST_UNSUPPORTED * len(done):
            set_aside[model] = f"does not apply to {unsupported[model]} of the {len(done)} datasets"
        elif count < LEAST_FINISHED * counts.max():
            set_aside[model] = f"finished only {count} of the {len(done)} datasets"
    return [model for model in counts.index if model not in set_aside], set_aside


def _why_left_out(run: Run, dataset: str, lacking: list[str]) -> str:
    reasons = []
    for verb, records in (("failed for", run.failures), ("not supported by", run.unsupported)):
        models = sorted(set(records["model"][records["dataset"] == dataset]) & set(lacking))
        lacking = [model for model in lacking if model not in models]
        if models:
            reasons.append(f"{verb} {', '.join(models)}")
    if lacking:
        reasons.append(f"not finished by {', '.join(lacking)}")
    return "; ".join(reasons) or "no seed that every model finished"
