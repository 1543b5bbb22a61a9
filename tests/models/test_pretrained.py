"""The adapters, through the real libraries with tiny random checkpoints. Nothing is downloaded."""

import functools
import hashlib
import http.server
import os
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import tabicl
import tabpfn
import torch
from tabpfn import browser_auth, model_loading
from tabpfn.constants import ModelVersion
from typer.testing import CliRunner

from tabpfn_mt.benchmark.cli import build_app
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry
from tabpfn_mt.models.pretrained import sources

NAMES = ["tabpfn-v1", "tabpfn-v2.6", "tabpfn-latest", "tabicl"]
# Raised when torch inspects every loaded module, among them one that `tabpfn` keeps for old code.
pytestmark = pytest.mark.filterwarnings("ignore:Importing from 'tabpfn.model.loading'")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TABPFN_MT_WEIGHTS", str(tmp_path / "weights"))
    return tmp_path / "weights"


@pytest.mark.parametrize("name", NAMES)
def test_without_weights_it_is_unavailable_and_never_fits(name, tables):
    model = registry.get(name)
    assert f"`tabpfn-mt weights {name}`" in model.unavailable()
    assert "\n" not in model.unavailable()
    with pytest.raises(UserError, match="tabpfn-mt weights"):
        tables.predict(model, *tables.make())


def test_the_reason_does_not_name_the_users_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert " in ~/weights " in registry.get("tabicl").unavailable()


@pytest.mark.parametrize("name", NAMES)
def test_random_weights_cannot_pass_for_the_real_ones(name, stand_in, monkeypatch):
    model = stand_in(name)
    assert (model.name, model.ranked, model.unavailable()) == (f"{name} (random weights)", False, None)
    assert model.name not in registry.names()
    monkeypatch.setenv("TABPFN_MT_WEIGHTS", model.checkpoint)
    assert "holds random weights" in registry.get(name).unavailable()


@pytest.mark.parametrize(
    ("name", "official"),
    [
        ("tabpfn-v2.6", functools.partial(tabpfn.TabPFNClassifier, categorical_features_indices=[1])),
        ("tabpfn-latest", functools.partial(tabpfn.TabPFNClassifier, categorical_features_indices=[1])),
        ("tabicl", functools.partial(tabicl.TabICLClassifier, allow_auto_download=False)),
    ],
)
def test_an_adapter_predicts_what_its_library_does(name, official, stand_in, tables):
    model = stand_in(name).with_options(n_estimators=2)
    X, Y = tables.make(targets=["classes"])
    X = X[["size", "colour", "weight"]]
    [ours] = tables.predict(model, X, Y, seed=4)
    path = model.weights_from.files(model.checkpoint)["classifier"]
    X = X if name == "tabicl" else X.assign(colour=X["colour"].cat.codes).to_numpy()
    estimator = official(model_path=path, n_estimators=2, random_state=4, device="cpu")
    np.testing.assert_allclose(
        ours, estimator.fit(X[:70], Y["classes"].cat.codes[:70]).predict_proba(X[70:]), atol=1e-6
    )
    assert ours.std(axis=0).min() > 1e-5


def test_file_names_are_the_libraries_defaults():
    for role, estimator in [("classifier", tabpfn.TabPFNClassifier), ("regressor", tabpfn.TabPFNRegressor)]:
        latest = model_loading.resolve_model_version(None)
        for source, version in [(sources.TABPFN_V2_6, ModelVersion.V2_6), (sources.TABPFN_LATEST, latest)]:
            assert source.filenames[role] == Path(estimator.create_default_for_version(version).model_path).name
    assert sources.TABICL.filenames == {
        "classifier": tabicl.TabICLClassifier().checkpoint_version,
        "regressor": tabicl.TabICLRegressor().checkpoint_version,
    }


def test_v1_leaves_the_process_as_it_found_it(stand_in, tables):
    model = stand_in("tabpfn-v1").with_options(n_estimators=2)
    tables.predict(model, *tables.make())
    torch.manual_seed(1)
    state, filters = torch.get_rng_state(), list(warnings.filters)
    [first, _], [second, _] = (tables.predict(model, *tables.make(), seed=seed) for seed in (0, 1))
    assert not np.allclose(first, second)
    assert torch.equal(torch.get_rng_state(), state)
    assert warnings.filters == filters
    assert sys.modules["tabpfn"] is tabpfn


def test_v1_still_applies_its_power_transform(stand_in, tables, monkeypatch):
    """It silently skips the transform on any warning, which a new scikit-learn or SciPy could bring."""
    from sklearn.preprocessing import PowerTransformer

    finished, transform = [], PowerTransformer.transform
    monkeypatch.setattr(PowerTransformer, "transform", lambda *a: finished.append(transform(*a)) or finished[-1])
    tables.predict(stand_in("tabpfn-v1").with_options(n_estimators=2), *tables.make(targets=["binary"]))
    assert len(finished) == 4


def test_limits_are_known_before_the_run(tables):
    X, Y = tables.make()
    assert registry.get("tabpfn-v1").unsupported(X.iloc[:, [0] * 101], Y) == (
        "tabpfn-v1 takes at most 100 features, not 101"
    )
    many = Y.assign(classes=(np.arange(100) % 11).astype(str)).astype("category")
    assert [registry.get(name).supports(many) for name in NAMES] == [False, False, True, True]


def test_no_download_starts_without_a_key(monkeypatch):
    monkeypatch.setattr(browser_auth, "get_cached_token", lambda: None)
    monkeypatch.setattr(model_loading, "download_model", None)
    with pytest.raises(UserError, match="set TABPFN_TOKEN"):
        registry.get("tabpfn-v2.6").fetch_weights()


def test_the_command_downloads_what_is_missing_through_the_library(monkeypatch, folder):
    calls = []

    def download(to, *, version, which, model_name):
        calls.append((version, which, os.environ["TABPFN_NO_BROWSER"]))
        to.write_bytes(model_name.encode())
        return "ok"

    monkeypatch.setenv("TABPFN_TOKEN", "made up")
    monkeypatch.setattr(model_loading, "download_model", download)
    for _ in range(2):
        result = CliRunner().invoke(build_app(), ["weights", "tabpfn-v2.6"])
        assert registry.get("tabpfn-v2.6").weights() in result.output
    assert calls == [(ModelVersion.V2_6, "classifier", "1"), (ModelVersion.V2_6, "regressor", "1")]
    monkeypatch.setattr(model_loading, "download_model", lambda *a, **k: [RuntimeError("licence\nnot accepted")])
    with pytest.raises(UserError, match="licence not accepted"):
        registry.get("tabpfn-latest").fetch_weights()


def test_the_v1_download_is_checked(tmp_path, monkeypatch, folder):
    filename = sources.TABPFN_V1.filenames["classifier"]
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            monkeypatch.setattr(sources, "V1_URL", f"http://127.0.0.1:{server.server_port}/")
            monkeypatch.setattr(sources, "V1_PACKAGE", tmp_path)
            (tmp_path / "tabpfn-0.1.11.dist-info").mkdir()
            # What `git hash-object` prints for the right file below.
            monkeypatch.setattr(sources, "V1_GIT_BLOB", "ce013625030ba8dba906f756967f9e9ca394464a")
            model = registry.get("tabpfn-v1")
            with pytest.raises(UserError, match="404"):
                model.fetch_weights()
            (tmp_path / filename).write_bytes(b"<html>")
            with pytest.raises(UserError, match="is not the file"):
                model.fetch_weights()
            assert list(folder.iterdir()) == []
            (tmp_path / filename).write_bytes(b"hello\n")
            model.fetch_weights()
        finally:
            server.shutdown()
    assert model.weights() == hashlib.sha256(b"hello\n").hexdigest()
