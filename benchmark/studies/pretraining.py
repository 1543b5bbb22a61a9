"""The paper's studies of its own pretraining: Figure 4's width-by-depth grid, and appendix B's choice of prior.

Every candidate trains on the same number of tables and is scored on the bundled feature-derived datasets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from tabpfn_mt.benchmark.engines.task import Engine
from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.runner import evaluate
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry
from tabpfn_mt.models.pfn.pretraining import pretrain
from tabpfn_mt.models.pfn.recipe import load_recipe
from tabpfn_mt.reports.figures.grid import heat_map
from tabpfn_mt.reports.figures.style import save
from tabpfn_mt.reports.table import Table

METRICS = {"accuracy": "Accuracy", "f1": "F1", "roc_auc": "ROC AUC"}
STRUCTURES = ("shared", "per-target", "distributed")
PAPER_EPOCHS = 200
SCORING = Protocol(folds=2, seeds=1, trials=0)


@dataclass(frozen=True)
class Bench:
    recipe: str
    steps: int
    datasets: list[Dataset]
    out: Path
    engine: Engine

    def score(self, name: str, changes: dict[str, Any]) -> dict[str, float]:
        """Pretraining and scoring both resume from the candidate's folder."""
        recipe = load_recipe(self.recipe, {**changes, "training.steps": self.steps})
        weights = pretrain(recipe, self.out / name, validations=0)
        model = registry.get("tabpfn-mt-paper").with_options(checkpoint=str(weights), n_estimators=2)
        results = evaluate(self.datasets, [model], SCORING, out=self.out / name / "run", engine=self.engine)
        for cause in results.failures["cause"]:
            raise UserError(f"candidate {name} could not be scored: {cause}")
        by_dataset = results.scores.groupby(["metric", "dataset"])["value"].mean()
        return {label: float(by_dataset[metric].mean()) for metric, label in METRICS.items()}

    @property
    def budget(self) -> str:
        training = load_recipe(self.recipe).training
        tables = self.steps * training.batch_size * training.accumulation
        return (
            f"Recipe {self.recipe}, {tables:,} synthetic tables per candidate (the paper: 3,276,800), one seed. "
            f"Means over {len(self.datasets)} datasets, {SCORING.folds} folds, 2 ensemble members."
        )

    def write(self, name: str, caption: str, frame: pd.DataFrame) -> None:
        cells = frame.map(lambda value: f"{value:.4g}" if isinstance(value, float) else str(value))
        Table(name, caption, cells, footnote=self.budget).write(self.out / "report")


def grid_study(bench: Bench, widths: list[int], depths: list[int]) -> pd.DataFrame:
    frame = pd.DataFrame(
        {"Width": width, "Layers": depth}
        | bench.score(f"w{width}-l{depth}", {"network.width": width, "network.layers": depth})
        for width, depth in product(widths, depths)
    )
    bench.write("figure4", "Scores by width and depth of the backbone.", frame)
    for metric, label in METRICS.items():
        figure = heat_map(frame.pivot(index="Width", columns="Layers", values=label), label)
        save(figure, bench.out / "report" / f"figure4-{metric}", bench.budget)
    return frame


def structure_study(bench: Bench) -> pd.DataFrame:
    frame = pd.DataFrame({"SCMs": scms} | bench.score(scms, {"prior.scms": scms}) for scms in STRUCTURES)
    bench.write("prior-structures", "One shared SCM, one per target, or a random number between.", frame)
    return frame


def sweep_study(bench: Bench, trials: int) -> pd.DataFrame:
    """Appendix B's three phases in its order. Each starts from the best of the one before."""
    best: dict[str, Any] = {}
    rows = []
    for number, (phase, suggest) in enumerate({"table2": _several, "table4": _training, "table3": _single}.items()):
        sampler = optuna.samplers.TPESampler(seed=number, n_startup_trials=max(2, trials // 3))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        tried = []
        for index in range(trials):
            trial = study.ask()
            tried.append(best | dict(suggest(trial)))
            scores = bench.score(f"{phase}-{index}", tried[-1])
            study.tell(trial, scores["ROC AUC"])
            values = ", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in trial.params.items())
            rows.append({"Phase": phase, "Trial": index, **scores, "Values": values})
        best = tried[study.best_trial.number]
    frame = pd.DataFrame(rows)
    bench.write("prior-sweep", "The sweep over Tables 2 to 4. It selects and reports on the same datasets.", frame)
    return frame


def _graph(trial: optuna.Trial) -> Iterator[tuple[str, Any]]:
    yield "prior.layers.low", trial.suggest_int("layers low", 2, 6)
    yield "prior.layers.high", trial.suggest_int("layers high", 8, 20)
    yield "prior.hidden.low", trial.suggest_int("hidden low", 4, 64)
    yield "prior.hidden.high", trial.suggest_int("hidden high", 96, 320)
    yield "prior.noise_std.low", trial.suggest_float("noise low", 1e-4, 0.03, log=True)
    yield "prior.noise_std.high", trial.suggest_float("noise high", 0.08, 0.8, log=True)
    yield "prior.categorical_probability", trial.suggest_float("categorical", 0, 1)


def _several(trial: optuna.Trial) -> Iterator[tuple[str, Any]]:
    fewest = trial.suggest_int("SCMs low", 1, 5)
    yield "prior.scms", "distributed"
    yield "prior.scm_count", [fewest, max(fewest, trial.suggest_int("SCMs high", 2, 5))]
    yield from _graph(trial)


def _single(trial: optuna.Trial) -> Iterator[tuple[str, Any]]:
    yield "prior.scms", "shared"
    yield from _graph(trial)


def _training(trial: optuna.Trial) -> Iterator[tuple[str, Any]]:
    # Table 4's "null" keeps the recipe's own rate.
    if rate := trial.suggest_categorical("learning rate", [None, 3e-3, 1e-3, 3e-4, 1e-4]):
        yield "training.learning_rate", rate
    yield "training.warmup_share", trial.suggest_categorical("warm-up epochs", [0, 5, 10, 20]) / PAPER_EPOCHS
    yield "training.clip_norm", trial.suggest_categorical("clip norm", [0.5, 1.0, 2.0])
