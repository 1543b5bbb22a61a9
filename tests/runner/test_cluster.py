import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import dask
import pandas as pd
import psutil
import pytest
from distributed import Client

from tabpfn_mt.benchmark.engines import cluster
from tabpfn_mt.benchmark.engines.cluster import ClusterEngine
from tabpfn_mt.benchmark.engines.parcel import pack_model, unpack_model
from tabpfn_mt.benchmark.engines.slurm import SlurmEngine, SlurmSettings
from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.runner import evaluate
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry

PROTOCOL = Protocol(folds=3, seeds=1, trials=3, inner_folds=2)
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A real scheduler and two workers, each in an empty folder of its own."""
    processes = []

    def start(*arguments):
        folder = tmp_path_factory.mktemp("dask")
        program = [Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK]
        environment = os.environ | {"TMPDIR": str(folder)}
        processes.append(subprocess.Popen(program, cwd=folder, env=environment, stderr=subprocess.DEVNULL))

    file = tmp_path_factory.mktemp("address") / "scheduler.json"
    try:
        start("scheduler", "--port", "0", "--scheduler-file", file)
        with Client(scheduler_file=str(file), timeout=120, set_as_default=False) as client:
            found = json.loads(file.read_text())["address"]
            for _ in range(2):
                start("worker", found, "--nthreads", "1", "--no-nanny")
            client.wait_for_workers(2, timeout=120)
        yield found
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_scores_of_one_machine(address, engine, make_dataset, toys, watch):
    datasets = [make_dataset("a"), make_dataset("b", seed=1, classes=(2, 0))]
    models = [toys["toy-stacked"], toys["toy-joint"], watch.on(toys["toy"])]
    watch.order("raise", fold=1)
    with ClusterEngine(address) as remote:
        assert remote.slots() == 2
        there = evaluate(datasets, models, PROTOCOL, engine=remote)
    here = evaluate(datasets, models, PROTOCOL, engine=engine)
    pd.testing.assert_frame_equal(there.scores, here.scores, check_exact=True)
    assert list(there.failures.cause) == ["ZeroDivisionError: division by zero"] * 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_coordinator_that_is_stopped_leaves_no_model_running(address, spawn, watch, stop):
    watch.order("hang", fold=2)
    coordinator = spawn(f"run tiny.toml TOYS --models toy --scheduler {address}")
    children = watch.hanging()
    coordinator.send_signal(stop)
    assert coordinator.wait() == (130 if stop == signal.SIGINT else -stop)
    watch.until_gone(children)


def test_a_lost_worker_loses_no_cell_and_leaves_no_process(address, make_dataset, toys, watch):
    watch.order("hang", fold=1)
    with ClusterEngine(address) as remote, ThreadPoolExecutor(1) as background:
        running = background.submit(evaluate, [make_dataset()], [watch.on(toys["toy"])], PROTOCOL, engine=remote)
        children = watch.hanging()
        watch.repair()
        psutil.Process(children[0]).parent().kill()
        results = running.result()
    assert results.failures.empty
    assert set(results.scores.fold) == {0, 1, 2}
    watch.until_gone(children)


def test_a_workers_idle_children_are_closed(monkeypatch):
    monkeypatch.setattr(cluster, "IDLE_SECONDS", 0)
    sandboxes, closed = cluster.WorkerSandboxes(), threading.Event()
    monkeypatch.setattr(sandboxes.pool, "close_idle", closed.set)
    sandboxes.postpone_closing()
    assert closed.wait(60)


def test_a_worker_with_another_definition_of_the_model_refuses(engine, make_dataset, toys, monkeypatch):
    monkeypatch.setattr(type(toys["toy"]), "fingerprint", lambda _: "another version")
    results = evaluate([make_dataset()], [toys["toy"]], PROTOCOL, engine=engine)
    assert results.scores.empty
    assert results.failures.cause.str.contains("differ from those of the run").all()


def test_a_checkpoint_travels_with_its_model(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    checkpoint = tmp_path / "model.safetensors"
    checkpoint.write_bytes(b"weights")
    parcel = pack_model(replace(registry.get("tabpfn-mt"), checkpoint=str(checkpoint)), with_files=True)
    checkpoint.unlink()
    assert Path(unpack_model(parcel).checkpoint).read_bytes() == b"weights"


def test_an_unreachable_scheduler_is_one_line(command, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    closed = re.search(r"127.0.0.1:\d+", os.environ["TABPFN_MT_OPENML_SERVER"])[0]
    assert command(f"run tiny.toml TOYS --scheduler {closed}")[0].startswith("error: cannot reach a Dask scheduler")


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Settings for a Slurm whose `sbatch` and `scancel` are stand-ins that run the real job script on this machine."""
    scripts = {
        "sbatch": f"""grep -q 'SBATCH -p short' "$1" || {{ echo 'invalid partition' >&2; exit 1; }}
            bash -c "$(cat "$1")" >/dev/null 2>&1 & echo $! | tee -a {tmp_path}/ids""",
        "scancel": 'kill -9 $(pgrep -P "$1") "$1"; true',
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(cluster, "FETCH_SECONDS", 2)
    jobqueue = {
        "nanny": False,
        "worker_extra_args": LOOPBACK,
        "scheduler_options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"}):
        yield lambda queue: SlurmSettings(jobs=1, cores=1, memory="2GB", jobqueue=jobqueue | {"queue": queue})


def test_slurm_jobs_are_submitted_replaced_and_cancelled(slurm, make_dataset, toys, tmp_path, watch):
    watch.order("hang", fold=1)
    with SlurmEngine(slurm("short")) as remote, ThreadPoolExecutor(1) as background:
        running = background.submit(evaluate, [make_dataset()], [watch.on(toys["toy"])], PROTOCOL, engine=remote)
        children = watch.hanging()
        watch.repair()
        psutil.Process(children[0]).parent().kill()
        assert set(running.result().scores.fold) == {0, 1, 2}
    jobs = [int(job) for job in (tmp_path / "ids").read_text().split()]
    assert len(jobs) == 2
    watch.until_gone(jobs + children)


def test_a_job_that_slurm_refuses_stops_the_run(slurm, make_dataset, toys):
    with pytest.raises(UserError, match="Slurm refused a job: invalid partition"), SlurmEngine(slurm("no")) as remote:
        evaluate([make_dataset()], [toys["toy"]], PROTOCOL, engine=remote)


def test_slurm_jobs_ask_for_gpus_and_offer_them_to_the_networks():
    settings = SlurmSettings(jobs=2, cores=16, memory="64GB", gpus=2, jobqueue={"job_extra_directives": ["--qos=a"]})
    arguments = settings.cluster_arguments()
    assert arguments["job_extra_directives"] == ["--gres=gpu:2", "--qos=a"]
    assert arguments["worker_extra_args"] == ["--resources", "GPU=8"]
