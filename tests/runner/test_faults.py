import os
import shutil
import signal

import pandas as pd
import pytest

from tabpfn_mt.benchmark.protocol import Limits, Protocol
from tabpfn_mt.benchmark.results import load_results
from tabpfn_mt.benchmark.runner import evaluate
from tabpfn_mt.benchmark.status import recover

PROTOCOL = Protocol(folds=3, seeds=1, trials=2, inner_folds=2)
CAUSES = {
    "raise": "ZeroDivisionError: division by zero",
    "nan": "the predictions for 'y0' contain NaN or infinity",
    "allocate": "out of memory",
    "segfault": "crashed: Segmentation fault",
    "exit": "exited with status 3",
    "killed": "killed by SIGKILL",
    "hog": "out of memory: over 0.39 GB",
}


@pytest.fixture
def run(make_dataset, engine, tmp_path):
    return lambda model, **limits: evaluate(
        [make_dataset(classes=(2,))], [model], PROTOCOL, out=tmp_path / "run", engine=engine, limits=Limits(**limits)
    )


@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_costs_its_own_cell_and_is_retried(run, toys, watch, fault):
    model = watch.on(toys["toy"])
    watch.order(fault, fold=1)
    results = run(model, memory_gb=0.39 if fault == "hog" else None)
    [failure] = results.failures.itertuples()
    assert failure.fold == 1
    assert failure.cause.startswith(CAUSES[fault])
    assert set(results.scores.fold) == {0, 2}
    if fault in ("raise", "segfault"):
        assert "misbehave" in failure.detail
    watch.repair()
    watch.fits()
    results = run(model)
    assert (len(results.failures), set(results.scores.fold), len(watch.fits())) == (0, {0, 1, 2}, 1)


def test_a_hung_model_is_stopped_with_its_helpers(run, toys, watch):
    model = watch.on(toys["toy"])
    watch.order("raise", fold=1)
    run(model)
    watch.order("hang", fold=1)
    results = run(model, minutes=0.05)
    assert list(results.failures.cause) == ["timed out after 0.05 minutes (limits.minutes)"]
    assert set(results.scores.fold) == {0, 2}
    watch.until_gone(watch.hanging())


def test_a_worker_killed_between_cells_costs_none(make_dataset, toys, engine):
    evaluate([make_dataset()], [toys["toy"]], PROTOCOL, engine=engine)
    [sandbox] = engine._pool._idle["cpu"]
    sandbox._process.kill()
    sandbox._process.wait()
    assert evaluate([make_dataset()], [toys["toy"]], PROTOCOL, engine=engine).failures.empty


@pytest.mark.parametrize("fault", ["raise", "nan"])
def test_a_fault_in_a_stack_spares_its_other_folds(run, toys, watch, fault):
    watch.order(fault, fold=1)
    results = run(watch.on(toys["toy-stacked"]))
    assert (list(results.failures.fold), set(results.scores.fold)) == ([1], {0, 2})


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_loses_nothing_and_leaves_no_process(spawn, command, watch, workspace, stop):
    line = "run tiny.toml TOYS --models toy --jobs 1"
    watch.order("hang", fold=2)
    process = spawn(line)
    children = watch.hanging()
    assert "running" in command("status")[1]
    assert "another run is using results/tiny" in command(line)[0]
    os.killpg(process.pid, stop)
    _, errors = process.communicate()
    watch.until_gone(children)
    if stop == signal.SIGKILL:
        assert "killed" in command("status")[1]
        recover(workspace / "results/tiny")
    else:
        assert process.returncode == 130
        assert errors == "Interrupted. Finished results are kept, and the same command resumes.\n"
        assert "interrupted, 2 of 3 cells finished, 0 failed" in command("status")[1]
    assert set(pd.read_csv(workspace / "results/tiny/scores.csv").fold) == {0, 1}
    assert load_results(workspace / "results/tiny").failures.empty


def test_status_shows_the_failures_of_a_live_run(spawn, command, watch, workspace):
    (workspace / "more.py").write_text(
        "from tabpfn_mt.models import register\nregister('broken', fitted_by=lambda *_: 1 / 0)\n"
    )
    watch.order("hang", fold=0)
    spawn("run tiny.toml TOYS --plugin more.py --models broken,toy --jobs 1")
    watch.hanging()
    status, output = command("status results/tiny")
    assert not status
    assert "running, 0 of 6 cells finished, 3 failed" in output
    assert "failed: broken on iris, seed 0, fold 2: ZeroDivisionError" in output


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs util-linux")
def test_a_full_disk_stops_the_run_and_loses_nothing(spawn, watch, workspace):
    preset = workspace / "tiny.toml"
    preset.write_text(preset.read_text().replace("seeds = 1", "seeds = 20"))
    process = spawn("run tiny.toml TOYS --models toy --jobs 1", launcher=["prlimit", "--fsize=200000"])
    _, errors = process.communicate()
    assert process.returncode == 1
    assert errors.startswith("error: cannot write results/tiny/results.sqlite")
    assert errors.count("\n") == 1
    # The one fit beyond those stored is the one whose result found no room.
    assert 0 < len(load_results(workspace / "results/tiny").timings) == len(watch.fits()) - 1
