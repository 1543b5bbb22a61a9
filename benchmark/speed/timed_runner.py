"""The real runner, with a clock around each of its tasks."""

import time
from collections import defaultdict
from collections.abc import Sequence

from tabpfn_mt.benchmark.engines.local import LocalEngine
from tabpfn_mt.benchmark.engines.task import Job, Keep, Pack, Task
from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.records import Record
from tabpfn_mt.benchmark.runner import evaluate
from tabpfn_mt.benchmark.speed.measurement import Measurement
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.model import Model


class TimedEngine(LocalEngine):
    """A task's time runs from packing it to storing its last result, so it includes the runner's own overhead."""

    seconds_by_fingerprint: dict[str, float]

    def run(self, tasks: Sequence[Task], pack: Pack, keep: Keep) -> None:
        fingerprints: dict[Task, str] = {}
        starts: dict[Task, float] = {}
        ends: dict[Task, float] = {}

        def timed_pack(task: Task) -> Job:
            starts[task] = time.perf_counter()
            job = pack(task)
            fingerprints[task] = job.fingerprint
            return job

        def timed_keep(task: Task, record: Record) -> None:
            keep(task, record)
            ends[task] = time.perf_counter()

        super().run(tasks, timed_pack, timed_keep)
        self.seconds_by_fingerprint = defaultdict(float)
        for task, end in ends.items():
            self.seconds_by_fingerprint[fingerprints[task]] += end - starts[task]


def measure_runner(
    dataset: Dataset, models: Sequence[Model], protocol: Protocol, engine: TimedEngine
) -> dict[str, Measurement]:
    results = evaluate([dataset], models, protocol, engine=engine, progress=False)
    for failure in results.failures.itertuples():
        raise UserError(f"{failure.model} failed on the {dataset.name} table: {failure.cause}")
    areas = results.scores[results.scores["metric"] == "roc_auc"].set_index(["dataset", "fold", "target"])
    return {
        model.name: Measurement(
            engine.seconds_by_fingerprint[model.fingerprint()], areas["value"][areas["model"] == model.name].to_dict()
        )
        for model in models
    }
