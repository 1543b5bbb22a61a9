"""What the TabPFN-MT paper (Cureton and Armanfard, arXiv 2605.20234) prints. It is shown for comparison only."""

from functools import cache
from pathlib import Path

import pandas as pd

MODEL = "tabpfn-mt-paper"
MULTITASK_BASELINES = ("mt-mlp", "mmoe", "ple", "stem", "multitab")
SINGLE_TASK_PFNS = ("tabpfn-v1", "tabpfn-v2.6")
# Appendices G.2 and H.2.
PROTOCOL = {"folds": 5, "seeds": 3, "trials": 25, "inner_folds": 3, "tuning": "random", "default_first": False}
# Table 6.
DATASETS = {"single-task": 61, "native": 11, "derived": 232, "subsampled": 40}
# Table 11: total time for five targets over that for one.
TIME_SCALING = {
    MODEL: 1.44,
    "mt-mlp": 1.67,
    "mmoe": 1.49,
    "ple": 1.85,
    "stem": 2.46,
    "multitab": 1.87,
    "st-mlp": 5.34,
    "xgboost": 4.94,
    "catboost": 4.72,
    "tab-transformer": 5.54,
    "ft-transformer": 5.95,
    "saint": 5.03,
    "tabpfn-v1": 4.96,
    "tabpfn-v2.6": 5.06,
}


@cache
def results() -> pd.DataFrame:
    """Tables 8 to 10: metric, model, suite, mean and rank."""
    return pd.read_csv(Path(__file__).with_name("published.csv"))


def models() -> list[str]:
    return list(results()["model"].unique())
