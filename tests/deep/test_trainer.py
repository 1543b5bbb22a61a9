import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import log_loss, mean_squared_error, r2_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.deep import fitter as fitter_module
from tabpfn_mt.models.deep.architectures import ARCHITECTURES
from tabpfn_mt.models.deep.encoding import UNSEEN, encode
from tabpfn_mt.models.deep.fitter import DeepFitter
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import row_losses
from tabpfn_mt.models.deep.settings import Settings
from tabpfn_mt.models.deep.spaces import SPACES
from tabpfn_mt.models.deep.stack import Batches, Stack
from tabpfn_mt.models.deep.trainer import train
from tabpfn_mt.models.problem import Resources

CPU = torch.device("cpu")


def predict(name, problems, **params):
    return [
        outcome.predictions for outcome in DeepFitter(name, problems, Resources()).run(params, range(len(problems)))
    ]


@pytest.fixture
def stacks(monkeypatch):
    """The epochs that each member ran, for every stack trained."""
    trained = []

    def recording(*arguments):
        trained.append(train(*arguments))
        return trained[-1]

    monkeypatch.setattr(fitter_module, "train", recording)
    return trained


def shuffled_labels(problem):
    return replace(problem, Y_train=problem.Y_train.sample(frac=1, random_state=0))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_member_learns_as_it_would_alone(name, problem, stacks, monkeypatch):
    monkeypatch.setattr("tabpfn_mt.models.deep.trainer.PATIENCE", 2)
    problems = [
        shuffled_labels(problem(seed=1, rows=53, classes=(2, 0))),
        problem(seed=4, rows=50, classes=(4, 0), levels=5, test_rows=7),
        problem(seed=3, rows=52, classes=(3, 0), levels=2),
    ]
    params = {"max_epochs": 8, "batch_size": 32, "hidden_dim": 8, "layers": 1, "dropout": 0.2, "learning_rate": 0.01}
    together = predict(name, problems, **params)
    (epochs,) = stacks
    assert len(set(epochs)) > 1, "a member should leave the stack early"
    for member, one in enumerate(problems):
        (alone,) = predict(name, [one], **params)
        assert stacks[-1] == [epochs[member]]
        for stacked, single in zip(together[member], alone, strict=True):
            np.testing.assert_allclose(stacked, single, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_defaults_learn_class_and_numeric_targets(name, split):
    problem, truth = split(rows=100, classes=(0, 2, 3), test_rows=100)
    ((number, binary, three),) = predict(name, [problem], max_epochs=30)
    assert r2_score(truth["y0"], number) > 0.6
    assert roc_auc_score(truth["y1"].cat.codes, binary[:, 1]) > 0.9
    assert roc_auc_score(truth["y2"].cat.codes, three, multi_class="ovo") > 0.9


def test_members_stop_ten_epochs_after_their_best_and_return_to_it(problem, monkeypatch):
    members = [encode(shuffled_labels(problem(seed=seed))) for seed in range(3)] + [encode(problem(seed=3))]
    kit, stack = Kit(members, Settings(max_epochs=60), CPU), Stack(members, Batches.of(54, 128), CPU)
    network = ARCHITECTURES["mt-mlp"](kit)
    histories, validate = [[] for _ in members], stack.validation_losses

    def recording(network):
        losses = validate(network)
        assert all(len(weight) == len(losses) for weight in network.parameters())
        for member, loss in zip(stack.active, losses, strict=True):
            histories[member].append(loss)
        return losses

    monkeypatch.setattr(stack, "validation_losses", recording)
    epochs = train(network, kit, stack)
    assert len(set(epochs)) > 1
    assert epochs.tolist() == [len(losses) for losses in histories]
    assert epochs.tolist() == [min(60, np.argmin(losses) + 1 + 10) for losses in histories]
    np.testing.assert_allclose(validate(network), [min(losses) for losses in histories], rtol=1e-5)


def test_a_diverged_member_is_nan_and_spares_the_others(problem):
    sound, broken = problem(classes=(0,)), problem(classes=(0,), seed=1)
    broken = replace(broken, Y_train=broken.Y_train * np.nan)
    (failed,), (spared,) = predict("st-mlp", [broken, sound], max_epochs=12)
    assert np.isnan(failed).all()
    np.testing.assert_allclose(spared, predict("st-mlp", [sound], max_epochs=12)[0][0], rtol=1e-3)


def test_unlike_problems_come_back_in_the_order_asked(problem, stacks):
    problems = [
        problem(classes=(2,)),
        problem(classes=(0,), test_rows=3),
        problem(classes=(3,), rows=200),
        problem(classes=(4,)),
    ]
    outcomes = DeepFitter("st-mlp", problems, Resources()).run({"max_epochs": 1}, [3, 1, 2, 0])
    assert [outcome.predictions[0].shape for outcome in outcomes] == [(20, 4), (3,), (20, 3), (20, 2)]
    assert [len(epochs) for epochs in stacks] == [2, 1, 1]
    assert all(outcome.fit_seconds > 0 and outcome.predict_seconds > 0 for outcome in outcomes)


def test_larger_networks_make_smaller_stacks(problem, stacks):
    problems = [problem(seed=seed) for seed in range(3)]
    predict("mmoe", problems, max_epochs=1)
    predict("mmoe", problems, max_epochs=1, hidden_dim=256, layers=4)
    assert [len(epochs) for epochs in stacks] == [3, 1, 1, 1]


def test_the_seed_alone_decides_the_result(problem):
    state = torch.get_rng_state()
    first, again, other = (predict("saint", [replace(problem(), seed=seed)], max_epochs=2)[0][0] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_awkward_tables_give_probabilities(name, rows, problem):
    tidy = problem(rows=rows, numeric=3)
    train, test = tidy.X_train.assign(x1=np.nan, x2=0.1), tidy.X_test.assign(x0=[np.inf, np.nan, 1e300, -1e300] * 5)
    train.loc[::2, ["x0", "x3"]] = np.nan
    test["x4"] = pd.Categorical(["new", None] * 10)
    labels = tidy.Y_train.assign(y1=tidy.Y_train["y1"].cat.add_categories("absent"), y2=7.0)
    (predictions,) = predict(name, [replace(tidy, X_train=train, Y_train=labels, X_test=test)], max_epochs=2)
    assert [prediction.shape for prediction in predictions] == [(20, 2), (20, 4), (20,)]
    np.testing.assert_allclose(predictions[1].sum(axis=1), 1)
    assert (predictions[2] == 7).all()


def test_encoding_uses_training_rows_only(problem):
    tidy = problem()
    train = tidy.X_train.copy()
    train.loc[:9, ["x0", "x2"]] = np.nan
    test = tidy.X_test.assign(
        x0=tidy.X_test["x0"] + 1, x2=pd.Categorical(["new", None] * 10), x3=pd.Categorical([None] * 20, ["z"])
    )
    encoded = encode(replace(tidy, X_train=train, X_test=test))
    expected = StandardScaler().fit(train[["x0", "x1"]]).transform(pd.concat([train, test])[["x0", "x1"]])
    np.testing.assert_allclose(encoded.numeric, np.nan_to_num(expected), atol=1e-6)
    missing = encoded.codes[0, 0]
    assert missing != UNSEEN
    assert (encoded.codes[encoded.test] == [missing, UNSEEN]).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_tenth_is_held_out_in_proportion_to_the_classes(seed, problem):
    one = problem(rows=100 + 37 * seed, classes=(4,), seed=seed)
    encoded, labels = encode(one), one.Y_train["y0"].cat.codes.to_numpy()
    assert sorted([*encoded.fit, *encoded.validation]) == list(range(len(labels)))
    assert len(encoded.validation) == round(len(labels) / 10)
    expected = np.bincount(labels) * len(encoded.validation) / len(labels)
    assert np.abs(np.bincount(labels[encoded.validation]) - expected).max() < 1


@pytest.mark.parametrize("rows", [3, 143, 144, 700])
def test_an_epoch_shows_every_fitted_row_and_no_other(rows, problem):
    encoded = encode(problem(rows=rows))
    batches = Stack([encoded], Batches.of(len(encoded.fit), 128), CPU).shuffled_batches()
    assert len(batches) == len(torch.utils.data.DataLoader(encoded.fit, 128))
    assert all(batch.shape[1] <= 128 for batch in batches)
    assert set(torch.cat(batches, 1)[0].tolist()) == set(encoded.fit)


def test_the_loss_is_log_loss_plus_squared_error():
    outputs, classes, values = torch.randn(1, 2, 3, 30), torch.arange(30) % 3, torch.randn(30)
    loss = row_losses(outputs, torch.stack([classes, values])[None], (True, False)).mean()
    expected = log_loss(classes, outputs[0, 0].T.double().softmax(1)) + mean_squared_error(values, outputs[0, 1, 0])
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("sant", {}, "nearest valid choice is 'saint'"),
        ("saint", {"droput": 0.1}, "nearest valid choice is 'dropout'"),
        ("saint", {"dropout": 1}, "dropout must be below 1"),
        ("saint", {"layers": 0}, "layers must be a positive whole number"),
        ("saint", {"learning_rate": "fast"}, "learning_rate must be a number"),
        ("saint", {"heads": 3}, "3 attention heads do not divide a width of 16"),
    ],
)
def test_bad_settings_are_named(name, params, message, problem):
    with pytest.raises(UserError, match=message):
        predict(name, [problem()], **params)


def test_defaults_lie_in_the_space_which_loads_without_torch():
    assert list(SPACES) == list(ARCHITECTURES)
    for name, distribution in SPACES["saint"].items():
        assert distribution._contains(distribution.to_internal_repr(getattr(Settings(), name)))
    code = "import sys, tabpfn_mt.models.deep.spaces; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_gpu_agrees_with_the_cpu(name, problem):
    problems, params = [shuffled_labels(problem()), problem(seed=1)], {"max_epochs": 14}
    outcomes = DeepFitter(name, problems, Resources("cuda")).run(params, [0, 1])
    for outcome, expected in zip(outcomes, predict(name, problems, **params), strict=True):
        np.testing.assert_allclose(outcome.predictions[0], expected[0], atol=0.02)
