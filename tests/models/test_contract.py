"""What every entry of the registry must do."""

import ast
import inspect

import cloudpickle
import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from tabpfn_mt.models import entries, registry
from tabpfn_mt.models.problem import Resources

# Settings that only shorten training, used wherever a model has them.
SHORT = {"n_estimators": 10, "iterations": 15, "max_epochs": 2, "hidden_dim": 16, "embedding_dim": 8, "layers": 2}


def shortened(model):
    options = {name: value for name, value in SHORT.items() if name in model.space}
    if model.name.startswith("catboost"):
        options["iterations"] = SHORT["iterations"]
    if model.family in ("tabpfn-mt", "pretrained"):
        options["n_estimators"] = 1
    return model.with_options(**options)


@pytest.fixture(scope="module", params=registry.names())
def model(request, stand_in):
    entry = registry.get(request.param)
    return shortened(stand_in(entry.name) if entry.family == "pretrained" else entry)


def table_for(model, tables, **arguments):
    """A table with as many kinds of target as the model takes together."""
    for targets in [("binary", "classes", "number"), ("binary", "classes"), ("binary", "other binary")]:
        X, Y = tables.make(targets=targets, **arguments)
        if model.supports(Y):
            return X, Y
    raise AssertionError(f"{model.name} supports no class targets")


def check(predictions, Y, rows=30):
    for prediction, (_, target) in zip(predictions, Y.items(), strict=True):
        assert np.isfinite(prediction).all()
        if target.dtype == "category":
            assert prediction.shape == (rows, len(target.cat.categories))
            assert (prediction >= 0).all()
            np.testing.assert_allclose(prediction.sum(axis=1), 1, atol=1e-12)
        else:
            assert prediction.shape == (rows,)


def assert_close(first, second, rows=slice(None)):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_allclose(one[rows], other[rows], rtol=1e-4, atol=1e-4)


def test_each_entry_is_at_most_15_lines():
    calls = [
        node
        for node in ast.walk(ast.parse(inspect.getsource(entries)))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "register"
    ]
    assert calls
    assert max(call.end_lineno - call.lineno + 1 for call in calls) <= 15


def test_mixed_columns_are_reproducible_and_left_unchanged(model, tables):
    X, Y = table_for(model, tables)
    problems = tables.problems(model, X, Y)
    fitter = model.fitter(problems, Resources())
    first, again = (fitter.run({}, range(len(problems))) for _ in range(2))
    predictions = [prediction for outcome in first for prediction in outcome.predictions]
    check(predictions, Y)
    for one, other in zip(predictions, (p for outcome in again for p in outcome.predictions), strict=True):
        np.testing.assert_array_equal(one, other)
    assert all(outcome.fit_seconds > 0 and outcome.predict_seconds > 0 for outcome in first)
    fresh = tables.problems(model, *table_for(model, tables))[0]
    for name in ("X_train", "Y_train", "X_test"):
        pd.testing.assert_frame_equal(getattr(problems[0], name), getattr(fresh, name))


@pytest.mark.parametrize("columns", [["size", "weight"], ["colour", "flag"], ["size"]], ids=" ".join)
def test_columns_of_one_kind(model, tables, columns):
    X, Y = table_for(model, tables)
    check(tables.predict(model, X[columns], Y), Y)


@pytest.mark.filterwarnings("ignore:The following categorical columns have a cardinality")
def test_awkward_columns(model, tables):
    X, Y = table_for(model, tables)
    X.columns = ["a[0] < 1", 'é, "b": {c}', " ", "0"]
    X["constant"], X["empty"] = 1.0, np.nan
    X["no level"] = pd.Categorical([None] * len(X), categories=["unused"])
    X["one level"] = pd.Categorical(["nan"] * len(X))
    X["identifier"] = pd.Categorical([f"row {row}" for row in range(len(X))])
    X["missing in test"] = np.r_[np.arange(70.0), np.full(30, np.nan)]
    Y.columns = [f"y[{position}] <,>" for position in range(Y.shape[1])]
    check(tables.predict(model, X, Y), Y)


def test_rare_absent_and_single_classes(model, tables):
    X, Y = tables.make(targets=["binary"])
    levels = ["absent", "common", "rare"]
    Y["rare"] = pd.Categorical(["rare"] + ["common"] * 69 + ["absent"] * 30, categories=levels)
    Y["single"] = pd.Categorical(["common"] * 70 + ["rare"] * 30, categories=levels)
    predictions = tables.predict(model, X, Y)
    check(predictions, Y)
    assert (predictions[1][:, 0] == 0).all()
    assert (predictions[2] == [0, 1, 0]).all()


def test_a_test_row_depends_on_no_other(model, tables):
    """Other test rows get outliers, gaps and a level that training lacks, placed first so that it shifts the codes."""
    X, Y = table_for(model, tables)
    changed = X.assign(colour=X["colour"].cat.set_categories(["amber", *X["colour"].cat.categories]))
    changed.loc[75:, "colour"] = "amber"
    changed.loc[75:, "weight"] *= 1000
    changed.loc[75:80, "size"] = np.nan
    predictions = tables.predict(model, changed.iloc[:90], Y.iloc[:90])
    check(predictions, Y, rows=20)
    assert_close(predictions, tables.predict(model, X, Y), rows=slice(5))


def test_numeric_targets(model, tables):
    X, Y = tables.make(targets=["number", "other number"])
    if not model.supports(Y):
        assert "numeric targets" in model.unsupported(X, Y)
        return
    Y["constant"] = 0.1
    predictions = tables.predict(model, X, Y)
    check(predictions, Y)
    assert (predictions[2] == 0.1).all()


def test_a_draw_from_its_space_runs(model, tables):
    X, Y = table_for(model, tables)
    params = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask(dict(model.space)).params
    check(tables.predict(model, X, Y, params), Y)


def test_it_travels_to_a_worker_with_its_fingerprint(model):
    assert cloudpickle.loads(cloudpickle.dumps(model)).fingerprint() == model.fingerprint()


@pytest.mark.parametrize(
    "name", [name for name in registry.names() if registry.get(name).family in ("trees", "classical")]
)
def test_it_learns(name, tables):
    """The neural and prior-fitted models have tests of their own for this."""
    model = registry.get(name)
    model = model.with_options(iterations=60, learning_rate=0.2) if name.startswith("catboost") else model
    X, Y = tables.make(rows=260, targets=["binary", "other binary"])
    for prediction, (_, target) in zip(tables.predict(model, X, Y, train=160), Y.items(), strict=True):
        assert roc_auc_score(target.cat.codes[160:], prediction[:, 1]) > 0.9
    X, Y = tables.make(rows=260, targets=["classes"])
    assert (tables.predict(model, X, Y, train=160)[0].argmax(axis=1) == Y["classes"].cat.codes[160:]).mean() > 0.7
    X, Y = tables.make(rows=260, targets=["number"] + ["other number"] * model.joint)
    for prediction, (_, target) in zip(tables.predict(model, X, Y, train=160), Y.items(), strict=True):
        assert r2_score(target[160:], prediction) > 0.75
