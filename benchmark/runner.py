"""Runs what a plan's folder still lacks. `evaluate` is the entry point for datasets held in memory."""

import pickle
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from tabpfn_mt.benchmark.engines.local import LocalEngine
from tabpfn_mt.benchmark.engines.parcel import pack_model
from tabpfn_mt.benchmark.engines.task import Engine, Job, Task
from tabpfn_mt.benchmark.plan import Plan
from tabpfn_mt.benchmark.progress import Progress
from tabpfn_mt.benchmark.protocol import Limits, Protocol
from tabpfn_mt.benchmark.records import Record
from tabpfn_mt.benchmark.results import Results, load_results
from tabpfn_mt.benchmark.run_folder import describe_plan, discard_report, export_results
from tabpfn_mt.benchmark.store import Store, open_store
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry

if TYPE_CHECKING:
    from tabpfn_mt.models.model import Model

EXPORT_SECONDS = 60


def evaluate(
    datasets: Sequence[Dataset],
    models: Sequence["str | Model"],
    protocol: Protocol | None = None,
    *,
    out: Path | str | None = None,
    jobs: int | None = None,
    engine: Engine | None = None,
    limits: Limits | None = None,
    progress: bool = True,
) -> Results:
    """Tune and score `models` on `datasets`. With `out`, results are kept there and a second call reuses them."""
    resolved = [registry.get(model) if isinstance(model, str) else model for model in models]
    plan = Plan(datasets, resolved, protocol or Protocol(), limits or Limits())
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory(prefix="tabpfn-mt-")))
        execute(plan, folder, engine or stack.enter_context(LocalEngine(jobs)), progress)
        return load_results(folder)


def execute(plan: Plan, folder: Path, engine: Engine, visible: bool = True) -> Progress:
    check_runnable(plan)
    with open_store(folder, create=True) as store:
        if store.plan((g.dataset.name, g.dataset.suite, g.model.name, g.seed, g.key) for g in plan.groups):
            discard_report(folder / "report")
        tasks = plan.tasks(store.finished(), engine.slots())
        progress = Progress(folder, plan, tasks, engine.slots(), visible)
        progress.publish("running")
        # Before the new description, so that the old configuration's scores never stand beside it.
        export_results(folder, store)
        describe_plan(folder, plan, engine.describe())
        courier = Courier(plan, folder, store, progress, engine)
        try:
            with progress.bar:
                engine.run(tasks, courier.pack, courier.keep)
        except BaseException:
            # On a full disk this fails too, and the first error is the one to tell.
            with suppress(OSError):
                export_results(folder, store)
                progress.publish("interrupted")
            raise
        if tasks:
            export_results(folder, store)
        progress.publish("finished")
    return progress


def check_runnable(plan: Plan) -> None:
    if not plan.groups:
        unsupported = {f"{model} on {dataset}": reason for dataset, model, reason in plan.unsupported}
        reasons = (plan.unavailable if plan.datasets else plan.left_out) | unsupported
        cause = next((f"{name}: {reason}" for name, reason in reasons.items()), "no dataset or no model is selected")
        raise UserError(f"nothing to run ({cause})")


class Courier:
    """Carries tasks out to the engine and records back to the folder."""

    def __init__(self, plan: Plan, folder: Path, store: Store, progress: Progress, engine: Engine) -> None:
        self._plan, self._folder, self._store, self._progress = plan, folder, store, progress
        self._models = {model.name: pack_model(model, not engine.shares_files) for model in plan.available_models}
        self._pack_dataset = lru_cache(maxsize=8)(pickle.dumps)
        self._lock = threading.Lock()
        self._next_export = time.monotonic() + EXPORT_SECONDS

    def pack(self, task: Task) -> Job:
        plan, group = self._plan, self._plan.groups[task.group]
        with self._lock:
            dataset = self._pack_dataset(group.dataset)
        return Job(
            dataset=dataset,
            model=self._models[group.model.name],
            fingerprint=plan.fingerprints[group.model.name],
            protocol=plan.protocol,
            seed=group.seed,
            assignment=group.assignment,
            folds=task.folds,
            missing=task.missing,
            limits=plan.limits,
        )

    def keep(self, task: Task, record: Record) -> None:
        group = self._plan.groups[task.group]
        with self._lock:
            self._store.save(group.key, record)
            self._progress.advance(group, record)
            if (start := time.monotonic()) > self._next_export:
                # Lets a live run be reported on, at a cost of a fiftieth of its time at most.
                export_results(self._folder, self._store)
                self._next_export = start + max(EXPORT_SECONDS, 50 * (time.monotonic() - start))
