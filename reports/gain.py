"""Multitask gain: equation 3 of the TabPFN-MT paper, after Maninis et al. (2019)."""

import pandas as pd

BASELINE = "st-mlp"


def multitask_gain(target_scores: pd.DataFrame, baseline: str, higher_is_better: bool = True) -> pd.DataFrame:
    """Percent by which each model improves on `baseline`, averaged over each dataset's targets.

    `target_scores` has a column per model and a (dataset, target) index. A target on which the baseline scores zero
    has no relative change and is left out for all models.
    """
    defined = target_scores[target_scores[baseline] > 0]
    change = defined.div(defined[baseline], axis=0) - 1
    return (100 if higher_is_better else -100) * change.groupby(level=0, observed=True).mean()
