from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner
from xgboost import XGBRegressor

from tabpfn_mt.benchmark.cli import build_app
from tabpfn_mt.benchmark.cost.ledger import open_ledger
from tabpfn_mt.benchmark.preset import read_settings
from tabpfn_mt.benchmark.studies import xgboost_grid
from tabpfn_mt.benchmark.studies.xgboost_grid import PRESET, Fit, Study, assign_folds, choose, run_study, score_fit
from tabpfn_mt.datasets import catalog
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.synthetic import multitab
from tabpfn_mt.reports.xgboost_study import write_study_report

STUDY = Study(datasets=["unused"], trees=[2, 8], depths=[1, 3], learning_rates=[0.6], folds=3)
_TABLE = multitab(rows=60, features=4, targets=2, noise=1, classes=None)
DATASET = Dataset("jura", "regression", _TABLE.X, (_TABLE.Y * [1, 300]).set_axis(["Cd", "Co"], axis=1), "jura")
FOLDS = assign_folds(60, STUDY)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    with open_ledger(folder) as ledger:
        return folder, run_study([DATASET], STUDY, ledger, nested=True, jobs=1)


def test_the_preset_is_the_reports_grid(tmp_path, monkeypatch):
    monkeypatch.setenv("TABPFN_MT_CACHE", str(tmp_path))
    study = read_settings(PRESET, Study)
    assert len(list(product(study.trees, study.depths, study.learning_rates))) == 72 and study.folds == 5
    assert sorted(ref.name.split("-")[0] for ref in catalog.select(names=study.datasets)) == ["atp1d", "enb", "jura"]


def test_the_command_runs_another_grid_on_a_bundled_table(tmp_path, undrawn):
    (tmp_path / "grid.toml").write_text('datasets = ["slump"]\ntrees = [5]\ndepths = [2]\nlearning_rates = [0.3]\n')
    command = ["xgboost-study", "--preset", str(tmp_path / "grid.toml"), "--out", str(tmp_path), "--no-nested"]
    CliRunner().invoke(build_app(), [*command, "--jobs", "2"], catch_exceptions=False)
    chosen = pd.read_csv(tmp_path / "chosen.csv")
    assert len(chosen) == 4 * 5 * 3 and set(chosen["selection"]) == {"same folds"} and chosen["r2"].mean() > 0


def test_the_first_trees_of_one_fit_equal_a_smaller_fit_with_scalers_on_the_training_rows():
    trees = XGBRegressor(n_estimators=2, max_depth=3, learning_rate=0.6, multi_strategy="multi_output_tree", n_jobs=1)
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), trees), transformer=StandardScaler())
    predicted = cross_val_predict(model, DATASET.X, DATASET.Y, cv=KFold(3, shuffle=True, random_state=0))
    expected = r2_score(DATASET.Y[FOLDS == 1], predicted[FOLDS == 1], multioutput="raw_values")
    assert score_fit(DATASET, STUDY, Fit((1,), True, True, 3, 0.6))[0][0] == pytest.approx(expected, abs=1e-5)


def test_both_selections_are_scikit_learns_grid_search(finished):
    X, y = DATASET.X.to_numpy(), DATASET.Y["Co"].to_numpy()
    grid = {"n_estimators": STUDY.trees, "max_depth": STUDY.depths}
    search = GridSearchCV(XGBRegressor(learning_rate=0.6, n_jobs=1), grid, cv=LeaveOneGroupOut())
    own = finished[1].query("target == 'Co' and not joint and not standardised").set_index(["selection", "fold"])["r2"]
    assert own["same folds"].mean() == pytest.approx(search.fit(X, y, groups=FOLDS).best_score_, abs=1e-5)
    for fold in range(3):
        train = fold != FOLDS
        search.fit(X[train], y[train], groups=FOLDS[train])
        assert own["nested", fold] == pytest.approx(search.score(X[~train], y[~train]), abs=1e-5)


def test_a_joint_model_is_chosen_by_the_clipped_norm():
    mean_r2 = np.array([[0.1, -5.0], [0.6, 0.6], [0.9, -0.1]])
    assert (list(choose(mean_r2, joint=True)), list(choose(mean_r2, joint=False))) == ([2, 2], [2, 1])


def test_a_rerun_fits_nothing(finished, monkeypatch):
    monkeypatch.setattr(xgboost_grid, "score_fit", None)
    with open_ledger(finished[0]) as ledger:
        pd.testing.assert_frame_equal(run_study([DATASET], STUDY, ledger, nested=True, jobs=1), finished[1])


def test_class_targets_are_refused(tmp_path):
    with open_ledger(tmp_path) as ledger, pytest.raises(UserError, match="numeric targets"):
        run_study([multitab(rows=60, features=4)], STUDY, ledger, nested=False, jobs=1)


def test_the_report_sets_both_figures_beside_the_published_value(finished, tmp_path):
    write_study_report(finished[1], STUDY.describe(), tmp_path)
    row = pd.read_csv(tmp_path / "tables" / "r2.csv", index_col=0).loc["jura Co"]
    nested = finished[1].query("target == 'Co' and joint and not standardised and selection == 'nested'")["r2"].mean()
    assert (row["multi: report"], row["multi: nested"]) == (0.67, pytest.approx(nested, abs=6e-4))
    assert (tmp_path / "figures" / "figure-1-jura.pdf").is_file()


@pytest.mark.parametrize(("lead", "expected"), [(0.0002, ["0 of 2", 2]), (0.01, ["2 of 2", 0]), (-0.01, ["0 of 2", 0])])
def test_a_gap_too_small_to_print_is_a_tie(finished, lead, expected, tmp_path, undrawn):
    write_study_report(finished[1].assign(r2=0.9 + lead * finished[1]["joint"]), STUDY.describe(), tmp_path)
    findings = pd.read_csv(tmp_path / "tables" / "findings.csv")
    assert list(findings.loc[0, ["Multi-task ahead: here", "Multi-task ahead: tied"]]) == expected


def test_copied_columns_are_dropped_without_changing_a_score():
    X = pd.concat([DATASET.X, DATASET.X.add_suffix(" again")], axis=1)
    trees = XGBRegressor(n_estimators=8, max_depth=3, learning_rate=0.6, n_jobs=1)
    predicted = trees.fit(X[FOLDS != 1], DATASET.Y[FOLDS != 1]).predict(X[FOLDS == 1])
    scores = score_fit(Dataset("twice", "regression", X, DATASET.Y, "twice"), STUDY, Fit((1,), False, False, 3, 0.6))
    assert scores[0][1] == pytest.approx(r2_score(DATASET.Y[FOLDS == 1], predicted, multioutput="raw_values"), abs=1e-5)
