import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score

from tabpfn_mt.benchmark import hardware
from tabpfn_mt.benchmark.engines.local import LocalEngine, TaskQueue
from tabpfn_mt.benchmark.engines.sandbox import SandboxPool
from tabpfn_mt.benchmark.engines.task import Task
from tabpfn_mt.benchmark.plan import Plan, folds_per_stack
from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.results import load_predictions
from tabpfn_mt.benchmark.runner import evaluate
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.model import Limits, Model
from tabpfn_mt.models.spaces import log_uniform

SMALL = Protocol(folds=3, seeds=1, trials=3, inner_folds=2)


@pytest.fixture
def run(engine, tmp_path):
    return lambda datasets, models, protocol=SMALL: evaluate(
        datasets, models, protocol, out=tmp_path / "run", engine=engine, progress=False
    )


def test_stored_predictions_give_the_stored_scores(run, make_dataset, toys, tmp_path):
    dataset = make_dataset('[b]"odd", name', classes=(3, 0))
    results = run([dataset], [toys["toy-tuned"], toys["toy-joint"]])
    written = pd.read_csv(tmp_path / "run/scores.csv")
    pd.testing.assert_frame_equal(written, results.scores, rtol=1e-12)
    scores = written.set_index(["model", "fold", "target", "metric"]).value
    tested = []
    for fold in range(3):
        rows, predictions = load_predictions(tmp_path / "run", dataset.name, "toy-joint", 0, fold)
        Y = dataset.Y.iloc[rows]
        assert scores["toy-joint", fold, "y0", "log_loss"] == pytest.approx(log_loss(Y.y0, predictions["y0"]))
        assert scores["toy-joint", fold, "y1", "r2"] == pytest.approx(r2_score(Y.y1, predictions["y1"]))
        assert (rows == load_predictions(tmp_path / "run", dataset.name, "toy-tuned", 0, fold)[0]).all()
        tested += list(rows)
    assert sorted(tested) == list(range(60))
    trials = results.trials.groupby("model").chosen.agg(["size", "sum"])
    assert trials.to_dict("index") == {"toy-tuned": {"size": 18, "sum": 6}, "toy-joint": {"size": 9, "sum": 3}}
    assert results.calibration["count"].sum() == 2 * 60


def test_a_rerun_fits_only_what_is_new_on_one_thread(run, make_dataset, toys, watch):
    dataset, model = make_dataset(classes=(2,)), watch.on(toys["toy"])
    first = run([dataset], [model])
    assert [threads for _, threads in watch.fits()] == ["1"] * 3
    pd.testing.assert_frame_equal(run([dataset], [model]).scores, first.scores)
    assert not watch.fits()
    run([dataset], [model], SMALL.model_copy(update={"seeds": 2}))
    assert len(watch.fits()) == 3


def test_a_key_changes_with_its_content_and_nothing_else(make_dataset, toys):
    a, b = make_dataset("a"), make_dataset("b", seed=1)
    plain, tuned = toys["toy"], toys["toy-tuned"]

    def changed(datasets=(a, b), models=(plain, tuned), **protocol):
        before = {group.key for group in Plan([a, b], [plain, tuned], SMALL).groups}
        after = Plan(datasets, models, SMALL.model_copy(update=protocol)).groups
        return {(group.dataset.name, group.model.name) for group in after if group.key not in before}

    only_tuned = {("a", "toy-tuned"), ("b", "toy-tuned")}
    assert changed(datasets=(replace(b, name="renamed"), a), models=(tuned, plain), stack_values=1) == set()
    assert changed(datasets=(a, replace(b, X=b.X + 1))) == {("b", "toy"), ("b", "toy-tuned")}
    assert changed(models=(plain, replace(tuned, space={"sharpness": log_uniform(1, 2)}))) == only_tuned
    settings = {"trials": 4, "inner_folds": 3, "tuning": "random", "tuning_metric": "f1", "default_first": False}
    for name, value in settings.items():
        assert changed(**{name: value}) == only_tuned
    assert len(changed(folds=4)) == 4


def test_a_changed_config_never_mixes_with_old_results(run, make_dataset, toys, watch, tmp_path):
    dataset, model = make_dataset(), watch.on(toys["toy"])
    first = run([dataset], [model, toys["toy-tuned"]])
    report = tmp_path / "run/report"
    report.mkdir()
    for name in ("index.html", "files.txt", "figure.png", "my notes"):
        (report / name).write_text("figure.png\n../scores.csv")
    run([dataset], [model], SMALL.model_copy(update={"folds": 2}))
    scores = pd.read_csv(tmp_path / "run/scores.csv")
    assert (set(scores.model), set(scores.fold)) == ({"toy"}, {0, 1})
    assert json.loads((tmp_path / "run/config.json").read_text())["protocol"]["folds"] == 2
    assert {path.name for path in report.iterdir()} == {"files.txt", "my notes"}
    watch.fits()
    pd.testing.assert_frame_equal(run([dataset], [model, toys["toy-tuned"]]).scores, first.scores)
    assert not watch.fits()


def test_scores_do_not_depend_on_jobs_order_or_what_was_stored(run, make_dataset, toys, tmp_path):
    datasets, models = [make_dataset("a"), make_dataset("b", seed=1)], [toys["toy-stacked"], toys["toy-joint"]]
    expected = run(datasets, models).scores
    with closing(sqlite3.connect(tmp_path / "run/results.sqlite")) as connection, connection:
        connection.execute("DELETE FROM results WHERE fold = 1")
    pd.testing.assert_frame_equal(run(datasets, models).scores, expected, check_exact=True)
    with LocalEngine(2, jobs_per_gpu=0) as engine:
        backwards = evaluate(datasets[::-1], models[::-1], SMALL, engine=engine, progress=False).scores
    assert set(backwards.itertuples(index=False)) == set(expected.itertuples(index=False))


def test_what_cannot_run_is_left_out_and_named(run, make_dataset, toys, tmp_path):
    missing = Model("missing", "a_package_that_is_absent:Classifier")
    small = replace(toys["toy-tuned"], limits=Limits(rows=70))
    results = run([make_dataset("a", rows=90), make_dataset("b", rows=120)], [missing, small])
    assert set(results.scores.dataset) == {"a"}
    assert results.failures.empty
    assert "pip" in json.loads((tmp_path / "run/config.json").read_text())["left_out"]["missing"]
    assert list(pd.read_csv(tmp_path / "run/unsupported.csv").dataset) == ["b"]
    with pytest.raises(UserError, match=r"nothing to run \(missing: .*not installed"):
        run([make_dataset()], [missing])
    with pytest.raises(UserError, match="'few' has 2 rows"):
        run([make_dataset("few", rows=2, classes=(2,))], [small])


def test_other_peoples_files_and_formats_are_left_alone(run, make_dataset, toys, tmp_path):
    folder = tmp_path / "run"
    folder.mkdir()
    (folder / "scores.csv").write_text("mine")
    with pytest.raises(UserError, match="choose another folder"):
        run([make_dataset()], [toys["toy"]])
    with closing(sqlite3.connect(folder / "results.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="has format 99"):
        run([make_dataset()], [toys["toy"]])
    (folder / "results.sqlite").write_text("not a database, and long enough to show it")
    with pytest.raises(UserError, match="cannot read"):
        run([make_dataset()], [toys["toy"]])
    assert (folder / "scores.csv").read_text() == "mine"


def test_an_early_part_of_the_work_finishes_whole_datasets_of_every_suite(make_dataset, toys):
    datasets = [make_dataset(f"{suite}{index}", suite=suite) for suite in "xy" for index in range(5)]
    plan = Plan(datasets, [toys["toy"], toys["toy-tuned"]], SMALL)
    tasks = plan.tasks({}, slots=1)
    assert [plan.groups[task.group].dataset.name for task in tasks[:12]] == ["x0"] * 6 + ["y0"] * 6
    last = [plan.groups[task.group].seconds for task in tasks[-16:]]
    assert last == sorted(last, reverse=True)


def test_small_tables_are_stacked_and_large_ones_spread_over_the_cores(make_dataset, toys):
    sizes = [folds_per_stack(make_dataset(rows=rows), toys["toy-stacked"], Protocol()) for rows in (99, 5000, 20_000)]
    assert sizes == [5, 3, 1]
    assert folds_per_stack(make_dataset(), toys["toy-tuned"], Protocol()) == 1


def test_gpu_work_takes_its_share_of_the_slots_and_trees_the_rest():
    queue = TaskQueue([Task(index, (0,), (0,), uses_gpu=index < 3) for index in range(5)], gpu_slots=2)
    taken = [queue.take() for _ in range(5)]
    assert [task and task.group for task in taken] == [0, 1, 3, 4, None]
    queue.release(taken[0])
    assert queue.take().group == 2


def test_networks_are_sent_to_the_gpus_and_the_rest_is_not(make_dataset, toys, monkeypatch):
    """The toy models ignore their device, so this checks the routing without a GPU."""
    monkeypatch.setattr(hardware, "gpu_names", lambda: ["imaginary"])
    timings = evaluate([make_dataset()], [toys["toy"], toys["toy-stacked"]], SMALL, jobs=2, progress=False).timings
    assert set(zip(timings.model, timings.device, strict=True)) == {("toy", "cpu"), ("toy-stacked", "cuda:0")}


def test_jobs_at_the_same_time_go_to_different_gpus(monkeypatch):
    pool, devices, used = SandboxPool(), ["cuda:0", "cuda:1"], []

    class Nesting:
        def __init__(self, device):
            used.append(device)

        def run(self, job, abandoned):
            return pool._attempt(job, devices, abandoned) if len(used) < 4 else []

    monkeypatch.setattr("tabpfn_mt.benchmark.engines.sandbox.Sandbox", Nesting)
    pool._attempt(None, devices, bool)
    assert used == devices * 2
