import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from tabpfn_mt.benchmark import metrics


def classes(labels, levels):
    return pd.Series(pd.Categorical.from_codes(labels, list(map(str, range(levels)))))


@pytest.mark.parametrize("seed", range(24))
def test_class_metrics_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    levels, rows = 2 + seed % 4, int(random.integers(10, 80))
    absent = levels > 2 and seed % 3 == 0
    labels = np.concatenate([[0, 1], random.integers(0, levels - absent, rows - 2)])
    # Small whole numbers give ties and exact zeros.
    weights = random.integers(0, 4, (rows, levels)) if seed % 2 else random.random((rows, levels))
    weights[:, 0] += 1
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    predicted, names = probabilities.argmax(axis=1), list(range(levels))
    if levels == 2:
        area = reference.roc_auc_score(labels, probabilities[:, 1])
    else:
        area = reference.roc_auc_score(labels, probabilities, multi_class="ovo", labels=names)
    scores = metrics.score(classes(labels, levels), probabilities)
    assert scores["roc_auc"] == pytest.approx(area)
    assert scores["accuracy"] == pytest.approx(reference.accuracy_score(labels, predicted))
    average = "binary" if levels == 2 else "macro"
    assert scores["f1"] == pytest.approx(reference.f1_score(labels, predicted, average=average))
    assert scores["log_loss"] == pytest.approx(reference.log_loss(labels, probabilities, labels=names))


def test_calibration_equals_scikit_learns_curve_of_the_top_class():
    random = np.random.default_rng(0)
    probabilities, labels = random.dirichlet([0.5] * 4, 500), random.integers(0, 4, 500)
    right, confidence = calibration_curve(probabilities.argmax(axis=1) == labels, probabilities.max(axis=1), n_bins=10)
    table = metrics.calibration(labels, probabilities)
    count, *sums = table[table[:, 0] > 0].T
    np.testing.assert_allclose(sums / count, [confidence, right])
    assert metrics.ece(labels, probabilities) == pytest.approx(np.average(abs(right - confidence), weights=count))


def test_numeric_metrics_equal_scikit_learns():
    values, noise = np.random.default_rng(0).normal(size=(2, 50))
    assert metrics.score(pd.Series(values), values + noise) == pytest.approx(
        {"r2": reference.r2_score(values, values + noise), "rmse": reference.root_mean_squared_error(noise, 0 * noise)}
    )


@pytest.mark.parametrize("positive", [0.1, 0.9])
def test_the_labels_alone_decide_what_is_undefined(positive):
    scores = metrics.score(classes([0, 0, 0], 2), np.tile([1 - positive, positive], (3, 1)))
    assert [name for name, value in scores.items() if np.isnan(value)] == ["f1", "roc_auc"]
    assert np.isnan(metrics.score(pd.Series([0.1] * 3), np.full(3, positive))["r2"])


def test_tuning_loss_weighs_numeric_targets_equally_whatever_their_unit():
    Y = pd.DataFrame({"metres": [0.0, 2.0], "millimetres": [0.0, 2000.0], "class": classes([0, 1], 2)})
    predictions = [np.array([1.0, 1.0]), np.array([500.0, 1500.0]), np.array([[0.5, 0.5], [0.2, 0.8]])]
    assert metrics.tuning_loss(Y, Y, predictions, "log_loss") == pytest.approx((1 + 0.25 - np.log(0.4) / 2) / 3)
    assert metrics.tuning_loss(Y, Y, predictions, "roc_auc") == pytest.approx((1 + 0.25 + 0) / 3)
    predictions[2][0] = np.nan
    assert metrics.tuning_loss(Y, Y, predictions, "accuracy") == np.inf
