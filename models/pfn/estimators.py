"""TabPFN-MT as scikit-learn estimators.

All three take `n_estimators` (None: 1 for the default network, 32 for the paper's), `checkpoint` (a shipped name or
a path), `device` and `random_state`.
"""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tabpfn_mt.datasets.errors import unknown
from tabpfn_mt.models.pfn.base_estimator import PriorFittedEstimator
from tabpfn_mt.models.pfn.features import content
from tabpfn_mt.models.pfn.targets import ClassTarget, NumericTarget, Target

MOST_INTEGER_CLASSES = 10


class TabPFNMTClassifier(ClassifierMixin, PriorFittedEstimator):
    """One or several class targets. With several, `classes_` and `predict_proba` are lists with an entry for each."""

    score = PriorFittedEstimator.score

    def _fit_targets(self, Y: pd.DataFrame) -> list[Target]:
        return [ClassTarget.fit(column) for _, column in Y.items()]

    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        check_is_fitted(self)
        return _one_or_list([target.labels for target in self._targets if isinstance(target, ClassTarget)])

    def predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        return _one_or_list([target.probabilities(output) for target, output in self._outputs(X)])

    def predict(self, X: Any) -> np.ndarray:
        return self._joined([target.predict(output) for target, output in self._outputs(X)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TabPFNMTRegressor(RegressorMixin, PriorFittedEstimator):
    """One or several numeric targets, each with its whole predictive distribution."""

    score = PriorFittedEstimator.score

    def _fit_targets(self, Y: pd.DataFrame) -> list[Target]:
        return [NumericTarget.fit(column) for _, column in Y.items()]

    def predict(self, X: Any) -> np.ndarray:
        """The predictive means."""
        return self._joined([target.predict(output) for target, output in self._outputs(X)])

    def predict_median(self, X: Any) -> np.ndarray:
        return self._quantiles(X, 0.5)[..., 0]

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.05, 0.5, 0.95)) -> np.ndarray:
        """(rows, targets, quantiles), or (rows, quantiles) after a one-dimensional `y`."""
        return self._quantiles(X, quantiles)


class TabPFNMT(PriorFittedEstimator):
    """Class and numeric targets together.

    Floats, and integers with more than 10 values, are numeric; the rest are classes. `target_kinds` overrides that
    by a target's name (its position, for an array), as in `{"rooms": "numeric", "code": "class"}`.
    """

    def __init__(
        self,
        n_estimators: int | None = None,
        checkpoint: str | Path | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        target_kinds: Mapping[Hashable, Literal["class", "numeric"]] | None = None,
    ) -> None:
        super().__init__(n_estimators, checkpoint, device, random_state)
        self.target_kinds = target_kinds

    def _fit_targets(self, Y: pd.DataFrame) -> list[Target]:
        told = self.target_kinds or {}
        for name, kind in told.items():
            if name not in Y.columns:
                raise unknown("target", str(name), map(str, Y.columns))
            if kind not in ("class", "numeric"):
                raise unknown("target kind", str(kind), ["class", "numeric"])
        return [
            (ClassTarget if told.get(name, _kind(column)) == "class" else NumericTarget).fit(column)
            for name, column in Y.items()
        ]

    @property
    def classes_(self) -> Any:
        """A list with an entry per target, None for a numeric one; after a one-dimensional `y`, that one entry."""
        check_is_fitted(self)
        labels = [target.labels if isinstance(target, ClassTarget) else None for target in self._targets]
        return labels[0] if self._flat else labels

    def predict(self, X: Any) -> pd.DataFrame:
        """The likeliest classes and the means, under the targets' names and, for classes, their types."""
        columns = [pd.Series(t.predict(output), name=t.name).astype(t.dtype) for t, output in self._outputs(X)]
        frame = pd.concat(columns, axis=1)
        return frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame

    def predict_proba(self, X: Any) -> Any:
        """Arranged like `classes_`."""
        parts = [t.probabilities(output) if isinstance(t, ClassTarget) else None for t, output in self._outputs(X)]
        return parts[0] if self._flat else parts

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.05, 0.5, 0.95)) -> np.ndarray:
        """(rows, targets, quantiles), with NaN for class targets; (rows, quantiles) after a one-dimensional `y`."""
        return self._quantiles(X, quantiles)


def _kind(column: pd.Series) -> str:
    whole = pd.api.types.infer_dtype(column, skipna=True) == "integer"
    few = whole and column.nunique() <= MOST_INTEGER_CLASSES
    return "class" if few or content(column) == "levels" else "numeric"


def _one_or_list(parts: list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    return parts if len(parts) > 1 else parts[0]
