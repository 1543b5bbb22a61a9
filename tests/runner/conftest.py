import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from tabpfn_mt.benchmark import cli
from tabpfn_mt.benchmark.engines.local import LocalEngine
from tabpfn_mt.benchmark.splits import fit_seed
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.models import registry

PLUGIN = Path(__file__).with_name("toy_models.py")


def private_registry(patch):
    registry.names()
    patch.setattr(registry, "_MODELS", dict(registry._MODELS))
    patch.setattr(registry, "_PLUGINS", {})


@pytest.fixture(scope="session")
def toys():
    with pytest.MonkeyPatch.context() as patch:
        private_registry(patch)
        return {name: registry.get(name) for name in registry.load_plugin(PLUGIN)}


@pytest.fixture(scope="session")
def engine():
    with LocalEngine(1, jobs_per_gpu=0) as engine:
        yield engine


@pytest.fixture(scope="session")
def make_dataset():
    def make(name="table", rows=60, classes=(2, 3), seed=0, suite="native"):
        """A target with 0 classes is numeric."""
        random = np.random.default_rng(seed)
        X = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
        Y = pd.DataFrame(index=X.index)
        for index, count in enumerate(classes):
            signal = X.iloc[:, index % 4] + random.normal(size=rows) * (0.2 + index)
            Y[f"y{index}"] = pd.qcut(signal, count, labels=list(map(str, range(count)))) if count else signal
        return Dataset(name, suite, X, Y, name)

    return make


class Watch:
    """The folder in which a toy model logs its fits and looks for orders to misbehave."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def on(self, model):
        return replace(model, options={"folder": str(self.folder)})

    def fits(self):
        """The seed and the thread limit of each fit since the last call."""
        log = self.folder / "fits"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [line.split() for line in lines]

    def order(self, fault, fold):
        (self.folder / "fault").write_text(f"{fault} {fit_seed(0, fold)}")

    def repair(self):
        (self.folder / "fault").unlink()

    def hanging(self):
        self.until((self.folder / "hanging").exists)
        pids = (self.folder / "hanging").read_text().split()
        (self.folder / "hanging").unlink()
        return [int(pid) for pid in pids]

    def until_gone(self, pids):
        def alive(pid):
            with suppress(psutil.NoSuchProcess):
                return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

        self.until(lambda: not any(map(alive, pids)))

    @staticmethod
    def until(condition):
        for _ in range(3000):
            if condition():
                return
            time.sleep(0.05)
        pytest.fail("gave up waiting")


@pytest.fixture
def watch(tmp_path):
    return Watch(tmp_path / "watch")


@pytest.fixture
def workspace(tmp_path, monkeypatch, watch):
    """A working directory with a tiny preset, an empty cache, and a closed port in place of every server."""
    (tmp_path / "tiny.toml").write_text(
        'models = ["toy", "toy-tuned"]\n'
        '[datasets]\nnames = ["iris"]\n'
        "[protocol]\nfolds = 3\nseeds = 1\ntrials = 2\ninner_folds = 2\n"
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("TABPFN_MT_OPENML_SERVER", f"{address}/api/v1/xml")
        monkeypatch.setenv("TABPFN_MT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("TOY_FOLDER", str(watch.folder))
        monkeypatch.setenv("COLUMNS", "160")
        monkeypatch.chdir(tmp_path)
        private_registry(monkeypatch)
        yield tmp_path


@pytest.fixture
def command(workspace, monkeypatch, capsys):
    """Runs the command line in this process, and gives its exit status (or error line) and its output."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tabpfn-mt", *line.replace("TOYS", f"--plugin={PLUGIN}").split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, capsys.readouterr().out

    return run


@pytest.fixture
def spawn(workspace):
    """Starts the command line as a process of its own."""
    started = []
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def start(line, launcher=()):
        arguments = line.replace("TOYS", f"--plugin={PLUGIN}").split()
        program = [*launcher, sys.executable, "-m", "tabpfn_mt.benchmark.cli", *arguments]
        environment = os.environ | {"TMPDIR": str(workspace)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(program, env=environment, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
