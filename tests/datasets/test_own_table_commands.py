import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from tabpfn_mt.benchmark import comparison
from tabpfn_mt.benchmark.cli import build_app
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import TabPFNMT, registry
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.recipe import load_recipe


def run(command):
    result = CliRunner().invoke(build_app(), shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 60)).round(3)
    frame = pd.DataFrame({"id": [f"@{row}" for row in range(60)], "a": a, "b": b, "sign": np.where(a > 0, 1, -1)})
    frame = frame.assign(noise=rng.choice(["=1+1", "plain"], 60), size=(3 * b - 20).round(3))
    frame.to_csv("clean.csv", index=False)
    frame.to_csv("saved.csv", index=False, sep=";", decimal=",")
    return frame


@pytest.fixture
def weights(tmp_path):
    """The commands only pass on what the estimator says, so any weights that tell rows apart will do."""
    import torch

    checkpoint, generator = Checkpoint.untrained(load_recipe("small")), torch.Generator().manual_seed(0)
    for parameter in checkpoint.network.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    checkpoint.save(tmp_path / "weights.safetensors")
    return "weights.safetensors"


def test_predict_writes_the_estimators_answers_safely(table, weights):
    new = table[:5]
    new[["b", "id", "a"]].to_excel("new.xlsx", index=False)
    options = f"new.xlsx --targets sign,noise,size --keep id --interval 0.8 --checkpoint {weights}"
    result = run(f"predict clean.csv {options}")
    assert "ignored: id" in result.stderr
    written = pd.read_csv(io.StringIO(result.stdout), dtype={"sign": str})
    assert list(written) == [
        *["id", "sign", "P(sign=-1)", "P(sign=1)", "noise", "P(noise==1+1)", "P(noise=plain)"],
        *["size", "size q10", "size q90"],
    ]
    model = TabPFNMT(checkpoint=weights).fit(table[["a", "b"]], table[["sign", "noise", "size"]])
    X = new[["a", "b"]]
    assert written["P(sign=1)"].nunique() == 5
    np.testing.assert_allclose(written[["P(sign=-1)", "P(sign=1)"]], model.predict_proba(X)[0], atol=1e-5)
    np.testing.assert_allclose(written["size"], model.predict(X)["size"], rtol=1e-5)
    quantiles = model.predict_quantiles(X, [0.1, 0.9])[:, 2]
    np.testing.assert_allclose(written[["size q10", "size q90"]], quantiles, rtol=1e-5)
    assert written["sign"].tolist() == model.predict(X)["sign"].astype(str).tolist()
    assert written["noise"].tolist() == model.predict(X)["noise"].replace("=1+1", "'=1+1").tolist()
    assert written["id"].tolist() == [f"'@{row}" for row in range(5)]

    run(f"predict saved.csv {options} --out out.csv")
    assert Path("out.csv").read_text() == result.stdout


@pytest.mark.parametrize("target", ["size", "sign"])
def test_predict_takes_one_target_with_gaps(table, weights, target):
    table.assign(**{target: table[target].mask(table["a"] > 1)}).to_csv("gaps.csv", index=False)
    written = pd.read_csv(
        io.StringIO(run(f"predict gaps.csv clean.csv --targets {target} --checkpoint {weights}").stdout)
    )
    assert written.shape == (60, 3) and written.notna().all().all()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict clean.csv saved.csv --targets sign --out ./clean.csv", "would overwrite an input"),
        ("predict clean.csv saved.csv --targets sign --out nowhere/out.csv", "nowhere does not exist"),
        ("predict clean.csv absent.csv --targets sign", "absent.csv: cannot be read: No such file"),
        ("compare clean.csv --targets sign,sise", "unknown column 'sise'.*'size'"),
        ("compare clean.csv --targets sign --models linaer", "unknown model 'linaer'.*'linear'"),
        ("compare clean.csv --targets sign --folds 40", "40 folds need 80 rows"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(table, command, message):
    before = Path("clean.csv").read_bytes()
    with pytest.raises(UserError, match=message):
        run(command)
    assert Path("clean.csv").read_bytes() == before


def test_compare_finds_signal_where_there_is_some(table):
    Path("tree.py").write_text(
        "from sklearn.tree import DecisionTreeClassifier\n"
        "from tabpfn_mt.models import register\n"
        "register('own-table-tree', DecisionTreeClassifier, joint=True)\n"
    )
    try:
        output = run("compare saved.csv --targets sign,noise --models own-table-tree --plugin tree.py --jobs 1").stdout
    finally:
        registry._MODELS.pop("own-table-tree", None)
    assert "numeric: a, b, size" in output
    assert "sign: best is own-table-tree" in output
    assert "noise: no model clearly beats a constant prediction" in output
    assert re.search(r"majority +0\.500 ± 0\.000 .* worse", output)
    assert re.search(r"sign +own-table-tree +[-+]0\.\d+ ± 0\.\d+ +no clear difference", output)


def test_intervals_are_students_widened_for_shared_training_rows():
    values = pd.Series([0.02, 0.05, -0.01, 0.04, 0.03])
    plain, corrected = stats.ttest_1samp(values, 0), comparison.estimate(values, folds=5)
    widening = np.sqrt(1 + 5 / 4)
    assert corrected.margin == pytest.approx((plain.confidence_interval().high - values.mean()) * widening)
    assert corrected.p_value == pytest.approx(2 * stats.t.sf(plain.statistic / widening, 4))
    assert comparison.estimate(values * 0, 5).p_value == 1


def test_a_lower_loss_is_a_gain_and_an_undefined_metric_gives_way():
    folds = pd.DataFrame({"seed": 0, "fold": range(5), "target": "y"})
    losses = {"joint": [0.30, 0.41, 0.52, 0.30, 0.40], "alone": [0.5, 0.6, 0.7, 0.5, 0.6]}
    scores = pd.concat(
        folds.assign(model=model, metric=metric, value=value)
        for model, values in losses.items()
        for metric, value in (("log_loss", values), ("roc_auc", np.nan))
    )
    found = comparison.target_scores(scores, "y", ["roc_auc", "log_loss"], 5)
    assert (found.metric, list(found.table), found.clearly_behind()) == ("log_loss", ["joint", "alone"], {"alone"})
    ((_, _, gain, verdict),) = comparison.joint_gains([found], {"joint": "alone"})
    assert (gain.mean, verdict) == (pytest.approx(0.194), "joint wins")


def test_each_joint_model_meets_its_own_separate_form():
    models, pairs = comparison.with_separate_forms([registry.get(name) for name in ("tabpfn-mt", "xgboost-multi")])
    assert pairs == {"tabpfn-mt": "tabpfn-mt-separate", "xgboost-multi": "xgboost"}
    assert [model.joint for model in models] == [True, True, False, False]
