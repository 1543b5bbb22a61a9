"""What one cell (a dataset, a model, a seed and an outer fold) leaves behind."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np


class SearchRecord(TypedDict):
    """`losses[trial]` has one entry per inner fold that the trial reached. `target` is None for a joint search."""

    target: str | None
    chosen: int
    losses: list[list[float]]
    seconds: list[float]


@dataclass(frozen=True, eq=False)
class Result:
    fold: int
    test_rows: np.ndarray
    predictions: dict[str, np.ndarray]
    scores: dict[str, dict[str, float]]
    calibration: np.ndarray
    configurations: list[dict[str, Any]]
    searches: list[SearchRecord]
    tune_seconds: float
    fit_seconds: float
    predict_seconds: float
    device: str


@dataclass(frozen=True)
class Failure:
    fold: int
    cause: str
    detail: str = ""


Record = Result | Failure
