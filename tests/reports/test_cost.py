import json
from dataclasses import replace

import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from typer.testing import CliRunner

from tabpfn_mt.benchmark.cli import build_app
from tabpfn_mt.benchmark.cost import bench
from tabpfn_mt.benchmark.cost.flops import count_flops
from tabpfn_mt.benchmark.cost.ledger import LEDGER_FILE, open_ledger
from tabpfn_mt.benchmark.cost.profile import profile
from tabpfn_mt.benchmark.cost.sizes import Size
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Resources
from tabpfn_mt.models.spaces import log_uniform
from tabpfn_mt.reports.costs import load_costs
from tabpfn_mt.reports.report import write_cost_report

LINEAR = Model("logistic", LogisticRegression, space={"C": log_uniform(0.01, 10)})
TINY = Size(rows=50, features=5, trials=0)


class TorchLinear(LogisticRegression):
    """Does one known matrix product for each of fitting and predicting."""

    def fit(self, X, y):
        torch.ones(X.shape) @ torch.ones(X.shape[1], 3)
        return super().fit(X, y)

    def predict_proba(self, X):
        torch.ones(X.shape) @ torch.ones(X.shape[1], 7)
        return super().predict_proba(X)


@pytest.mark.parametrize("backend", [SDPBackend.MATH, SDPBackend.FLASH_ATTENTION])
@pytest.mark.parametrize("training", [False, True])
def test_attention_is_counted_as_by_hand_with_either_kernel(backend, training):
    batch, heads, queries, keys, width = 2, 3, 5, 11, 8
    query, key, value = (torch.ones(batch, heads, n, width, requires_grad=training) for n in (queries, keys, keys))

    def attend():
        with sdpa_kernel(backend):
            output = functional.scaled_dot_product_attention(query, key, value)
        if training:
            output.sum().backward()

    one_product = 2 * batch * heads * queries * keys * width
    assert count_flops(attend) == one_product * (6 if training else 2)


def test_a_training_step_is_counted_as_by_hand():
    network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 2))
    counted = count_flops(lambda: torch.autograd.grad(network(torch.ones(10, 4)).sum(), list(network.parameters())))
    # The first layer's input needs no gradient.
    assert counted == 2 * (2 * 10 * 4 * 8) + 3 * (2 * 10 * 8 * 2)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("operation", "by_hand"),
    [
        (lambda a, b: torch.linalg.cholesky(a), 6**3 / 3),
        (lambda a, b: torch.cholesky_inverse(a), 2 * 6**3 / 3),
        (lambda a, b: torch.linalg.eigh(a), 9 * 6**3),
        (lambda a, b: torch.linalg.solve_triangular(a, b, upper=False), 4 * 6**2),
        (lambda a, b: torch.cholesky_solve(b, a), 2 * 4 * 6**2),
        (lambda a, b: torch.linalg.solve_ex(a, b), 2 * 6**3 / 3 + 2 * 4 * 6**2),
        (lambda a, b: a @ b[0, :, 0], 2 * 6**2),
    ],
)
def test_factorisations_are_counted(mode, operation, by_hand):
    matrices, right_sides = torch.eye(6).repeat(5, 1, 1), torch.ones(5, 6, 4)
    assert count_flops(mode()(lambda: operation(matrices, right_sides))) == 5 * by_hand


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_transformer_layer_is_counted_as_by_hand(mode):
    tokens, width, hidden = 10, 16, 32
    layer = torch.nn.TransformerEncoderLayer(width, 4, hidden, batch_first=True).eval()
    projections, attention, feed_forward = 4 * tokens * width**2, 2 * tokens**2 * width, 2 * tokens * width * hidden
    counted = count_flops(mode()(lambda: layer(torch.ones(1, tokens, width))))
    assert counted == 2 * (projections + attention + feed_forward)
    assert torch.backends.mha.get_fastpath_enabled()


def test_flops_sum_over_targets_and_leave_out_tuning(tmp_path):
    model = replace(LINEAR, classifier=TorchLinear, uses_gpu=True)
    profile(tmp_path, [model, replace(LINEAR, name="no-torch", uses_gpu=True)], {"flops": replace(TINY, trials=2)})
    one_target = 2 * 40 * 5 * 3 + 2 * 10 * 5 * 7
    assert list(pd.read_csv(tmp_path / "cost" / "flops.csv")["flops"]) == [one_target * t for t in range(1, 6)]
    assert "no PyTorch operation" in json.loads((tmp_path / "cost" / "flops.json").read_text())["left_out"]["no-torch"]


def test_a_real_networks_training_is_counted():
    table = bench.Bench.build(TINY, Resources())
    one, two = (table.flops(registry.get("mt-mlp").with_options(max_epochs=epochs), slice(2)) for epochs in (1, 2))
    assert 1.5 * one < two < 2 * one


def test_times_use_the_same_trials_for_every_number_of_targets_and_resume(tmp_path, monkeypatch, undrawn):
    calls, fit_folds = [], bench.fit_folds

    def recording(dataset, *arguments):
        calls.append((dataset.Y.shape[1], arguments[-1]))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fit_folds(dataset, *arguments)

    monkeypatch.setattr(bench, "fit_folds", recording)
    sizes = {"times": replace(TINY, trials=2, inner_folds=2)}
    with pytest.raises(KeyboardInterrupt):
        profile(tmp_path, [LINEAR], sizes)
    profile(tmp_path, [LINEAR], sizes)
    profile(tmp_path, [LINEAR], sizes)
    warm_up, trials = (1, [{}]), calls[1][1]
    assert calls == [warm_up, *((t, trials) for t in (1, 2, 3)), warm_up, *((t, trials) for t in (3, 4, 5))]
    times = pd.read_csv(tmp_path / "cost" / "times.csv")
    assert list(times["targets"]) == [1, 2, 3, 4, 5] and (times.filter(like="seconds") > 0).all(axis=None)
    costs, changed = load_costs(tmp_path / "cost"), LINEAR.with_options(C=2)
    assert [costs.outdated({"logistic": model.fingerprint()}) for model in (LINEAR, changed)] == [[], ["logistic"]]
    write_cost_report(tmp_path / "cost", tmp_path / "report")
    table = pd.read_csv(tmp_path / "report" / "tables" / "table-11-time.csv")
    assert table.at[0, "Tuning (s): T=5"] == pytest.approx(times.at[4, "tune_seconds"], abs=6e-4)


def test_the_gain_is_against_the_baseline_on_the_same_table(tmp_path):
    baseline = replace(LINEAR, name="st-mlp", space={}, options={"C": 100})
    subject = replace(baseline, name="subject", family="tabpfn-mt", options={"C": 0.001})
    profile(tmp_path, [subject, baseline], {"gains": TINY})
    gains = pd.read_csv(tmp_path / "cost" / "gains.csv").set_index(["correlation", "targets"])["gain"]
    table = bench.Bench.build(TINY, Resources(), correlation=0.6)
    own, base = (pd.Series(table.roc_auc(model, slice(5))) for model in (subject, baseline))
    assert len(gains) == 20 and gains[0.6, 5] == pytest.approx(100 * ((own - base) / base).mean()) != 0


def test_the_command_profiles_what_it_is_asked_to(tmp_path, undrawn):
    (tmp_path / "own.toml").write_text('models = ["linear", "majority"]\n[datasets]\nnames = ["iris"]\n')
    command = ["cost", str(tmp_path / "own.toml"), "--out", str(tmp_path), "--rows", "50", "--only"]
    assert "nearest valid choice is 'times'" in str(CliRunner().invoke(build_app(), [*command, "time"]).exception)
    result = CliRunner().invoke(build_app(), [*command, "times"], catch_exceptions=False)
    assert "median of 3 repeats" in " ".join(result.output.split())
    assert pd.read_csv(tmp_path / "cost" / "times.csv")["model"].value_counts().to_dict() == {"linear": 15}


def test_a_ledger_survives_a_torn_line_and_refuses_a_second_writer(tmp_path):
    with open_ledger(tmp_path) as ledger:
        ledger["kept"], ledger["torn"] = 1, 2
        with pytest.raises(UserError, match="another run"), open_ledger(tmp_path):
            pass
    (tmp_path / LEDGER_FILE).write_text((tmp_path / LEDGER_FILE).read_text()[:-3])
    with open_ledger(tmp_path) as ledger:
        ledger["later"] = 3
    with open_ledger(tmp_path) as ledger:
        assert (ledger["kept"], "torn" in ledger, ledger["later"]) == (1, False, 3)
