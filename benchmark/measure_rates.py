"""Measures the seconds per fit in `rates.csv` afresh: `python -m tabpfn_mt.benchmark.measure_rates [MODEL]...`."""

import time
from typing import Annotated

import typer

from tabpfn_mt.benchmark.estimate import RATES_FILE, Rate, machine_slowness, rate_of, rates, size_factor
from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.run_folder import write_csv
from tabpfn_mt.benchmark.search import draw_trials
from tabpfn_mt.benchmark.splits import assign_folds
from tabpfn_mt.benchmark.tuning import hold_out
from tabpfn_mt.datasets import catalog
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.models import registry
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Resources

TABLES = ["glass-t3", "hepatitis-t2", "ecoli-t2", "slump"]


def measure(model: Model, datasets: list[Dataset], samples: int, stack: int) -> Rate:
    """Only the two times are measured; the powers stay as the file has them."""
    rate, seconds, sizes = rate_of(model), [0.0, 0.0], [0.0, 0.0]
    for dataset in datasets:
        Y = dataset.Y if model.joint else dataset.Y.iloc[:, -1:]
        if model.unsupported(dataset.X, Y):
            continue
        held_out = assign_folds(Y, 2, 0) == 0
        members = range(stack if model.stacks else 1)
        fitter = model.fitter([hold_out(dataset.X, Y, held_out, seed) for seed in members], Resources())
        size = len(members) * size_factor(Dataset("", "", dataset.X, Y, ""), model.joint, rate, int((~held_out).sum()))
        if not any(sizes):
            fitter.run({}, [0])
        for params in draw_trials(dataset, model.space, Protocol(trials=1 + samples), 0):
            start = time.process_time()
            fitter.run(params, members)
            seconds[bool(params)] += (time.process_time() - start) / machine_slowness()
            sizes[bool(params)] += size
    default = seconds[0] / sizes[0]
    return rate._replace(default=round(default, 4), sampled=round(seconds[1] / sizes[1] if sizes[1] else default, 4))


def main(models: Annotated[list[str] | None, typer.Argument()] = None, samples: int = 2, stack: int = 3) -> None:
    """Time the default and SAMPLES drawn configurations per table, networks STACK at once, with OMP_NUM_THREADS=1."""
    datasets = [ref.load() for ref in catalog.select(names=TABLES)]
    for model in map(registry.get, models or registry.names()):
        if not model.unavailable():
            rates()[model.name] = measure(model, datasets, samples, stack)
            print(model.name, rates()[model.name], flush=True)
            write_csv(RATES_FILE, ["model", *Rate._fields], ((name, *rate) for name, rate in rates().items()))


if __name__ == "__main__":
    typer.run(main)
