import numpy as np
import pandas as pd
import pytest
import torch

from tabpfn_mt.models.deep.architectures import ARCHITECTURES
from tabpfn_mt.models.deep.encoding import encode
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Rows
from tabpfn_mt.models.deep.settings import Settings
from tabpfn_mt.models.problem import Problem


def table(rows, numeric, categorical, classes, levels, seed):
    """Target t follows column t; `classes[t]` is its number of classes, or 0 for a number."""
    rng = np.random.default_rng(seed)
    latent = rng.standard_normal((rows, numeric + categorical))
    X = pd.DataFrame(latent).add_prefix("x")
    for name in X.columns[numeric:]:
        X[name] = pd.qcut(X[name], levels, labels=[f"level {level}" for level in range(levels)])
    Y = pd.DataFrame()
    for target, count in enumerate(classes):
        signal = pd.Series(latent[:, target % latent.shape[1]] + 0.1 * rng.standard_normal(rows))
        Y[f"y{target}"] = pd.qcut(signal, count, labels=list("abcdefgh"[:count])) if count else 50 + 10 * signal
    return X, Y


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def split():
    def make(rows=60, numeric=2, categorical=2, classes=(2, 3), levels=3, seed=0, test_rows=20):
        X, Y = table(rows + test_rows, numeric, categorical, classes, levels, seed)
        return Problem(X[:rows], Y[:rows], X[rows:], seed), Y[rows:]

    return make


@pytest.fixture
def problem(split):
    return lambda **shape: split(**shape)[0]


@pytest.fixture
def build():
    """A one-member network and a batch for it. No weight is left at zero, where it could hide a fault."""

    def make(name, problem, kit_type=Kit, **settings):
        encoded = encode(problem)
        kit = kit_type([encoded], Settings(**{"hidden_dim": 16, "dropout": 0.0, **settings}), torch.device("cpu"))
        network = ARCHITECTURES[name](kit)
        generator = torch.Generator().manual_seed(0)
        for path, weight in network.named_parameters():
            if "table" not in path:
                weight.detach().add_(0.1 * torch.randn(weight.shape, generator=generator))
        return network, Rows(torch.as_tensor(encoded.numeric[None, :24]), torch.as_tensor(encoded.codes[None, :24]))

    return make
