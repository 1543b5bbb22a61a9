"""Encoding, and the rules around every model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tabpfn_mt.models import features, registry
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Problem, Resources


def encoded(form, X, train=70):
    return features.encode(form, *features.keep_training_levels(X[:train], X[train:]))


@pytest.mark.parametrize("form", features.FORMS)
def test_test_rows_do_not_reach_the_encoding(form, tables):
    X, _ = tables.make()
    changed = X.assign(colour=X["colour"].cat.set_categories(["amber", *X["colour"].cat.categories]))
    changed.loc[80:, ["colour", "size", "weight"]] = ["amber", np.nan, 1e9]
    before, after = encoded(form, X), encoded(form, changed)
    pd.testing.assert_frame_equal(pd.DataFrame(before.train), pd.DataFrame(after.train))
    pd.testing.assert_frame_equal(pd.DataFrame(before.test[:10]), pd.DataFrame(after.test[:10]))


def test_scaling_agrees_with_scikit_learn(tables):
    X, _ = tables.make()
    scaler = StandardScaler().fit(X[["weight"]][:70])
    imputer = SimpleImputer(add_indicator=True).fit(scaler.transform(X[["weight"]][:70]))
    levels = OneHotEncoder(sparse_output=False).fit(X[["colour"]][:70])
    expected = [imputer.transform(scaler.transform(X[["weight"]][70:])), levels.transform(X[["colour"]][70:])]
    np.testing.assert_allclose(encoded("scaled", X[["weight", "colour"]]).test, np.hstack(expected), atol=1e-12)


def test_many_levels_do_not_make_many_columns():
    X = pd.DataFrame({"many": pd.Categorical([f"{row:03}" for row in range(300)] + ["299", "299"])})
    assert encoded("one-hot", X, train=301).train.shape == (301, 1)
    scaled = encoded("scaled", X, train=301)
    assert scaled.train.shape == (301, features.MAX_ONE_HOT)
    assert scaled.test.sum() == 1


class Returns:
    """A classifier that predicts what it is told to, and spoils its input."""

    def __init__(self, row):
        self.row = row

    def fit(self, X, y):
        assert X.any()
        X[:] = 0

    def predict_proba(self, X):
        return np.tile(self.row, (len(X), 1))


def test_classes_absent_from_training_keep_their_columns(tables):
    X, _ = tables.make()
    Y = pd.DataFrame({"y": pd.Categorical(["b", "d"] * 35 + ["a"] * 30, categories=list("abcd"))})
    [prediction] = tables.predict(Model("fixed", Returns), X, Y, {"row": [0.25, 0.75]})
    assert (prediction == [0, 0.25, 0, 0.75]).all()


def test_an_estimator_cannot_spoil_the_next_trials_input(tables):
    model = Model("fixed", Returns)
    fitter = model.fitter(tables.problems(model, *tables.make(targets=["binary"])), Resources())
    assert [fitter.run({"row": [share, 1 - share]}, [0])[0].predictions[0][0, 0] for share in (0, 1)] == [0, 1]


@pytest.mark.parametrize(("row", "message"), [([1.0], "shape"), ([2, 3], "not a probability"), ([-1, 2], "not a prob")])
def test_malformed_probabilities_are_refused(row, message, tables):
    with pytest.raises(ValueError, match=message):
        tables.predict(Model("fixed", Returns), *tables.make(targets=["binary"]), {"row": row})


def test_a_nan_stays_a_nan_for_the_runner_to_record(tables):
    [prediction] = tables.predict(Model("fixed", Returns), *tables.make(targets=["binary"]), {"row": [np.nan, 1]})
    assert np.isnan(prediction).all()


def test_without_a_varying_feature_every_model_gives_the_floor(tables):
    X, Y = tables.make(targets=["classes", "number"])
    blank = pd.DataFrame({"constant": np.r_[np.ones(70), np.arange(30)], "empty": np.nan})
    floor = tables.predict(registry.get("majority"), X, Y)
    np.testing.assert_allclose(floor[0][0], Y["classes"][:70].value_counts(normalize=True, sort=False))
    np.testing.assert_allclose(floor[1], Y["number"][:70].mean())
    for ours, expected in zip(tables.predict(registry.get("catboost"), blank, Y), floor, strict=True):
        np.testing.assert_allclose(ours, expected)


def test_members_run_in_the_order_asked_for(tables):
    X, Y = tables.make(targets=["binary", "classes", "number"])
    Y.insert(0, "single", pd.Categorical(["only"] * 100))
    model = registry.get("linear")
    outcomes = model.fitter(tables.problems(model, X, Y), Resources()).run({}, [3, 0, 2])
    assert [outcome.predictions[0].shape for outcome in outcomes] == [(30,), (30, 1), (30, 3)]


def test_a_per_target_model_refuses_several_targets(tables):
    X, Y = tables.make()
    with pytest.raises(ValueError, match="one problem per target"):
        registry.get("linear").fitter([Problem(X, Y, X, 0)], Resources())


def test_svm_probabilities_are_honest_on_noise(tables):
    """A machine that has memorised random labels must not be sure of them."""
    X, Y = tables.make(rows=300, targets=["binary"])
    Y["binary"] = pd.Categorical(np.random.default_rng(1).choice(["a", "b"], 300))
    [prediction] = tables.predict(registry.get("svm"), X, Y, {"C": 1000, "gamma": 10}, train=200)
    assert np.abs(prediction - 0.5).mean() < 0.1
