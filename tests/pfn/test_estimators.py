import datetime

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import TabPFNMT, TabPFNMTClassifier, TabPFNMTRegressor
from tabpfn_mt.models.pfn import ensemble
from tabpfn_mt.models.pfn.batch import Layout
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.kernel import attention
from tabpfn_mt.models.pfn.targets import Ties
from tabpfn_mt.models.pfn.weights import resolve

CLASSES = ["sign", "band"]
BOTH = pytest.mark.parametrize("checkpoint", ["tabpfn-mt", "tabpfn-mt-paper"])


@parametrize_with_checks([TabPFNMTClassifier(), TabPFNMTRegressor(), TabPFNMT()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scikit_learns_check_of_column_names():
    check_dataframe_column_names_consistency("TabPFNMTClassifier", TabPFNMTClassifier())


@BOTH
def test_shipped_weights_learn_every_target(checkpoint, table):
    (X, Y), (X_test, Y_test) = table(), table(seed=1)
    model = TabPFNMTClassifier(checkpoint=checkpoint).fit(X, Y[CLASSES])
    assert [list(labels) for labels in model.classes_] == [["down", "up"], [0, 10, 20]]
    assert ((model.predict(X_test) == Y_test[CLASSES]).mean() > 0.75).all()


@pytest.mark.parametrize(("checkpoint", "rounding"), [("tabpfn-mt", 1e-10), ("tabpfn-mt-paper", 1e-5)])
def test_a_row_is_predicted_alike_in_any_batch(checkpoint, rounding, table, monkeypatch):
    (X, Y), (X_test, _) = table(), table(300, seed=1)
    model = TabPFNMTClassifier(4, checkpoint).fit(X, Y[CLASSES])
    together = np.hstack(model.predict_proba(X_test))
    for rows in ([7], [299, 3, 150]):
        np.testing.assert_allclose(np.hstack(model.predict_proba(X_test.iloc[rows])), together[rows], atol=rounding)
    monkeypatch.setattr(ensemble, "CHUNK_ROWS", 70)
    monkeypatch.setattr(ensemble, "ROWS_PER_PASS", 1)
    chunked = TabPFNMTClassifier(4, checkpoint).fit(X, Y[CLASSES]).predict_proba(X_test)
    np.testing.assert_allclose(np.hstack(chunked), together, atol=rounding)


def test_targets_share_one_pass_and_predict_reuses_it(table, monkeypatch):
    X, Y = table()
    network, layouts = ensemble.load_network(resolve(), torch.device("cpu")).encoder, []
    encode = type(network).encode
    monkeypatch.setattr(type(network), "encode", lambda *a: layouts.append(a[-1]) or encode(*a))
    model = TabPFNMT(device="cpu").fit(X, Y)
    model.predict(X), model.predict_proba(X)
    assert layouts == [Layout((0, 0, 0, 3), (2, 3, 0))]


def test_mixed_targets_keep_their_names_and_types(table):
    (X, Y), (X_test, Y_test) = table(), table(seed=1)
    Y = Y.assign(sign=pd.Categorical(Y.sign, ["up", "down", "flat"]), big=(X.a > 0).astype("boolean"))
    predicted = TabPFNMT().fit(X, Y).predict(X_test.set_axis(X_test.index + 500))
    assert predicted.dtypes.equals(Y.dtypes) and predicted.index[0] == 500
    assert (predicted.sign.to_numpy() == Y_test.sign.to_numpy()).mean() > 0.9
    assert r2_score(Y_test.price, predicted.price) > 0.95
    assert TabPFNMT(target_kinds={"band": "numeric"}).fit(X, Y).classes_[1] is None


def test_quantiles_follow_the_true_distribution():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1400, 2))
    scale = np.where(X[:, 0] > 0, 1.0, 0.3)
    y = 3 * X[:, 0] + scale * rng.normal(size=1400)
    model = TabPFNMTRegressor().fit(X[:400], y[:400])
    levels = [0.0001, 0.05, 0.5, 0.95]
    quantiles, truth = model.predict_quantiles(X[400:], levels), stats.norm(3 * X[400:, :1], scale[400:, None])
    assert (np.diff(quantiles) > 0).all()
    assert np.abs(quantiles - truth.ppf(levels))[:, 1:].mean() < 0.2
    assert 0.86 < ((y[400:] > quantiles[:, 1]) & (y[400:] < quantiles[:, 3])).mean() < 0.94
    np.testing.assert_array_equal(model.predict_median(X[400:]), quantiles[:, 2])


def test_the_quantiles_of_a_count_are_poissons():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (900, 2))
    rate = np.exp(X[:, 0] - 0.5)
    y, levels = rng.poisson(rate), [0.05, 0.2, 0.5]
    quantiles = TabPFNMTRegressor().fit(X[:600], y[:600]).predict_quantiles(X[600:], levels)
    assert (quantiles[:, 0] == 0).all()
    assert (quantiles == stats.poisson(rate[600:, None]).ppf(levels)).mean() > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_snapping_to_common_values_keeps_the_order_and_leaves_far_quantiles(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.choice(rng.normal(size=4), 150), rng.normal(size=50 * seed)]
    grid = np.linspace(-9, 9, 5001)
    snapped = Ties.fit(labels, labels.std()).snap(grid)
    assert (np.diff(snapped) >= 0).all() and (snapped[0], snapped[-1]) == (-9, 9)
    assert len(changed := set(snapped[snapped != grid])) and changed <= set(labels[:150])
    assert Ties.fit(rng.normal(size=100), 1) is None


def test_an_amount_is_never_predicted_below_zero():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = np.maximum(X[:, 0] + rng.normal(size=200), 0)
    assert TabPFNMTRegressor().fit(X, y).predict_quantiles(3 * X, [0.01]).min() == 0
    assert TabPFNMTRegressor().fit(X, y - 0.1).predict_quantiles(3 * X, [0.01]).min() < 0


def test_the_estimator_agrees_with_the_plain_forward_pass(table):
    X, Y = table()
    x, y = X[["a", "b", "c"]].to_numpy(), Y.band.to_numpy() // 10
    probabilities = TabPFNMTClassifier(device="cpu").fit(x[:100], y[:100]).predict_proba(x[100:])
    network, rows = Checkpoint.load(resolve()).network, torch.tensor(x[None], dtype=torch.float32)
    context = network.encode(rows[:, :100], torch.tensor(y[None, :100, None]).float(), Layout((0, 0, 0), (3,)))
    plain = network.decode(context, rows[:, 100:])[0][0].softmax(1)
    np.testing.assert_allclose(probabilities, plain.detach(), atol=2e-3)


def test_a_scarce_target_gains_from_a_related_one():
    gains = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 20))
        Y = (X @ rng.normal(size=(20, 1)) + rng.normal(size=(500, 2)) > 0).astype(float)
        shown = Y[:200].copy()
        shown[30:, 0] = np.nan
        joint = TabPFNMTClassifier().fit(X[:200], shown).predict_proba(X[200:])[0]
        alone = TabPFNMTClassifier().fit(X[:30], shown[:30, 0]).predict_proba(X[200:])
        gains.append(roc_auc_score(Y[200:, 0], joint[:, 1]) - roc_auc_score(Y[200:, 0], alone[:, 1]))
    assert np.mean(gains) > 0.05


def test_frames_are_taken_as_they_come(table):
    X, Y = table(80)
    late = X.a > 0
    messy = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-01-01", tz="CET") + pd.to_timedelta(X.a, "min"),
            "day": [datetime.date(2024, 1, 1 + day % 9) for day in range(80)],
            "wait": pd.to_timedelta(X.c, "h"),
            "month": pd.period_range("2020-01", periods=80, freq="M"),
            "count": (X.b * 3).round().astype("Int64").mask(X.c > 1),
            "flag": (X.b > 0).astype("boolean").mask(X.c < -1),
            "shop": X.shop.astype("string").mask(X.c > 1),
            "mixed": [1, "two", None, pd.NA] * 20,
            "ratio": X.c.mask(X.b > 1, np.inf),
            "id": [f"row{row}" for row in range(80)],
            "constant": 7,
            "empty": None,
        }
    )
    targets = pd.DataFrame({"late": late, "same": "yes", "rare": ["x"] + ["y"] * 79, "level": 2.5, "price": Y.price})
    model = TabPFNMT().fit(messy, targets)
    predicted = model.predict(messy.assign(shop="unseen", day=None, empty="now full", id="new"))
    assert (predicted.late == late).mean() > 0.9
    assert (predicted.same == "yes").all() and (predicted.level == 2.5).all() and predicted.price.notna().all()
    assert model.predict_proba(messy)[2].shape == (80, 2)


def test_units_and_category_types_do_not_matter(table):
    X, Y = table()
    other = X.assign(a=X.a * 1e-3 + 1e6, b=X.b * 1e200, shop=X.shop.astype("category"))
    expected = TabPFNMTRegressor().fit(X, Y.price).predict(X)
    np.testing.assert_allclose(TabPFNMTRegressor().fit(other, Y.price * 1e-9).predict(other) * 1e9, expected, rtol=1e-3)


def test_many_targets_classes_and_features():
    rng = np.random.default_rng(0)
    label = np.arange(300) % 15
    X = rng.normal(size=(15, 130))[label] + rng.normal(size=(300, 130))
    Y = np.column_stack([label, *(label % k for k in range(2, 8))])
    assert ((TabPFNMTClassifier().fit(X[:200], Y[:200]).predict(X[200:]) == Y[200:]).mean(0) > 0.9).all()


def test_rows_past_the_anchors_still_teach(monkeypatch):
    monkeypatch.setattr(attention, "ANCHORS", 80)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 8))
    y = X.sum(1) + 3 * rng.normal(size=900)
    few, many = (TabPFNMTRegressor().fit(X[:rows], y[:rows]).predict(X[700:]) for rows in (80, 700))
    assert np.mean((many - X[700:].sum(1)) ** 2) < 0.5 * np.mean((few - X[700:].sum(1)) ** 2)


def test_pipelines_cross_validation_and_joblib(table, tmp_path):
    X, Y = table()
    X, pipeline = X[["a", "b", "c"]], make_pipeline(StandardScaler(), TabPFNMTClassifier())
    assert cross_val_score(pipeline, X, Y[CLASSES], cv=KFold(2)).min() > 0.85
    joblib.dump(pipeline.fit(X, Y.sign), tmp_path / "model")
    np.testing.assert_array_equal(joblib.load(tmp_path / "model").predict_proba(X), pipeline.predict_proba(X))


def test_changed_columns_are_named(table):
    X, Y = table(30)
    model = TabPFNMTClassifier().fit(X, Y.sign)
    with pytest.raises(UserError, match=r"(?s)unseen.*store.*missing.*shop"):
        model.predict(X.rename(columns={"shop": "store"}))
    with pytest.raises(UserError, match="Found column 'b' where fit had 'a'"):
        model.predict(X[["b", "a", "c", "shop"]])
    with pytest.raises(UserError, match="column 'a' should hold numbers"):
        model.predict(X.assign(a="n/a"))


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (TabPFNMTClassifier(), "price", "'price' is continuous; use TabPFNMTRegressor"),
        (TabPFNMTRegressor(), "sign", "use TabPFNMTClassifier"),
        (TabPFNMTRegressor(checkpoint="tabpfn-mt-paper"), "price", "cannot take numeric targets"),
        (TabPFNMTClassifier(checkpoint="tabpfn-mt-papr"), "sign", "nearest valid choice is 'tabpfn-mt-paper'"),
        (TabPFNMT(target_kinds={"prize": "class"}), "price", "'prize'.*'price'"),
    ],
)
def test_mistakes_name_their_fix(model, target, message, table):
    X, Y = table(30)
    with pytest.raises(UserError, match=message):
        model.fit(X, Y[target])


def test_a_table_past_the_limits_is_refused():
    with pytest.raises(UserError, match=r"20,001 training rows.*at most 20,000"):
        TabPFNMTRegressor().fit(np.zeros((20_001, 1)), np.zeros(20_001))
