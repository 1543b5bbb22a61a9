"""A target column as codes or z-scores, and the network's output as labels, means and quantiles."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.pfn.batch import NUMERIC
from tabpfn_mt.models.pfn.features import Standardiser, as_floats, content, sorted_levels
from tabpfn_mt.models.pfn.kernel.decoder import QUANTILE_SCORES

MOST_CLASSES = 100
# Prices and counts get no negative predictions, once this many labels show that the target is of that kind.
ROWS_TO_TRUST_A_SIGN = 20
# A value that this share of the labels has, such as a count of 0, takes the quantiles that fall near it.
TIE_SHARE, TIE_ROWS, TIE_REACH_IN_DEVIATIONS = 0.1, 5, 0.05
FOR_NUMBERS = "use TabPFNMTRegressor for numeric targets, or TabPFNMT for a mix"


@dataclass(frozen=True)
class ClassTarget:
    name: Hashable
    dtype: Any
    labels: np.ndarray
    # The network sees classes in their natural order, which `labels`, sorted as scikit-learn does, need not be.
    position: np.ndarray

    @classmethod
    def fit(cls, column: pd.Series) -> "ClassTarget":
        if content(column) == "numbers" and (np.nan_to_num(as_floats(column), posinf=0.5, neginf=0.5) % 1).any():
            raise UserError(f"Unknown label type: target {column.name!r} is continuous; {FOR_NUMBERS}")
        natural = sorted_levels(column)
        if len(natural) > MOST_CLASSES:
            raise UserError(
                f"target {column.name!r} has {len(natural)} classes, and the limit is {MOST_CLASSES}; {FOR_NUMBERS}"
            )
        labels = sorted_levels(pd.Series(np.asarray(natural)).infer_objects())
        return cls(
            column.name, column.dtype, np.asarray(labels), natural.astype(object).get_indexer(labels.astype(object))
        )

    @property
    def classes(self) -> int:
        return len(self.labels)

    @property
    def is_constant(self) -> bool:
        return self.classes == 1

    def encode(self, column: pd.Series) -> np.ndarray:
        index = pd.Index(self.labels, dtype=object).get_indexer(column.astype(object))
        return np.where(index < 0, np.nan, self.position[index])

    def constant_output(self, rows: int) -> np.ndarray:
        return np.ones((rows, 1))

    def probabilities(self, output: np.ndarray) -> np.ndarray:
        return output[:, self.position] / output.sum(1, keepdims=True)

    def predict(self, output: np.ndarray) -> np.ndarray:
        return self.labels[self.probabilities(output).argmax(1)]


@dataclass(frozen=True)
class Ties:
    """The network's quantiles are continuous. One that just misses a common value would leave all its rows out."""

    values: np.ndarray
    reach: np.ndarray

    @classmethod
    def fit(cls, labels: np.ndarray, deviation: float) -> "Ties | None":
        values, counts = np.unique(labels, return_counts=True)
        common = counts >= max(TIE_SHARE * len(labels), TIE_ROWS)
        if not common.any():
            return None
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        reach = np.maximum(np.minimum(gaps[:-1], gaps[1:]) / 2, TIE_REACH_IN_DEVIATIONS * deviation)
        return cls(values[common], reach[common])

    def snap(self, quantiles: np.ndarray) -> np.ndarray:
        nearest = np.searchsorted((self.values[:-1] + self.values[1:]) / 2, quantiles)
        return np.where(abs(quantiles - self.values[nearest]) <= self.reach[nearest], self.values[nearest], quantiles)


@dataclass(frozen=True)
class NumericTarget:
    name: Hashable
    standardise: Standardiser
    floor: float
    ties: Ties | None = None
    classes: int = NUMERIC
    dtype: str = "float64"

    @classmethod
    def fit(cls, column: pd.Series) -> "NumericTarget":
        try:
            values = as_floats(column)
        except UserError as error:
            raise UserError(f"{error}; use TabPFNMTClassifier for class targets, or TabPFNMT for a mix") from error
        if content(column) in ("moments", "durations"):
            raise UserError(f"target {column.name!r} holds {content(column)}; turn them into numbers first")
        if np.isinf(values).any():
            raise UserError(f"target {column.name!r} contains infinity")
        known = values[~np.isnan(values)]
        never_negative = len(known) >= ROWS_TO_TRUST_A_SIGN and known.min() >= 0
        standardise = Standardiser.fit(values)
        return cls(column.name, standardise, 0 if never_negative else -np.inf, Ties.fit(known, standardise.std))

    @property
    def is_constant(self) -> bool:
        return self.standardise.std == 0

    def encode(self, column: pd.Series) -> np.ndarray:
        return self.standardise(as_floats(column))

    def constant_output(self, rows: int) -> np.ndarray:
        return np.zeros((rows, 1 + len(QUANTILE_SCORES)))

    def predict(self, output: np.ndarray) -> np.ndarray:
        return self._in_units(output[:, 0])

    def quantiles(self, output: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Linear in the normal score between the network's quantiles, so the outer tails are Gaussian."""
        z = make_interp_spline(QUANTILE_SCORES.numpy(), output[:, 1:], k=1, axis=1)(ndtri(levels))
        return self.ties.snap(self._in_units(z)) if self.ties else self._in_units(z)

    def _in_units(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(self.standardise.mean + self.standardise.std * z, self.floor)


Target = ClassTarget | NumericTarget
