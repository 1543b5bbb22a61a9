import os
import socket

import numpy as np
import pandas as pd
import pytest

from tabpfn_mt.models import registry
from tabpfn_mt.models.problem import Problem, Resources


class Tables:
    """Small seeded tables whose targets follow from the features, and ways to run a model on them."""

    @staticmethod
    def make(rows=100, targets=("binary", "classes"), seed=0):
        rng = np.random.default_rng(seed)
        size, weight = rng.normal(size=(2, rows))
        colour = rng.choice(["blue", "green", "red"], rows)
        X = pd.DataFrame(
            {
                "size": size,
                "colour": pd.Categorical(colour),
                "weight": np.where(rng.random(rows) < 0.1, np.nan, 100 * weight + 500),
                "flag": pd.Categorical(rng.choice(["no", "yes", None], rows)),
            }
        )
        score = size + (colour == "red") + 0.2 * rng.normal(size=rows)
        Y = {
            "binary": pd.Categorical(np.where(score > 0.3, "high", "low")),
            "other binary": pd.Categorical(np.where(score + 0.3 * weight > 0, "b", "a")),
            "classes": pd.cut(score, [-9, -0.2, 0.8, 9], labels=["z", "y", "x"], ordered=False),
            "number": 1000 * score + 5000,
            "other number": (score - 0.3 * weight) / 1000,
        }
        return X, pd.DataFrame({name: Y[name] for name in targets})

    @staticmethod
    def problems(model, X, Y, train=70, seed=0):
        X_train, X_test = X.iloc[:train], X.iloc[train:]
        groups = [list(Y)] if model.joint else [[name] for name in Y]
        return [Problem(X_train, Y[group].iloc[:train], X_test, seed) for group in groups]

    def predict(self, model, X, Y, params=None, train=70, seed=0):
        problems = self.problems(model, X, Y, train, seed)
        outcomes = model.fitter(problems, Resources()).run(params or {}, range(len(problems)))
        return [prediction for outcome in outcomes for prediction in outcome.predictions]


@pytest.fixture(scope="session")
def tables():
    return Tables()


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """A pretrained model's real library with a tiny random checkpoint."""
    folder = tmp_path_factory.mktemp("weights")

    def make(name):
        from tabpfn_mt.models.pretrained import random_weights, sources

        if name == "tabpfn-v1" and not sources.v1_is_installed():
            pytest.skip("needs tabpfn 0.1.11, which `make test` puts in .venv/tabpfn-v1")
        return random_weights.cost_stand_in(name, folder, tiny=True)

    return make


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Fails a test that looks up any host but loopback, even if a library swallows the error."""
    attempts, look_up = [], socket.getaddrinfo

    def guarded(host, *arguments, **keywords):
        if host != "127.0.0.1":
            attempts.append(host)
            raise OSError(f"a test tried to reach {host}")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield
    assert not attempts


@pytest.fixture
def scratch_registry(monkeypatch):
    registry.names()
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    monkeypatch.setattr(registry, "_PLUGINS", {})
    return registry
