import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from tabpfn_mt.reports.table import Table
from tabpfn_mt.reports.terminal import leaderboard


@pytest.mark.parametrize("width", [50, 61, 80, 100, 200])
@pytest.mark.parametrize("seed", range(4))
def test_no_number_or_name_is_broken_or_lost(width, seed):
    rng = np.random.default_rng(seed)
    names = pd.Index(["random-forest-multi", "svm", "tabpfn-v2.6 (random weights)"][: 2 + seed % 2], name="Model")
    columns = pd.MultiIndex.from_product([["Tuning (s)", "Inference (s)", "Total, 5 over 1"], ["T=1", "T=3", "T=5"]])
    cells = pd.DataFrame(10 ** rng.uniform(-1, 4, (len(names), 9)), names, columns).map("{:.3f}".format)
    console = Console(file=io.StringIO(), width=width)
    console.print(leaderboard([Table("times", "Times.", cells)], []))
    assert {*cells.to_numpy().ravel(), *" ".join(names).split()} <= set(console.file.getvalue().split())
