"""The metrics that a run may hold, and how each is read."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    higher_is_better: bool = True

    def oriented(self, scores: pd.DataFrame) -> pd.DataFrame:
        """The scores with higher always better, which is what every statistic takes."""
        return scores if self.higher_is_better else -scores


ROC_AUC = Metric("roc_auc", "ROC AUC")
ACCURACY = Metric("accuracy", "Accuracy")
F1 = Metric("f1", "F1")
LOG_LOSS = Metric("log_loss", "Log loss", higher_is_better=False)
ECE = Metric("ece", "Calibration error", higher_is_better=False)
R2 = Metric("r2", "R²")
RMSE = Metric("rmse", "RMSE", higher_is_better=False)

# The first metric of a task that a run holds orders its leaderboard.
TASKS = {"classification": (ROC_AUC, ACCURACY, F1, LOG_LOSS, ECE), "regression": (R2, RMSE)}
