"""The three tables, each with a protocol cut down so that the whole comparison fits in a quarter of an hour."""

from dataclasses import dataclass, replace

from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.datasets.builders import quantile_classes
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.synthetic import multitab
from tabpfn_mt.models.model import Model

TARGETS = 2
TRIALS = 2
LEVELS = 4
TREES = 100


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    features: int
    folds: int
    inner_folds: int
    epochs: int

    def dataset(self) -> Dataset:
        """Two binary targets from MultiTab's generator, with every third column cut into categories."""
        table = multitab(self.rows, self.features, TARGETS)
        categories = {name: quantile_classes(table.X[name], LEVELS) for name in table.X.columns[::3]}
        return replace(table, name=self.name, X=table.X.assign(**categories))

    def protocol(self) -> Protocol:
        return Protocol(folds=self.folds, inner_folds=self.inner_folds, seeds=1, trials=TRIALS, tuning="random")

    def shorten(self, model: Model) -> Model:
        """The model with its epochs or boosting rounds capped. The rest of its space is searched as usual."""
        if model.family == "neural":
            return model.with_options(max_epochs=self.epochs)
        if model.name.startswith("catboost"):
            return model.with_options(iterations=TREES)
        return model.with_options(n_estimators=TREES) if "n_estimators" in model.space else model


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("small", rows=150, features=6, folds=5, inner_folds=3, epochs=40),
        Workload("wide", rows=200, features=60, folds=2, inner_folds=3, epochs=20),
        Workload("large", rows=5000, features=6, folds=2, inner_folds=2, epochs=15),
    ]
}
