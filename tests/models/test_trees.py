"""The fast paths against the libraries' own estimators."""

import numpy as np
import optuna
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.ensemble import RandomForestClassifier

from tabpfn_mt.models import registry
from tabpfn_mt.models.problem import Resources
from tabpfn_mt.models.trees import xg_boost

TARGETS = [["binary"], ["classes"], ["number"]]
JOINT_TARGETS = [["binary", "other binary"], ["classes"], ["number", "other number"]]


def draws(model, count, seed):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    return [study.ask(dict(model.space)).params for _ in range(count)]


def assert_same_as_official(model, problems, trials):
    fast, official = (variant.fitter(problems, Resources()) for variant in (model, model.plain()))
    for params in trials:
        [ours], [theirs] = fast.run(params, [0]), official.run(params, [0])
        for one, other in zip(ours.predictions, theirs.predictions, strict=True):
            np.testing.assert_array_equal(one, other, err_msg=str(params))


@pytest.fixture
def rounds(monkeypatch):
    """The number of boosting rounds that each call of the fast path has run so far."""
    counts, library = [], xg_boost._LIB

    class Counting:
        @staticmethod
        def XGBoosterUpdateOneIter(booster, number, matrix):
            if number == 0:
                counts.append(0)
            counts[-1] += 1
            return library.XGBoosterUpdateOneIter(booster, number, matrix)

    monkeypatch.setattr(xg_boost, "_LIB", Counting)
    return counts


@pytest.mark.parametrize(
    ("name", "targets"),
    [("random-forest", targets) for targets in TARGETS]
    + [("random-forest-multi", targets) for targets in (["binary", "classes"], ["number", "other number"])],
    ids=str,
)
@pytest.mark.parametrize("columns", [["size", "colour"], ["size", "colour", "weight", "flag"]], ids=["full", "gaps"])
def test_forests_equal_scikit_learns(name, targets, columns, tables):
    model = registry.get(name)
    X, Y = tables.make(targets=targets)
    trials = [{**params, "n_estimators": 12} for params in [{}, *draws(model, 6, seed=len(targets[0]))]]
    assert_same_as_official(model, tables.problems(model, X[columns], Y, seed=3), trials)


@pytest.mark.parametrize(
    "params",
    [{"max_features": 1}, {"max_features": 0.5}, {"min_samples_leaf": 0.1}, {"criterion": "entropy"}],
    ids=str,
)
def test_a_forest_setting_outside_the_fast_path_is_honoured(params, tables):
    model = registry.get("random-forest").with_options(n_estimators=5, **params)
    assert_same_as_official(model, tables.problems(model, *tables.make(targets=["binary"])), [{}])


def test_the_forest_takes_its_fast_path(tables, monkeypatch):
    """Fails on a new scikit-learn release: rerun this file with `CHECKED_RELEASE` raised."""
    monkeypatch.setattr(RandomForestClassifier, "fit", None)
    assert tables.predict(registry.get("random-forest"), *tables.make(targets=["binary"]))[0].std() > 0.2


def test_a_bad_forest_setting_is_refused(tables):
    with pytest.raises(ValueError, match="max_depth"):
        tables.predict(registry.get("random-forest"), *tables.make(targets=["binary"]), {"max_depth": 0})


@pytest.mark.parametrize(
    ("name", "targets"),
    [("xgboost", targets) for targets in TARGETS] + [("xgboost-multi", targets) for targets in JOINT_TARGETS],
    ids=str,
)
def test_boosting_equals_xgboosts(name, targets, tables, rounds):
    model = registry.get(name)
    # Around the points where boosting freezes, which few of Table 7's draws come near.
    edges = [{"min_child_weight": weight, "learning_rate": 1, "reg_lambda": 0.1} for weight in (5, 12, 17, 31, 69, 72)]
    edges += [{"reg_alpha": alpha, "subsample": 0.7} for alpha in (4, 12, 16, 19, 27, 33)]
    trials = [{**params, "n_estimators": 25} for params in [{}, *draws(model, 8, seed=len(targets[0])), *edges]]
    assert_same_as_official(model, tables.problems(model, *tables.make(targets=targets), seed=3), trials)
    assert len(rounds) == len(trials)
    assert min(rounds) == 1
    assert max(rounds) == 25


def test_an_xgboost_setting_outside_the_fast_path_is_honoured(tables):
    model = registry.get("xgboost").with_options(max_bin=4, n_estimators=5)
    assert_same_as_official(model, tables.problems(model, *tables.make(targets=["binary"])), [{}])


def test_the_plain_model_is_the_official_estimator(tables):
    X, Y = tables.make(targets=["classes"])
    X = X[["size", "weight"]]
    codes = Y["classes"].cat.codes[:70]
    for name, official in [
        ("random-forest", RandomForestClassifier(n_estimators=8, random_state=5)),
        ("xgboost", xgboost.XGBClassifier(n_estimators=8, random_state=5, n_jobs=1)),
        ("catboost", CatBoostClassifier(n_estimators=8, random_state=5, verbose=0, allow_writing_files=False)),
    ]:
        [ours] = tables.predict(registry.get(name).plain(), X, Y, {"n_estimators": 8}, seed=5)
        np.testing.assert_allclose(ours, official.fit(X[:70], codes).predict_proba(X[70:]), atol=1e-6)


def test_joint_catboost_is_multi_rmse_on_standardised_targets(tables):
    X, Y = tables.make(targets=["number", "other number"])
    X = X[["size", "weight"]]
    mean, scale = Y[:70].mean().to_numpy(), Y[:70].std(ddof=0).to_numpy()
    official = CatBoostRegressor(iterations=8, loss_function="MultiRMSE", verbose=0, allow_writing_files=False)
    expected = official.fit(X[:70], (Y[:70] - mean) / scale).predict(X[70:]) * scale + mean
    ours = tables.predict(registry.get("catboost-multi"), X, Y, {"iterations": 8})
    np.testing.assert_allclose(np.column_stack(ours), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["random-forest", "xgboost", "catboost", "lightgbm", "linear", "svm"])
def test_every_searched_parameter_has_an_effect(name, tables):
    model = registry.get(name)
    X, Y = tables.make(rows=200, targets=["binary"])
    short = {"iterations": 10} if name == "catboost" else {"n_estimators": 10} if "n_estimators" in model.space else {}
    fitter = model.fitter(tables.problems(model, X, Y, train=170), Resources())
    for parameter, distribution in model.space.items():
        ends = getattr(distribution, "choices", None) or (distribution.low, distribution.high)
        ends = (10, 11) if parameter == "n_estimators" else ends
        low, high = (fitter.run({**short, parameter: value}, [0])[0].predictions[0] for value in (ends[0], ends[-1]))
        assert not np.array_equal(low, high), parameter


def test_joint_boosting_takes_only_what_its_library_does(tables):
    for name in ("xgboost-multi", "catboost-multi"):
        model = registry.get(name)
        assert all(model.supports(tables.make(targets=targets)[1]) for targets in JOINT_TARGETS)
        assert model.unsupported(*tables.make(targets=["binary", "classes"])) == (
            f"{name} takes at most 2 classes beside other targets, and 'classes' has 3"
        )
        assert "a mix of class and numeric" in model.unsupported(*tables.make(targets=["binary", "number"]))
