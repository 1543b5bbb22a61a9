import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from sklearn.datasets import load_iris

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import TabPFNMTClassifier
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.optimizers import Muon
from tabpfn_mt.models.pfn.pretraining import FINISHED, LOG, UNFINISHED, pretrain
from tabpfn_mt.models.pfn.prior import sample_batch
from tabpfn_mt.models.pfn.recipe import load_recipe
from tabpfn_mt.models.pfn.weights import resolve

ON_A_BARE_IMAGE = """
from importlib.machinery import PathFinder
absent = "pyarrow optuna xgboost catboost lightgbm matplotlib openml dask tabpfn psutil".split()
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
from tabpfn_mt.benchmark.cli import main
main()
"""


def train(recipe, out, **options):
    return pretrain(recipe, out, **{"device": "cpu", "validations": 0, **options})


def weights(path):
    return Checkpoint.load(path).network.state_dict()


def arguments(values):
    return [f"--set={key}={value}" for key, value in values.items()]


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_slices_give_the_weights_of_one_run(optimizer, tiny, tmp_path):
    recipe = tiny("small", **{"training.optimizer": optimizer, "training.steps": 3})
    names = [train(recipe, tmp_path / "sliced", slice_minutes=0).name for _ in range(3)]
    assert names == [UNFINISHED, UNFINISHED, FINISHED]
    whole = train(recipe, tmp_path / "whole")
    torch.testing.assert_close(weights(tmp_path / "sliced" / FINISHED), weights(whole), rtol=0, atol=0)
    assert not torch.equal(weights(whole)["role.weight"], Checkpoint.untrained(recipe).network.role.weight)


def test_a_killed_run_resumes_exactly(tiny, tiny_values, tmp_path):
    values = tiny_values | {"training.steps": 40}
    code = (
        "import pathlib, sys, torch; from tabpfn_mt.models.pfn import pretraining, recipe;"
        f"torch.set_num_threads({torch.get_num_threads()});"
        f"pretraining.pretrain(recipe.load_recipe('paper-small', {values}), pathlib.Path(sys.argv[1]),"
        "device='cpu', validations=0, save_seconds=0)"
    )
    process = subprocess.Popen([sys.executable, "-c", code, tmp_path / "killed"], cwd=tmp_path)
    while process.poll() is None and not (tmp_path / "killed" / LOG).exists():
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert 0 < Checkpoint.load(tmp_path / "killed" / UNFINISHED).progress.steps < 40
    recipe = load_recipe("paper-small", values)
    resumed, whole = train(recipe, tmp_path / "killed"), train(recipe, tmp_path / "whole")
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)


def test_two_processes_train_what_one_would(tiny, tiny_values, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = ["-m", "tabpfn_mt.benchmark.cli", "pretrain", "small", "--out=two", "--device=cpu", "--validations=0"]
    subprocess.run([*torchrun, *rendezvous, *command, *arguments(tiny_values)], cwd=tmp_path, check=True)
    two = Checkpoint.load(tmp_path / "two" / FINISHED)
    assert (two.progress.tables_seen, two.progress.steps) == (24, 6)
    one = Checkpoint.load(train(tiny("small"), tmp_path / "one"))
    vector = torch.nn.utils.parameters_to_vector
    start, a, b = (vector(c.network.parameters()) for c in (Checkpoint.untrained(one.recipe), one, two))
    assert (a - b).norm() < 0.1 * (a - start).norm()


def test_the_command_validates_on_a_bare_image(tiny_values, tmp_path):
    command = [sys.executable, "-c", ON_A_BARE_IMAGE, "pretrain", "small", "--validations=1", *arguments(tiny_values)]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    record = json.loads((tmp_path / Path(printed.strip()).with_name(LOG)).read_text().splitlines()[-1])
    assert record["tables"] == 24 and record["roc_auc"] > 0.7 and record["r2"] > 0


def test_a_time_budget_ends_the_schedule(tiny, tmp_path, monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr("tabpfn_mt.models.pfn.pretraining.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    progress = Checkpoint.load(train(tiny("paper-small"), tmp_path, minutes=0.25)).progress
    assert (progress.steps, progress.seconds) == (15, 15)


def test_a_folder_never_mixes_recipes(tiny, tmp_path):
    train(tiny("paper-small"), tmp_path, slice_minutes=0)
    with pytest.raises(UserError, match="another recipe"):
        train(tiny("paper-small", **{"training.seed": 1}), tmp_path)


def test_a_run_of_release_0_1_0_predicts_as_it_did_and_resumes_without_later_keys(tmp_path):
    state = shutil.copy(Path(__file__).with_name("unfinished-0.1.0.safetensors"), tmp_path / UNFINISHED)
    X, y = load_iris(return_X_y=True)
    answer = TabPFNMTClassifier(checkpoint=state).fit(X[::2], y[::2]).predict_proba(X[[133]])
    assert answer[0] == pytest.approx([0.02036, 0.59866, 0.38097], abs=1e-3)

    before = Checkpoint.load(state)
    today = replace(before.recipe, training=replace(before.recipe.training, ranking=0.5))
    for _ in range(2):
        after = Checkpoint.load(train(today, tmp_path, slice_minutes=0))
    assert (after.recipe, after.progress.steps) == (before.recipe, before.progress.steps + 2)
    with pytest.raises(UserError, match="another recipe"):
        train(replace(today, training=replace(today.training, seed=1)), tmp_path)


@pytest.mark.parametrize("key", ["training.class_balance", "training.ranking"])
def test_a_loss_setting_changes_the_weights_and_marks_the_run(key, tiny, tmp_path):
    plain = train(tiny("small"), tmp_path / "plain")
    changed = train(tiny("small", **{key: 0.5}), tmp_path / "changed")
    assert not torch.equal(weights(plain)["role.weight"], weights(changed)["role.weight"])
    with pytest.raises(UserError, match="another recipe"):
        train(tiny("small", **{key: 0.5}), tmp_path / "plain")
    with pytest.raises(UserError, match="0 for the paper network"):
        tiny("paper-small", **{key: 0.5})


def test_a_continued_run_counts_its_parents_tables(tiny, tmp_path):
    parent = train(tiny("paper-small"), tmp_path / "first")
    child = Checkpoint.load(train(tiny("paper-small"), tmp_path / "second", start_from=parent))
    assert child.progress.tables_seen == 48 and child.progress.parent["progress"]["tables_seen"] == 24


def test_the_shipped_weights_come_from_a_shipped_recipe_and_start_any_of_its_size(tmp_path):
    assert Checkpoint.load(resolve()).recipe == load_recipe("small-rare")
    recipe = load_recipe("small", {"training.steps": 1, "training.accumulation": 1, "prior.rows": [40, 60]})
    assert train(recipe, tmp_path, start_from="tabpfn-mt").name == FINISHED


def test_the_papers_network_can_grow_deeper_but_not_wider(tiny, tmp_path):
    parent = train(tiny("paper-small"), tmp_path / "first")
    deeper = tiny("paper-small", **{"network.layers": 3, "training.learning_rate": 0})
    child, batch = train(deeper, tmp_path / "deeper", start_from=parent), sample_batch(deeper, [0])
    torch.testing.assert_close(Checkpoint.load(child).network(batch), Checkpoint.load(parent).network(batch))
    with pytest.raises(UserError, match="another network"):
        train(tiny("paper-small", **{"network.width": 32}), tmp_path / "wider", start_from=parent)


def test_muon_agrees_with_torchs():
    generator = torch.Generator().manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(8, 20)) for _ in range(2))
    optimizers = Muon([ours], 0.1, 0.1), torch.optim.Muon([theirs], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        ours.grad = torch.randn(8, 20, generator=generator)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.widht": 8}, "'network.widht'.*'network.width'"),
        ({"training.optimizer": "moun"}, "'moun'.*'muon'"),
        ({"training.steps": "many"}, "training.steps cannot be 'many'"),
        ({"network.heads": 7}, "multiple of network.heads"),
    ],
)
def test_a_bad_recipe_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        load_recipe("small", changes)


def test_foreign_files_are_refused(tmp_path):
    torch.save({}, tmp_path / "pickled.pt")
    save_file({"a": torch.zeros(1)}, tmp_path / "later.safetensors", {"format": "99", "recipe": "{}"})
    with pytest.raises(UserError, match="not a safetensors file"):
        Checkpoint.load(tmp_path / "pickled.pt")
    with pytest.raises(UserError, match="format 1: it says '99'"):
        Checkpoint.load(tmp_path / "later.safetensors")
