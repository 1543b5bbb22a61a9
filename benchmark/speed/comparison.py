"""Runs both sides on each table, and says how they compare."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import joblib
from scipy.stats import sem
from threadpoolctl import threadpool_limits

from tabpfn_mt.benchmark.speed.measurement import Measurement
from tabpfn_mt.benchmark.speed.plain_loop import measure_plain_loop
from tabpfn_mt.benchmark.speed.timed_runner import TimedEngine, measure_runner
from tabpfn_mt.benchmark.speed.workloads import Workload, warm_up
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry
from tabpfn_mt.models.model import Model

COLUMNS = ["model", "plain\ns", "runner\ns", "speed\nup", "plain\nAUC", "runner\nAUC", "difference\nin AUC"]


@dataclass(frozen=True)
class Comparison:
    """One table: each side's measurements by model name, and its wall time for all models."""

    workload: Workload
    plain: dict[str, Measurement]
    runner: dict[str, Measurement]
    plain_wall_seconds: float
    runner_wall_seconds: float


def tuned_models(names: Sequence[str]) -> list[Model]:
    """The named models, or every one that has a search space."""
    if not names:
        return [model for model in map(registry.get, registry.names()) if model.space and not model.unavailable()]
    models = [registry.get(name) for name in dict.fromkeys(names)]
    for model in models:
        if not model.space:
            raise UserError(f"{model.name} is not tuned, so it has no tuning loop to time")
    return models


def compare(workloads: Sequence[Workload], models: Sequence[Model], jobs: int, gpu: bool) -> Iterator[Comparison]:
    with (
        TimedEngine(jobs, jobs_per_gpu=jobs if gpu else 0) as engine,
        joblib.parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=3600),
        joblib.Parallel(jobs, batch_size=1) as parallel,
        # With one job, joblib works in this process.
        threadpool_limits(1),
    ):

        def run(workload: Workload) -> Comparison:
            dataset, protocol = workload.dataset(), workload.protocol()
            shortened = [workload.shorten(model) for model in models]
            started = time.perf_counter()
            plain = measure_plain_loop(dataset, shortened, protocol, parallel, [*engine.gpus, "cpu"][0])
            switched = time.perf_counter()
            runner = measure_runner(dataset, shortened, protocol, engine)
            return Comparison(workload, plain, runner, switched - started, time.perf_counter() - switched)

        run(warm_up(jobs))
        yield from map(run, workloads)


def speed_up(comparisons: Sequence[Comparison], names: Sequence[str]) -> float:
    """The geometric mean over models and tables, so that the longest of them does not decide it."""
    return geometric_mean(
        comparison.plain[name].seconds / comparison.runner[name].seconds for comparison in comparisons for name in names
    )


def row(comparisons: Sequence[Comparison], name: str) -> list[str]:
    """One model over these tables. The difference in ROC AUC is paired by fold and target, with its standard error."""
    plain = sum((comparison.plain[name] for comparison in comparisons), Measurement())
    runner = sum((comparison.runner[name] for comparison in comparisons), Measurement())
    error = sem([runner.scores[cell] - score for cell, score in plain.scores.items()])
    return [
        name,
        f"{plain.seconds:.1f}",
        f"{runner.seconds:.1f}",
        f"{speed_up(comparisons, [name]):.1f}x",
        f"{plain.score:.3f}",
        f"{runner.score:.3f}",
        f"{runner.score - plain.score:+.3f}±{error:.3f}",
    ]


def headline(comparisons: Sequence[Comparison], models: Sequence[Model]) -> str:
    groups = {"neural": [model for model in models if model.family == "neural"], "overall": models}
    return " ".join(
        f"{label} {speed_up(comparisons, [model.name for model in group]):.1f}x"
        for label, group in groups.items()
        if group
    )
