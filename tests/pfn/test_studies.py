import pandas as pd
from typer.testing import CliRunner

from tabpfn_mt.benchmark.cli import build_app
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.recipe import RECIPES


def test_the_grid_and_the_prior_study_train_and_score_each_candidate(tmp_path):
    recipe = tmp_path / "tiny.toml"
    recipe.write_text((RECIPES / "paper-small.toml").read_text().replace("width = 128", "width = 8"))
    common = ["--steps=1", f"--recipe={recipe}", "--datasets=iris-t2", f"--out={tmp_path}", "--jobs=1"]
    for words in (["grid", "--width=8", "--width=16", "--layers=1"], ["prior", "--trials=1"]):
        assert CliRunner().invoke(build_app(), ["study", *words, *common], catch_exceptions=False).exit_code == 0

    grid = pd.read_csv(tmp_path / "report" / "figure4.csv")
    assert grid.Width.tolist() == [8, 16] and grid["ROC AUC"].between(0, 1).all() and grid["ROC AUC"].nunique() == 2
    assert (tmp_path / "report" / "figure4-roc_auc.pdf").exists()
    assert pd.read_csv(tmp_path / "report" / "prior-sweep.csv").Phase.tolist() == ["table2", "table4", "table3"]
    prior = {
        name: Checkpoint.load(tmp_path / name / "model.safetensors").recipe.prior for name in ("per-target", "table3-0")
    }
    assert prior["per-target"].scms == "per-target" and prior["table3-0"].layers.high >= 8
