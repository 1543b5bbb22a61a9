"""One measurement of one model on one synthetic table, through the runner's own tuning and fitting."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tabpfn_mt.benchmark.cost.sizes import CORRELATION, TARGETS, Size
from tabpfn_mt.benchmark.records import Failure, Result
from tabpfn_mt.benchmark.search import draw_trials
from tabpfn_mt.benchmark.splits import assign_folds
from tabpfn_mt.benchmark.tuning import fit_folds
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.synthetic import multitab
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Resources

Configurations = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Bench:
    """A table with five targets. Fewer targets are its first ones, so rows, split and trials stay the same."""

    table: Dataset
    assignment: np.ndarray
    size: Size
    resources: Resources

    @classmethod
    def build(cls, size: Size, resources: Resources, correlation: float = CORRELATION, seed: int = 0) -> "Bench":
        # Rotated by the seed, so that over three seeds every number of targets has the same mix of degrees.
        degrees = [1 + (target + seed) % 3 for target in range(max(TARGETS))]
        table = multitab(size.rows, size.features, max(TARGETS), correlation, degrees=degrees, seed=seed)
        return cls(table, assign_folds(table.Y, size.protocol.folds, seed), size, resources)

    def fit(self, model: Model, targets: slice, configurations: Configurations | None = None) -> Result:
        """Tune, train and predict the first fold. A single configuration is trained without tuning."""
        protocol = self.size.protocol
        configurations = configurations or draw_trials(self.table, model.space, protocol, seed=0)
        dataset = replace(self.table, Y=self.table.Y.iloc[:, targets])
        [record] = fit_folds(dataset, model, protocol, 0, self.assignment, [0], self.resources, configurations)
        if isinstance(record, Failure):
            raise RuntimeError(record.cause)
        return record

    def warm_up(self, model: Model) -> None:
        self.fit(model, slice(1), [{}])

    def seconds(self, model: Model, targets: int) -> list[float]:
        """To tune, to train and to predict."""
        if self.resources.device != "cpu":
            import torch

            # Each fitter's clock stops only when its results are back on the CPU; nothing earlier may still be queued.
            torch.cuda.synchronize(self.resources.device)
        result = self.fit(model, slice(targets))
        return [result.tune_seconds, result.fit_seconds, result.predict_seconds]

    def flops(self, model: Model, targets: slice) -> int:
        """To train once with the tuned configuration and predict. `targets` is one target unless the model is joint."""
        from tabpfn_mt.benchmark.cost.flops import count_flops

        candidates = draw_trials(self.table, model.space, self.size.protocol, seed=0)
        chosen = self.fit(model, targets).searches[0]["chosen"] if len(candidates) > 1 else 0
        if counted := count_flops(partial(self.fit, model, targets, [candidates[chosen]])):
            return counted
        raise RuntimeError("it ran no PyTorch operation in this process")

    def roc_auc(self, model: Model, targets: slice) -> list[float]:
        return [scores["roc_auc"] for scores in self.fit(model, targets).scores.values()]
