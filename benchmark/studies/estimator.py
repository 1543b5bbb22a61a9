"""The model card's own measurements: `python -m tabpfn_mt.benchmark.studies.estimator speed|scale|transfer`."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import typer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from tabpfn_mt.benchmark import metrics
from tabpfn_mt.datasets import catalog
from tabpfn_mt.datasets.synthetic import multitab
from tabpfn_mt.models import TabPFNMTClassifier

app = typer.Typer(add_completion=False)
HIDDEN_SHARE = 0.8


def _seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _aucs(model: TabPFNMTClassifier, X: pd.DataFrame, Y: pd.DataFrame) -> list[float]:
    output, classes = model.predict_proba(X), model.classes_
    pairs = zip(output, classes, strict=True) if isinstance(output, list) else [(output, classes)]
    aucs = []
    for (_, truth), (probabilities, labels) in zip(Y.items(), pairs, strict=True):
        padded = pd.DataFrame(probabilities, columns=labels).reindex(columns=truth.cat.categories, fill_value=0.0)
        aucs.append(metrics.score(truth, padded.to_numpy())["roc_auc"])
    return aucs


@app.command()
def speed(checkpoint: str = "tabpfn-mt", repeats: int = 7) -> None:
    """Fit on 800 rows of 50 features and predict 200, against default random forests on the same cores."""
    table = multitab(1000, 50, 5)
    X, X_test, Y = table.X[:800], table.X[800:], table.Y[:800]

    def ours(targets: int) -> None:
        TabPFNMTClassifier(checkpoint=checkpoint).fit(X, Y.iloc[:, :targets]).predict_proba(X_test)

    def forests() -> None:
        for _, y in Y.items():
            RandomForestClassifier(n_jobs=torch.get_num_threads()).fit(X, y).predict_proba(X_test)

    work: dict[str, Callable[[], None]] = {
        "1 target": partial(ours, 1),
        "5 targets": partial(ours, 5),
        "5 random forests": forests,
    }
    rounds = [{name: _seconds(job) for name, job in work.items()} for _ in range(repeats + 1)][1:]
    for name in work:
        print(f"{name}: {statistics.median(one[name] for one in rounds):.2f} s")


@app.command()
def scale(checkpoint: str = "tabpfn-mt", test_rows: int = 100_000) -> None:
    """Quality, time and the process's peak memory as the training rows grow, then for many test rows."""
    table = multitab(12_000, 50, 5, classes=3)

    def report(what: str, seconds: float) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{what}: {seconds:.1f} s, peak {peak / 1e9:.2f} GB", flush=True)

    model = TabPFNMTClassifier(checkpoint=checkpoint).fit(table.X[:800], table.Y[:800])
    many = table.X.sample(test_rows, replace=True, random_state=0)
    report(f"predict {test_rows:,} rows from 800", _seconds(partial(model.predict_proba, many)))
    for rows in (1000, 2500, 5000, 10_000):
        seconds = _seconds(partial(model.fit, table.X[:rows], table.Y[:rows]))
        auc = np.mean(_aucs(model, table.X[10_000:], table.Y[10_000:]))
        report(f"fit {rows:,} rows, ROC AUC {auc:.4f}", seconds)


@app.command()
def transfer(checkpoint: str = "tabpfn-mt") -> None:
    """Joint against separate prediction of each target, with all of its labels and with 80% of them hidden."""
    rows, model = [], TabPFNMTClassifier(checkpoint=checkpoint)
    widest = {ref.source: ref for ref in sorted(catalog.select(suites=["derived", "native"]), key=lambda r: r.name)}
    for ref in widest.values():
        table = ref.load()
        X, X_test, Y, Y_test = train_test_split(table.X[:1000], table.Y[:1000], test_size=0.3, random_state=0)
        joint = _aucs(model.fit(X, Y), X_test, Y_test)
        for index, name in enumerate(Y):
            shown = np.random.default_rng(index).permutation(len(Y)) >= HIDDEN_SHARE * len(Y)
            scarce = Y.assign(**{name: Y[name].where(shown)})
            rows.append(
                {
                    "table": ref.name,
                    "joint": joint[index],
                    "separate": _aucs(model.fit(X, Y[name]), X_test, Y_test[[name]])[0],
                    "hidden, joint": _aucs(model.fit(X, scarce), X_test, Y_test)[index],
                    "hidden, alone": _aucs(model.fit(X[shown], Y[name][shown]), X_test, Y_test[[name]])[0],
                }
            )
    tables = pd.DataFrame(rows).groupby("table").mean()
    wins = (tables["hidden, joint"] > tables["hidden, alone"]).sum()
    print(f"{tables.round(3)}\n\nMean ROC AUC:\n{tables.mean().round(4).to_string()}")
    print(f"With labels hidden, joint wins on {wins} of {len(tables)} tables.")


if __name__ == "__main__":
    app()
