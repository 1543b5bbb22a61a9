"""Scores on real tables, shown while pretraining. They never enter the loss or choose a checkpoint.

The tables are scikit-learn's own, so that a machine with no Parquet reader and no network has them.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.estimators import TabPFNMTClassifier, TabPFNMTRegressor

MEMBERS = 2


def _class_tables() -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    for load in (datasets.load_iris, datasets.load_wine, datasets.load_digits):
        X, y = load(return_X_y=True, as_frame=True)
        yield X[:600], y[:600].to_frame()
    for X, targets in _tables_with_features_as_targets():
        yield X, targets.apply(pd.qcut, q=3, labels=False)


def _tables_with_features_as_targets() -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    for load, names in (
        (datasets.load_wine, ["alcohol", "flavanoids", "hue", "proline"]),
        (datasets.load_diabetes, ["bmi", "bp", "s2", "target"]),
    ):
        frame = load(as_frame=True).frame
        yield frame.drop(columns=names), frame[names]


def validation_scores(checkpoint: Path, device: str) -> dict[str, float]:
    aucs = []
    for X, Y in _class_tables():
        X_train, X_test, Y_train, Y_test = train_test_split(X, Y, test_size=0.4, random_state=0)
        output = TabPFNMTClassifier(MEMBERS, checkpoint, device).fit(X_train, Y_train).predict_proba(X_test)
        pairs = zip(Y_test.to_numpy().T, output if isinstance(output, list) else [output], strict=True)
        aucs.append(np.mean([roc_auc_score(truth, proba, multi_class="ovo") for truth, proba in pairs]))
    scores = {"roc_auc": float(np.mean(aucs))}
    if Checkpoint.load(checkpoint).recipe.network.kind != "paper":
        splits = (
            train_test_split(*table, test_size=0.4, random_state=0) for table in _tables_with_features_as_targets()
        )
        model = TabPFNMTRegressor(MEMBERS, checkpoint, device)
        scores["r2"] = float(np.mean([model.fit(a, Y_a).score(b, Y_b) for a, b, Y_a, Y_b in splits]))
    return scores
