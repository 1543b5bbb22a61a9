from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.search import Search, draw_trials
from tabpfn_mt.benchmark.splits import assign_folds, inner_folds
from tabpfn_mt.benchmark.tuning import fit_folds
from tabpfn_mt.models import registry
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.spaces import log_uniform

RANDOM = Protocol(folds=3, trials=6, tuning="random")


def fit(dataset, model, protocol=RANDOM, folds=(0,), assignment=None):
    assignment = assign_folds(dataset.Y, protocol.folds, 0) if assignment is None else assignment
    return fit_folds(dataset, model, protocol, 0, assignment, folds)


def test_nested_tuning_equals_scikit_learns_grid_search(make_dataset):
    dataset, protocol = make_dataset(), Protocol(folds=3, trials=4, tuning="random", default_first=False)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = Model("logistic", pipeline, space={"logisticregression__C": log_uniform(1e-2, 1e2)}, features="frame")
    [result] = fit(dataset, model, protocol)
    test = assign_folds(dataset.Y, 3, 0) == 0
    grid = [{name: [value] for name, value in params.items()} for params in result.configurations]
    inner = PredefinedSplit(inner_folds(dataset.Y[~test], 3, 0, 0))
    for search, name in zip(result.searches, dataset.Y, strict=True):
        expected = GridSearchCV(pipeline, grid, cv=inner, scoring="neg_log_loss")
        expected.fit(dataset.X[~test], dataset.Y[name][~test])
        np.testing.assert_allclose(np.mean(search["losses"], axis=1), -expected.cv_results_["mean_test_score"])
        assert search["chosen"] == expected.best_index_
        np.testing.assert_allclose(result.predictions[name], expected.predict_proba(dataset.X[test]))
    assert len({search["chosen"] for search in result.searches}) == 2


def test_tuning_is_never_handed_a_test_row_and_no_model_a_test_label(make_dataset, toys):
    dataset, handed = make_dataset(), []

    def spy(model, problems, resources):
        handed.append(problems)
        return toys["toy"].fitted_by(model, problems, resources)

    [result] = fit(dataset, replace(toys["toy-tuned"], fitted_by=spy))
    test = set(dataset.X.a[result.test_rows])
    train = set(dataset.X.a) - test
    tuning, refit = handed
    assert (len(tuning), len(refit)) == (2 * 3, 2)
    for problem in tuning:
        assert set(problem.X_train.a) | set(problem.X_test.a) == train
        assert not set(problem.X_train.a) & set(problem.X_test.a)
    for problem in refit:
        assert (set(problem.X_train.a), set(problem.X_test.a), len(problem.Y_train)) == (train, test, len(train))


@pytest.mark.parametrize(("name", "tuning"), [("linear", "racing"), ("toy-stacked", "racing"), ("toy-joint", "random")])
def test_spoiling_the_test_rows_changes_no_trial_and_no_other_prediction(make_dataset, toys, name, tuning):
    """Covers the encoders, imputers and scalers too: any statistic of the test rows would move."""
    dataset, model = make_dataset(classes=(3, 0)), toys.get(name) or registry.get(name)
    if name == "linear":
        dataset.X["b"] = dataset.X.b.mask(dataset.X.index % 5 == 0)
        dataset.X["d"] = pd.Categorical(np.where(dataset.X.d > 0, "high", "low"))
    protocol, assignment = Protocol(folds=3, trials=3, tuning=tuning), assign_folds(dataset.Y, 3, 0)
    kept, *others = np.flatnonzero(assignment == 0)
    X, Y = dataset.X.copy(), dataset.Y.copy()
    X.loc[others, ["a", "b"]] = 1e3
    if name == "linear":
        X["d"] = X.d.cat.set_categories(["brand new", "high", "low"])
        X.loc[others, "d"] = "brand new"
    Y.loc[[kept, *others], "y0"], Y.loc[[kept, *others], "y1"] = "0", 1e6
    # All folds at once, as in a stack, where fold 0's test rows are the other members' training rows.
    clean, spoilt = (
        fit(each, model, protocol, (0, 1, 2), assignment)[0] for each in (dataset, replace(dataset, X=X, Y=Y))
    )
    assert clean.configurations == spoilt.configurations
    for before, after in zip(clean.searches, spoilt.searches, strict=True):
        assert before["chosen"] == after["chosen"]
        np.testing.assert_allclose(np.concatenate(before["losses"]), np.concatenate(after["losses"]), atol=1e-6)
    for target in Y:
        np.testing.assert_allclose(clean.predictions[target][0], spoilt.predictions[target][0], atol=1e-6)
    assert clean.scores["y1"]["rmse"] != spoilt.scores["y1"]["rmse"]


@pytest.mark.parametrize("tuning", ["random", "racing"])
def test_a_fold_chooses_the_same_alone_as_beside_others(make_dataset, toys, tuning):
    dataset, protocol = make_dataset(), Protocol(folds=3, trials=8, tuning=tuning)
    for together in fit(dataset, toys["toy-tuned"], protocol, (0, 1, 2)):
        [alone] = fit(dataset, toys["toy-tuned"], protocol, (together.fold,))
        assert (alone.searches, alone.scores) == (together.searches, together.scores)


def test_the_papers_budget_and_the_times(make_dataset, toys, watch):
    protocol = Protocol(tuning="random", default_first=False)
    [result] = fit(make_dataset(), watch.on(toys["toy-joint"]), protocol)
    assert len(watch.fits()) * protocol.folds * protocol.seeds == 1140
    assert (result.tune_seconds, result.fit_seconds, result.predict_seconds) == (75 * 0.375, 0.25, 0.125)
    assert all(result.configurations)


def test_the_default_comes_first_and_a_larger_budget_extends_the_same_draws(make_dataset, toys):
    dataset, space = make_dataset(), toys["toy-tuned"].space
    few, many = (draw_trials(dataset, space, Protocol(trials=trials), 0) for trials in (3, 9))
    assert few[0] == {}
    assert many[:3] == few
    assert draw_trials(dataset, space, Protocol(trials=3), 1)[1] != few[1]
    assert draw_trials(dataset, space, Protocol(trials=0, default_first=False), 0) == [{}]


def race(table, tuning="racing"):
    search = Search(Protocol(tuning=tuning))
    for losses in table:
        search.start_trial()
        for loss in losses:
            if search.running:
                search.report(loss, 1)
    return search


def test_racing_drops_hopeless_trials_and_chooses_among_the_finished():
    search = race([[5, 5, 5], [9, 0, 0], [4, 9, 0], [3, 4, 4], [np.inf] * 3])
    assert [len(losses) for losses in search.losses] == [3, 1, 2, 3, 1]
    assert search.best() == 3


def test_racing_goes_on_while_no_trial_has_succeeded():
    assert race([[1, 1, np.inf], [9, 9, 9]]).best() == 1
    assert race([[np.inf] * 3] * 2, "random").best() is None


def test_a_target_with_one_class_in_training_is_predicted_as_that_class(make_dataset, toys):
    dataset = make_dataset(classes=(2,))
    dataset.Y["y0"] = pd.Categorical(["yes"] + ["no"] * 59)
    fold = int(assign_folds(dataset.Y, 3, 0)[0])
    [result] = fit(dataset, toys["toy-tuned"], folds=(fold,))
    assert (result.predictions["y0"] == [1, 0]).all()
    assert result.scores["y0"]["roc_auc"] == 0.5
