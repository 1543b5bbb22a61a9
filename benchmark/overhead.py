"""What the runner itself costs per cell: `python -m tabpfn_mt.benchmark.overhead [--scale 10]`."""

import math
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

from tabpfn_mt.datasets.synthetic import multitab
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Outcome, Params, Problem, Resources

PAPER_DATASETS, PAPER_MODELS = 344, 15


@dataclass
class Uniform:
    """Learns nothing, so that all the time is the runner's."""

    model: Model
    problems: Sequence[Problem]
    resources: Resources

    def run(self, params: Params, members: Sequence[int]) -> list[Outcome]:
        problems = [self.problems[member] for member in members]
        return [Outcome([np.full((len(p.X_test), 2), 0.5)] * p.Y_train.shape[1], 0, 0) for p in problems]


def main(scale: float = 1, jobs: int | None = None, scheduler: str | None = None) -> None:
    """Run trivial models on SCALE times the paper's 77,400 cells, from planning to the last CSV file."""
    from tabpfn_mt.benchmark.plan import Plan
    from tabpfn_mt.benchmark.protocol import Protocol
    from tabpfn_mt.benchmark.runner import execute
    from tabpfn_mt.benchmark.stages import open_engine

    count = math.ceil(PAPER_DATASETS * scale)
    datasets = [multitab(rows=500, features=20, targets=1 + index % 5, seed=index) for index in range(count)]
    fitter = "tabpfn_mt.benchmark.overhead:Uniform"
    # As in the paper, six of the models are joint.
    models = [Model(f"model-{index}", fitted_by=fitter, joint=index < 6) for index in range(PAPER_MODELS)]
    started, cpu_before = time.perf_counter(), time.process_time()
    with tempfile.TemporaryDirectory() as folder, open_engine(jobs, 0, scheduler, None) as engine:
        progress = execute(Plan(datasets, models, Protocol()), Path(folder), engine)
        stored = sum(path.stat().st_size for path in Path(folder).iterdir())
    cells, children = progress.count("finished"), resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = {
        "wall": time.perf_counter() - started,
        "coordinator CPU": time.process_time() - cpu_before,
        "local workers' CPU": children.ru_utime + children.ru_stime,
    }
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{cells:,} cells, {progress.count('failed')} failed, run folder {stored / 1e6:,.0f} MB")
    print("ms per cell: " + ", ".join(f"{name} {1000 * spent / cells:.2f}" for name, spent in seconds.items()))
    print(f"coordinator's peak memory: {peak / 1e6:,.0f} MB")


if __name__ == "__main__":
    typer.run(main)
