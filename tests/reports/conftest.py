"""Run folders with made-up scores, for tests and layout checks only."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tabpfn_mt.reports import page

JOINT = {"tabpfn-mt", "tabpfn-mt-paper", "mt-mlp", "mmoe", "ple", "stem", "multitab", "xgboost-multi"}
CLASS_METRICS = ("roc_auc", "accuracy", "f1", "log_loss", "ece")
SCORE_COLUMNS = ["dataset", "suite", "model", "seed", "fold", "target", "metric", "value"]


def made_up_run(folder, models, suites, folds=2, seeds=1, noise=0.02):
    """Each model is 0.01 worse than the last. `suites` maps a name to (datasets, targets, datasets per source)."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    datasets, scores = [], []
    skill = {name: -0.3 if name == "majority" else -0.01 * place for place, name in enumerate(models)}
    for suite, (count, targets, per_source) in suites.items():
        metrics = ("r2", "rmse") if suite == "regression" else CLASS_METRICS
        for number in range(count):
            name, source = f"{suite}-{number}", f"{suite}-source-{number // per_source}"
            datasets.append((name, suite, source, 100 + 10 * number, 8, targets, "Made up", "none", "", True))
            axes = [models, range(seeds), range(folds), [f"y{t}" for t in range(targets)], metrics]
            rows = pd.MultiIndex.from_product(axes, names=SCORE_COLUMNS[2:7]).to_frame(index=False)
            level = {model: 0.85 + skill[model] + rng.normal(0, noise) for model in models}
            value = rows["model"].map(level) + rng.normal(0, noise / 2, len(rows))
            value = value.where(~rows["metric"].isin(["log_loss", "ece", "rmse"]), 1 - value)
            scores.append(rows.assign(dataset=name, suite=suite, value=value)[SCORE_COLUMNS])
    scores = pd.concat(scores)
    cells = scores[SCORE_COLUMNS[:5]].drop_duplicates()
    seconds = cells["model"].map({name: 10 ** rng.uniform(-1, 2) for name in models})
    bins = [
        (d[0], m, b, 10 + b, b / 10 + 0.05, b / 10 + 0.05 + skill[m])
        for d, m, b in product(datasets, models, range(3, 10))
    ]
    about = ["dataset", "suite", "source", "rows", "features", "targets", "credit", "licence", "note", "bundled"]
    files = {
        "scores": scores,
        "timings": cells.assign(tune_seconds=seconds, fit_seconds=seconds / 10, predict_seconds=0.01),
        "datasets": pd.DataFrame(datasets, columns=about),
        "models": pd.DataFrame(
            [(name, name in JOINT, name != "majority", "") for name in models],
            columns=["model", "joint", "ranked", "unavailable"],
        ),
        "calibration": pd.DataFrame(bins, columns=["dataset", "model", "bin", "count", "confidence", "accuracy"]),
    }
    for name, table in files.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    protocol = {
        "folds": folds,
        "seeds": seeds,
        "trials": 2,
        "inner_folds": 3,
        "tuning": "random",
        "default_first": True,
    }
    (folder / "config.json").write_text(json.dumps({"preset": "made-up", "protocol": protocol}))
    return folder


def made_up_costs(folder, models):
    """Joint models cost 5% more per target; the others grow linearly. The gain falls fastest at correlation 0.2."""
    folder.mkdir(parents=True, exist_ok=True)
    points = [
        (name, name in JOINT, targets, 2**place * (1 + 0.05 * (targets - 1) if name in JOINT else targets))
        for (place, name), targets in product(enumerate(models), range(1, 6))
    ]
    costs = pd.DataFrame(points, columns=["model", "joint", "targets", "cost"])
    cost = costs.pop("cost")
    costs.assign(flops=1e9 * cost).to_csv(folder / "flops.csv", index=False)
    repeats = [
        costs.assign(repeat=repeat, tune_seconds=cost * factor, fit_seconds=cost * factor / 10, predict_seconds=0)
        for repeat, factor in enumerate([1, 50, 0.9])
    ]
    pd.concat(repeats).to_csv(folder / "times.csv", index=False)
    gains = pd.DataFrame(
        product(models[:2], range(1, 6), (0.2, 0.4, 0.6, 0.8), range(3)),
        columns=["model", "targets", "correlation", "seed"],
    )
    gain = 5 - gains["targets"] * (1 - gains["correlation"]) + gains["seed"] / 3
    gains.assign(gain=gain).to_csv(folder / "gains.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def make_run():
    return made_up_run


@pytest.fixture(scope="session")
def make_costs():
    return made_up_costs


@pytest.fixture
def undrawn(monkeypatch):
    """Empty figure files. Drawing takes most of a report's time, and test_report.py covers it."""

    def touch(figure, stem, footnote):
        stem.parent.mkdir(exist_ok=True)
        paths = [stem.with_suffix(suffix) for suffix in (".png", ".pdf")]
        for path in paths:
            path.touch()
        return paths

    monkeypatch.setattr(page, "save", touch)
