import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from tabpfn_mt.benchmark import hardware, stages
from tabpfn_mt.benchmark.engines.slurm import SlurmSettings
from tabpfn_mt.benchmark.estimate import cell_fits
from tabpfn_mt.benchmark.preset import SHIPPED, Preset, load_preset, make_plan, narrow, read_settings
from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.models import registry

TABLE_1 = {
    *("tabpfn-mt-paper", "mt-mlp", "mmoe", "ple", "stem", "multitab", "st-mlp", "random-forest", "xgboost"),
    *("catboost", "tab-transformer", "ft-transformer", "saint", "tabpfn-v1", "tabpfn-v2.6"),
}


@pytest.fixture
def warm(engine, monkeypatch):
    """Commands borrow the session's worker and skip the report, which has a test of its own."""
    monkeypatch.setattr(engine, "close", lambda: None)
    monkeypatch.setattr(stages, "open_engine", lambda *_: engine)
    calls, report = [], SimpleNamespace(leaderboard="", index="")
    monkeypatch.setattr("tabpfn_mt.reports.report.write_report", lambda *arguments: calls.append(arguments) or report)
    return calls


def test_a_run_ends_with_a_report_and_a_second_one_fits_nothing(command, watch, request):
    status, output = command("run tiny.toml TOYS --models toy,toy-tuned,majority --jobs 1")
    assert not status
    assert "9 computed, 0 reused, 0 failed" in output
    assert output.endswith("Report: results/tiny/report/index.html\n")
    ranks = pd.read_csv("results/tiny/report/ranks.csv")
    assert set(ranks.dropna(subset="rank").model) == {"toy", "toy-tuned"}
    config = json.loads(Path("results/tiny/config.json").read_text())
    assert (config["preset"], config["versions"]["pandas"]) == ("tiny.toml", pd.__version__)
    assert len(watch.fits()) == 3
    reports = request.getfixturevalue("warm")
    assert "0 computed, 9 reused" in command("run tiny.toml TOYS --models toy,toy-tuned,majority")[1]
    assert not watch.fits()
    assert "finished, 9 of 9 cells finished" in command("status")[1]
    assert not command("report --models toy --suites a,b --out narrow")[0]
    assert reports[-1] == (Path("results/tiny"), Path("narrow"), ["toy"], ["a", "b"])


def test_failed_cells_are_named_and_make_the_exit_status_one(command, watch, warm):
    watch.order("nan", fold=0)
    status, output = command("run tiny.toml TOYS --models toy")
    assert status == 1
    assert "2 computed, 0 reused, 1 failed" in output
    assert "failures.csv" in output


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run quik", "unknown preset 'quik'; the nearest valid choice is 'quick'"),
        ("run quick --models xgbost", "unknown model 'xgbost'; the nearest valid choice is 'xgboost'"),
        ("plan quick --datasets irsi", "unknown dataset 'irsi'; the nearest valid choice is 'iris'"),
        ("run absent.toml", "absent.toml"),
        ("run tiny.toml TOYS --scheduler a --slurm b", "not both"),
        ("status", "there is no run under results/"),
        ("status .", "is not a run folder"),
        ("report --scores a.csv", "needs --out"),
    ],
)
def test_a_mistake_on_the_command_line_gets_one_line(command, line, expected):
    message, _ = command(line)
    assert expected in message
    assert "\n" not in message
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('modles = ["linear"]', "unknown key 'modles'; the nearest valid choice is 'models'"),
        ("MODELS [protocol]\ntrails = 3", "unknown key 'trails'; the nearest valid choice is 'trials' (in [protocol])"),
        ('MODELS [[files]]\npath = "a"\ntarget = ["b"]', "unknown key 'target'; the nearest valid choice is 'targets'"),
        ("MODELS [protocol]\nfolds = 1", "protocol.folds = 1: Input should be greater than or equal to 2"),
        ("MODELS [protocol]\nseeds = true", "protocol.seeds = True"),
        ('MODELS [protocol]\ntuning = "race"', "'racing' or 'random'"),
        ("MODELS [options.liner]\nC = 1", "unknown model 'liner'; the nearest valid choice is 'linear'"),
        ("MODELS [datasets]\nnames = []", "datasets.names = []"),
        ("models = [", "is not valid TOML"),
    ],
)
def test_a_mistake_in_a_preset_gets_one_line(command, text, expected):
    Path("bad.toml").write_text(text.replace("MODELS ", 'models = ["linear"]\n'))
    assert expected in command("plan bad.toml")[0]


def test_a_preset_can_name_the_users_files_beside_other_datasets(command, make_dataset, warm):
    Path("study").mkdir()
    dataset = make_dataset(classes=(2, 0))
    pd.concat([dataset.X, dataset.Y], axis=1).to_csv("study/mine.csv", index=False)
    listed = '[[files]]\npath = "mine.csv"\ntargets = ["y0", "y1"]\n'
    Path("study/own.toml").write_text(Path("tiny.toml").read_text() + listed)
    assert not command("run study/own.toml TOYS")[0]
    scores = pd.read_csv("results/own/scores.csv")
    assert set(scores.dataset) == {"iris", "mine"}
    assert set(scores.query("suite == 'own' and target == 'y1'").metric) == {"r2", "rmse"}
    assert set(scores.model) == {"toy", "toy-tuned", "toy-stacked", "toy-joint"}


def test_plan_counts_the_fits_that_a_run_makes_and_then_what_is_left(command, watch, warm):
    preset = Path("tiny.toml")
    preset.write_text(preset.read_text().replace('"iris"', '"iris-t2"') + 'tuning = "random"\n')
    Path("more.py").write_text(
        "import os\nfrom tabpfn_mt.models import register, registry\ntoy = registry.get('toy-tuned')\n"
        "register('counted', fitted_by=toy.fitted_by, space=toy.space, options={'folder': os.environ['TOY_FOLDER']})\n"
    )
    arguments = "tiny.toml TOYS --plugin more.py --models counted"

    def planned():
        return next(line for line in command(f"plan {arguments}")[1].splitlines() if "counted" in line).split()[1:4]

    assert planned() == ["3", "3", "30"]
    assert not Path("results").exists()
    command(f"run {arguments}")
    assert len(watch.fits()) == 30
    assert planned() == ["3", "0", "0"]


def test_benchmark_without_network_or_cache_prints_the_plan_and_points_to_quick(command):
    message, output = command("benchmark paper --models linear")
    assert "make quick" in message
    assert "232" in output
    assert "Unavailable dataset(s)" in output


def test_benchmark_pretrains_once_and_only_on_a_gpu(command, monkeypatch, warm):
    """The stages' own work is tested elsewhere; this checks which of them run, and with which weights."""
    Path("all.toml").write_text('models = ["tabpfn-mt"]\npretrain = "small"\ncost = "quick"\ndatasets.names = ["iris"]')
    Path("results/all").mkdir(parents=True)
    shipped, calls = registry.get("tabpfn-mt"), []

    def pretrain(recipe, out):
        calls.append("pretrain")
        out.mkdir(parents=True)
        (out / "model.safetensors").write_bytes(b"new weights")

    monkeypatch.setattr("tabpfn_mt.models.pfn.pretraining.pretrain", pretrain)
    monkeypatch.setattr("tabpfn_mt.benchmark.cost.profile.profile", lambda *_, size, device: calls.append(device))
    monkeypatch.setattr(stages, "score", lambda plan, *_: calls.append(plan.models[0].checkpoint))
    monkeypatch.setattr(hardware, "gpu_names", list)
    assert "uses the shipped weights" in command("benchmark all.toml")[1]
    monkeypatch.setattr(hardware, "gpu_names", lambda: ["imaginary"])
    command("benchmark all.toml")
    command("benchmark all.toml")
    trained = str(Path("results/pretrain/small/model.safetensors").resolve())
    assert calls == [shipped.checkpoint, "cpu", "pretrain", trained, "cuda", trained, "cuda"]


def test_models_lists_a_plugins_entries(command):
    rows = [line.split() for line in command("models TOYS")[1].splitlines()]
    assert ["toy-joint", "custom", "joint", "1", "yes"] in rows


def test_the_command_line_starts_without_heavy_imports():
    code = "import sys; from tabpfn_mt.benchmark.cli import build_app; build_app(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "torch", "optuna", "joblib"}


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.toml")))
def test_only_the_paper_preset_does_without_racing_and_defaults(name):
    protocol = narrow(load_preset(name), [], [], []).protocol
    assert (protocol.tuning, protocol.default_first) == (("random", False) if name == "paper" else ("racing", True))
    assert protocol.trials > 1


def test_the_presets_have_the_promised_size():
    paper = load_preset("paper")
    assert set(paper.models) >= TABLE_1
    expected = Protocol(folds=5, seeds=3, trials=25, inner_folds=3, tuning="random", default_first=False)
    assert paper.protocol.model_copy(update={"stack_values": expected.stack_values}) == expected
    quick, laptop = (make_plan(load_preset(name), name) for name in ("quick", "laptop"))
    assert len(quick.datasets) >= 10
    assert sum(dataset.Y.shape[1] > 1 for dataset in quick.datasets) > len(quick.datasets) / 2
    assert cell_fits(quick.datasets[0], registry.get("catboost"), quick.protocol) > 1
    assert (len(laptop.datasets) >= 20, laptop.protocol.folds) == (True, 5)
    assert {model.name for model in laptop.models} >= TABLE_1
    for plan in (quick, laptop):
        assert plan.bundled == {dataset.name for dataset in plan.datasets}
    assert not laptop.options


def test_the_manuals_settings_files_are_valid_and_show_every_key(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/running.md").read_text()
    for block, schema in zip(re.findall(r"```toml\n(.*?)```", manual, re.S), [Preset, SlurmSettings], strict=True):
        (tmp_path / "example.toml").write_text(re.sub(r"^# ", "", block, flags=re.M))
        assert read_settings(tmp_path / "example.toml", schema).model_fields_set == set(schema.model_fields)
