"""The three tables, each with a protocol cut down so that the whole comparison fits in a quarter of an hour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.datasets.builders import quantile_classes
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import unknown
from tabpfn_mt.datasets.synthetic import multitab
from tabpfn_mt.models.model import Model

TARGETS = 2
LEVELS = 4


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    features: int
    folds: int
    inner_folds: int
    epochs: int
    trees: int = 50
    trials: int = 3

    def describe(self) -> str:
        return (
            f"{self.name}: {self.rows:,} rows, {self.features} features, {TARGETS} targets; {self.trials} trials x "
            f"{self.inner_folds} inner folds in {self.folds} folds; at most {self.epochs} epochs, {self.trees} trees"
        )

    def dataset(self) -> Dataset:
        """Two binary targets from MultiTab's generator, with every third column cut into categories."""
        table = multitab(self.rows, self.features, TARGETS)
        categories = {name: quantile_classes(table.X[name], LEVELS) for name in table.X.columns[::3]}
        return replace(table, name=self.name, X=table.X.assign(**categories))

    def protocol(self) -> Protocol:
        return Protocol(folds=self.folds, inner_folds=self.inner_folds, seeds=1, trials=self.trials, tuning="random")

    def shorten(self, model: Model) -> Model:
        """The model with its epochs or trees fixed. The rest of its space is searched as usual."""
        if model.family == "neural":
            return model.with_options(max_epochs=self.epochs)
        if model.name.startswith("catboost"):
            return model.with_options(iterations=self.trees)
        return model.with_options(n_estimators=self.trees) if "n_estimators" in model.space else model


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("small", rows=150, features=6, folds=5, inner_folds=3, epochs=15),
        Workload("wide", rows=200, features=60, folds=2, inner_folds=3, epochs=8),
        Workload("large", rows=5000, features=6, folds=2, inner_folds=2, epochs=4),
    ]
}


def select(names: Sequence[str], scale: int = 1) -> list[Workload]:
    """The named tables, or all, with `scale` times the epochs and trees."""
    for name in names:
        if name not in WORKLOADS:
            raise unknown("table", name, WORKLOADS)
    chosen = [workload for name, workload in WORKLOADS.items() if name in names or not names]
    return [replace(workload, epochs=scale * workload.epochs, trees=scale * workload.trees) for workload in chosen]


def warm_up(jobs: int) -> Workload:
    """Folds enough for every job of both sides to import every library before a clock runs."""
    return Workload("warm-up", rows=30 * jobs, features=3, folds=2 * jobs, inner_folds=2, epochs=1, trees=2, trials=1)
