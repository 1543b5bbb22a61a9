"""scikit-learn's random forest, grown by its own tree builder without the Python around each tree.

The official forest clones an estimator, validates the labels and builds two random generators for every tree. On a
small table that costs several times more than growing it. The trees here are the same, bit for bit.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn
from sklearn.tree import _criterion, _splitter, _tree

from tabpfn_mt.models.estimator_fitter import EstimatorFitter, Predictor, Prepared

# The builder is private, so any other release takes the official path until the tests have passed on it.
CHECKED_RELEASE = "1.9."
WHOLE_NUMBERS = ("n_estimators", "min_samples_split", "min_samples_leaf")
HANDLED = {*WHOLE_NUMBERS, "max_depth", "max_features", "random_state", "n_jobs"}
MAX_INT32 = np.iinfo(np.int32).max


class ForestFitter(EstimatorFitter):
    def fit(self, estimator: Any, data: Prepared) -> Predictor:
        if not _has_fast_path(estimator):
            return super().fit(estimator, data)
        estimator._validate_params()
        y = np.ascontiguousarray(data.y.reshape(len(data.y), -1), dtype=np.float64)
        classes = y.max(axis=0).astype(np.intp) + 1 if data.role == "classifier" else None
        # The splitter reads one feature at a time.
        trees = list(_grow(estimator, np.asfortranarray(data.X.train, dtype=np.float32), y, classes))

        def predict() -> list[np.ndarray]:
            X = np.ascontiguousarray(data.X.test, dtype=np.float32)
            mean: Any = sum(tree.value.take(tree.apply(X), axis=0) for tree in trees) / len(trees)
            if classes is None:
                return list(mean[:, :, 0].T)
            return [mean[:, target, :count] for target, count in enumerate(classes)]

        return predict


def _has_fast_path(forest: Any) -> bool:
    defaults = vars(type(forest)())
    return (
        sklearn.__version__.startswith(CHECKED_RELEASE)
        and forest.n_jobs == 1
        # Compared as text, because 1.0 means every feature and 1 means one.
        and repr(forest.max_features) in ("'sqrt'", "'log2'", "None", "1.0")
        and all(type(getattr(forest, name)) is int for name in WHOLE_NUMBERS)
        and all(value == defaults[name] for name, value in forest.get_params().items() if name not in HANDLED)
    )


def _grow(forest: Any, X: np.ndarray, y: np.ndarray, classes: np.ndarray | None) -> Iterator[Any]:
    (rows, features), targets = X.shape, y.shape[1]
    subsets = {"sqrt": int(np.sqrt(features)), "log2": int(np.log2(features))}
    tried = max(1, subsets.get(str(forest.max_features), int(features)))
    criterion = _criterion.MSE(targets, rows) if classes is None else _criterion.Gini(targets, classes)
    generator = np.random.RandomState(forest.random_state)
    builder = _tree.DepthFirstTreeBuilder(
        _splitter.BestSplitter(criterion, tried, forest.min_samples_leaf, 0.0, generator, None),
        max(forest.min_samples_split, 2 * forest.min_samples_leaf),
        forest.min_samples_leaf,
        0.0,
        forest.max_depth or MAX_INT32,
        0.0,
    )
    missing = np.isnan(X).any(axis=0)
    outputs = np.ones(targets, dtype=np.intp) if classes is None else classes
    for seed in generator.randint(MAX_INT32, size=forest.n_estimators).tolist():
        # The bootstrap and the splitter each start from the tree's seed.
        generator.seed(seed)
        weights = np.bincount(generator.randint(0, rows, rows), minlength=rows).astype(np.float64)
        generator.seed(seed)
        tree = _tree.Tree(features, outputs, targets)
        builder.build(tree, X, y, weights, missing if missing.any() else None)
        yield tree
