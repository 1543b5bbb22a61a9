"""Which configurations are tried, which are dropped early, and which one wins."""

import json
import zlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.records import SearchRecord
from tabpfn_mt.datasets.dataset import Dataset


def _optuna() -> ModuleType:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


def trial_count(space: Mapping[str, Any], protocol: Protocol) -> int:
    """The trials that are scored on inner folds: none when there is nothing to choose between."""
    return protocol.trials if space and protocol.trials > 1 else 0


def draw_trials(dataset: Dataset, space: Mapping[str, Any], protocol: Protocol, seed: int) -> list[dict[str, Any]]:
    """The candidates of every fold and target of one dataset and seed. An empty one is the model's default."""
    if not space or not protocol.trials:
        return [{}]
    optuna = _optuna()
    # Each table gets its own draws, so that one unlucky draw is not repeated over a whole suite; no value enters.
    table = json.dumps([seed, len(dataset.X), list(dataset.X), list(dataset.Y)])
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(zlib.crc32(table.encode())))
    defaults: list[dict[str, Any]] = [{}] if protocol.default_first else []
    return defaults + [study.ask(dict(space)).params for _ in range(protocol.trials - len(defaults))]


class Search:
    """The inner-fold losses of one outer fold and one target, or of all targets for a joint model."""

    def __init__(self, protocol: Protocol) -> None:
        self.losses: list[list[float]] = []
        self.seconds: list[float] = []
        self.running = False
        self._inner_folds = protocol.inner_folds
        self._racing = protocol.tuning == "racing"
        if self._racing:
            optuna = _optuna()
            pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
            self._study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner)

    def start_trial(self) -> None:
        self.losses.append([])
        self.seconds.append(0.0)
        self.running = True
        if self._racing:
            self._trial = self._study.ask()

    def report(self, loss: float, seconds: float) -> None:
        losses = self.losses[-1]
        losses.append(loss)
        self.seconds[-1] += seconds
        self.running = len(losses) < self._inner_folds
        if self._racing and self.running:
            self._trial.report(float(np.mean(losses)), step=len(losses))
            # A race is only safe once there is a finished trial to fall back on.
            self.running = not (self._trial.should_prune() and self.best() is not None)

    def best(self) -> int | None:
        """The earliest of the trials with the lowest mean loss over all inner folds."""
        means = [sum(losses) if len(losses) == self._inner_folds else np.inf for losses in self.losses]
        return int(np.argmin(means)) if np.isfinite(means).any() else None

    def record(self, target: str | None, chosen: int) -> SearchRecord:
        return SearchRecord(target=target, chosen=chosen, losses=self.losses, seconds=self.seconds)
