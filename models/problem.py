"""What the runner hands to a model, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

Params = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """One fit. Columns are typed as in `Dataset`. It holds no test label."""

    X_train: pd.DataFrame
    Y_train: pd.DataFrame
    X_test: pd.DataFrame
    seed: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """One array per target: (rows, levels) probabilities over all of `Y_train[t].cat.categories`, or (rows,) values."""

    predictions: list[np.ndarray]
    fit_seconds: float
    predict_seconds: float


@dataclass(frozen=True)
class Resources:
    device: str = "cpu"
    threads: int = 1


class Fitter(Protocol):
    """Built once as `Fitter(problems, resources)`, so that all trials share its preprocessing."""

    def run(self, params: Params, members: Sequence[int]) -> list[Outcome]:
        """Fit and predict `problems[i]` for each i in `members`. Empty `params` are the model's defaults."""
