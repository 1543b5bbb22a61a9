import numpy as np
import pandas as pd
import pytest

from tabpfn_mt.models.pfn.recipe import load_recipe

TINY = {
    "network.width": 16,
    "network.layers": 2,
    "prior.rows": [40, 60],
    "prior.features.max": 6,
    "training.batch_size": 2,
    "training.accumulation": 2,
    "training.steps": 6,
}


@pytest.fixture
def tiny_values():
    return TINY


@pytest.fixture
def tiny():
    return lambda name, **changes: load_recipe(name, TINY | changes)


@pytest.fixture
def table():
    """Two class targets and a numeric one, all easy to learn."""

    def make(rows=160, seed=0):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
        X["shop"] = rng.choice(["north", "south", "east"], rows)
        Y = pd.DataFrame(
            {
                "sign": np.where(X.a + X.b > 0, "up", "down"),
                "band": np.digitize(X.c, [-0.5, 0.5]) * 10,
                "price": 1000 + 50 * X.a + 100 * (X.shop == "east") + rng.normal(0, 10, rows),
            }
        )
        return X, Y

    return make
