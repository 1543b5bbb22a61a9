"""The committed reference run is whole, and the README shows what it scored."""

from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
RUN = ROOT / "results" / "reference"


@pytest.fixture(scope="module")
def areas():
    """ROC AUC by dataset and model, worked out apart from the report."""
    scores = pd.read_csv(RUN / "scores.csv").query("metric == 'roc_auc'")
    by_target = scores.groupby(["dataset", "model", "target"]).value.mean()
    return by_target.groupby(["dataset", "model"]).mean().unstack()


def test_the_readme_has_the_leaderboard_of_the_run(areas):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    table = (RUN / "report" / "tables" / "leaderboard-classification.md").read_text(encoding="utf-8")
    rows = {line.split()[1]: line for line in table.splitlines() if line.startswith("|")}
    assert "\n".join(rows.values()) in readme
    for model, mean in areas.mean().items():
        assert f"{mean:.3f}" in rows[model].split("|")[2]


def test_no_baseline_is_a_straw_man(areas):
    means = areas.mean()
    neural = pd.read_csv(RUN / "models.csv").query("family == 'neural'").model
    assert len(neural) == 9
    assert (means[neural] > means["random-forest"] - 0.04).all()
    assert (means.drop("majority") > means["majority"]).all()


def test_the_run_is_whole_and_small():
    folds = pd.read_csv(RUN / "timings.csv").groupby(["dataset", "model"]).size()
    assert set(folds) == {5} and len(folds.index.levels[0]) >= 20
    assert pd.read_csv(RUN / "failures.csv").empty
    assert sum(path.stat().st_size for path in RUN.rglob("*") if path.is_file()) < 5_000_000
