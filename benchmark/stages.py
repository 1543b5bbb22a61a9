"""The stages of `tabpfn-mt benchmark`, some of which `run` and `plan` use too."""

import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tabpfn_mt.benchmark import hardware
from tabpfn_mt.benchmark.commands.options import RESULTS
from tabpfn_mt.benchmark.engines.local import LocalEngine
from tabpfn_mt.benchmark.engines.task import Engine
from tabpfn_mt.benchmark.estimate import cell_fits, machine_slowness
from tabpfn_mt.benchmark.plan import Plan
from tabpfn_mt.benchmark.preset import Preset, make_plan, read_settings
from tabpfn_mt.benchmark.runner import check_runnable, execute
from tabpfn_mt.benchmark.store import STORE_FILE, FolderInUse, open_store
from tabpfn_mt.benchmark.terminal import duration, say, show_report, show_table
from tabpfn_mt.datasets import catalog
from tabpfn_mt.datasets.errors import UserError

PRETRAINED_MODEL = "tabpfn-mt"
NAMES_SHOWN = 4


@contextmanager
def resumable() -> Iterator[None]:
    """Ctrl-C, and the SIGTERM with which a batch system ends a job, stop the work in good order."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Finished results are kept, and the same command resumes.", file=sys.stderr)
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, earlier)


def check_engine(scheduler: str | None, slurm: Path | None) -> None:
    """Refuse a bad choice of engine before hours of fetching and pretraining."""
    if scheduler and slurm:
        raise UserError("give --scheduler or --slurm, not both")
    if slurm:
        from tabpfn_mt.benchmark.engines.slurm import SlurmSettings

        read_settings(slurm, SlurmSettings)


def open_engine(jobs: int | None, jobs_per_gpu: int, scheduler: str | None, slurm: Path | None) -> Engine:
    check_engine(scheduler, slurm)
    if scheduler:
        from tabpfn_mt.benchmark.engines.cluster import ClusterEngine

        return ClusterEngine(scheduler)
    if slurm:
        from tabpfn_mt.benchmark.engines.slurm import SlurmEngine, SlurmSettings

        return SlurmEngine(read_settings(slurm, SlurmSettings))
    return LocalEngine(jobs, jobs_per_gpu)


def show_plan(plan: Plan, folder: Path, engine: Engine) -> None:
    protocol = plan.protocol
    tuning = f"{protocol.trials} trials x {protocol.inner_folds} inner folds ({protocol.tuning})"
    say(f"{plan.name}: {protocol.folds} folds x {protocol.seeds} seed(s), {tuning if protocol.trials else 'defaults'}")
    refs = [catalog.DatasetRef(each.name, each.suite, each.source, "", dataset=each) for each in plan.datasets]
    counts = catalog.coverage(refs).itertuples(index=False)
    rows = [(suite, int(ours), "" if pd.isna(paper) else int(paper)) for suite, ours, paper in counts]
    show_table(["suite", "datasets", "in the paper"], rows)

    finished: dict[str, list[int]] = {}
    with suppress(FolderInUse):
        if (folder / STORE_FILE).exists():
            with open_store(folder) as store:
                finished = store.finished()
    totals: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0, 0])
    for group in plan.groups:
        missing = protocol.folds - len(finished.get(group.key, ()))
        fits, seconds = cell_fits(group.dataset, group.model, protocol), group.seconds * machine_slowness()
        for name in (group.model.name, "(all)"):
            amounts = (protocol.folds, missing, missing * fits, missing * seconds)
            totals[name] = [total + amount for total, amount in zip(totals[name], amounts, strict=True)]
    names = [*(model.name for model in plan.available_models), "(all)"]
    table = [(name, *totals[name][:3], duration(totals[name][3])) for name in names]
    show_table(["model", "cells", "to run", "fits at most", "core time"], table)
    caveat = " CPU rates are used, so the GPU's gain is not counted." if hardware.gpu_names() else ""
    say(f"Estimated tuning and scoring: {duration(totals['(all)'][3] / engine.slots())}, {engine.describe()}.{caveat}")
    show_left_out(plan)


def show_left_out(plan: Plan) -> None:
    for name, reason in plan.unavailable.items():
        say(f"Unavailable model {name}: {reason}")
    by_reason = defaultdict(list)
    for name, reason in plan.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        say(f"Unavailable dataset(s) {_some(names)}: {reason}")
    for model, count in Counter(model for _, model, _ in plan.unsupported).items():
        dataset, reason = next((dataset, reason) for dataset, name, reason in plan.unsupported if name == model)
        say(f"{model} does not apply to {count} dataset(s), such as {dataset}: {reason}")


def _some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + rest


def fetch(preset: Preset, plan: Plan) -> Plan:
    """Download the datasets and weights that are missing, and plan again."""
    if plan.left_out:
        for table, cause in catalog.fetch(**preset.datasets.model_dump()).items():
            say(f"Could not fetch {table}: {cause}")
    for model in plan.models:
        if model.name in plan.unavailable:
            try:
                model.fetch_weights()
            except UserError as error:
                say(f"Could not fetch the weights of {model.name}: {error}")
    return make_plan(preset, plan.name)


def _checkpoint(preset: Preset) -> Path | None:
    """Where the preset's pretraining ends up, unless it has none or names the weights itself."""
    named = "checkpoint" in preset.options.get(PRETRAINED_MODEL, {})
    if not preset.pretrain or PRETRAINED_MODEL not in preset.models or named:
        return None
    return RESULTS / "pretrain" / Path(preset.pretrain).stem / "model.safetensors"


def with_pretrained(preset: Preset) -> Preset:
    """The preset with the weights of its finished pretraining, if there are any."""
    checkpoint = _checkpoint(preset)
    if checkpoint is None or not checkpoint.exists():
        return preset
    options = preset.options.get(PRETRAINED_MODEL, {}) | {"checkpoint": str(checkpoint.resolve())}
    return preset.model_copy(update={"options": preset.options | {PRETRAINED_MODEL: options}})


def pretrain(preset: Preset, plan: Plan, use_gpu: bool) -> Plan:
    check_runnable(plan)
    checkpoint = _checkpoint(preset)
    if checkpoint and preset.pretrain and use_gpu and hardware.gpu_names():
        from tabpfn_mt.models.pfn.pretraining import pretrain as train
        from tabpfn_mt.models.pfn.recipe import load_recipe

        train(load_recipe(preset.pretrain), checkpoint.parent)
        trained = make_plan(with_pretrained(preset), plan.name)
        plan = replace(plan, models=trained.models, options=trained.options)
    if PRETRAINED_MODEL in preset.models:
        weights = plan.options.get(PRETRAINED_MODEL, {}).get("checkpoint")
        reason = ": there is no GPU to pretrain on and no finished checkpoint" if checkpoint else ""
        say(f"{PRETRAINED_MODEL} uses {weights or f'the shipped weights{reason}'}.")
    return plan


def score(plan: Plan, folder: Path, engine: Engine) -> int:
    """Returns the number of failed cells."""
    models, datasets = len(plan.available_models), len(plan.datasets)
    say(f"{plan.name}: {models} model(s) on {datasets} dataset(s), into {folder}")
    progress = execute(plan, folder, engine)
    failed = progress.count("failed")
    computed = progress.count("finished") - progress.reused
    say(f"Cells: {computed:,} computed, {progress.reused:,} reused, {failed:,} failed.")
    return failed


def profile(preset: Preset, plan: Plan, folder: Path, use_gpu: bool) -> None:
    if preset.cost:
        from tabpfn_mt.benchmark.cost.profile import profile as measure

        device = "cuda" if use_gpu and hardware.gpu_names() else "cpu"
        measure(folder, list(plan.models), size=preset.cost, device=device)


def finish(folder: Path, failed: int) -> None:
    """Report on what finished. Failed cells make the exit status 1, so that scripts notice them."""
    from tabpfn_mt.reports.report import write_report

    if failed:
        say(f"The causes are in {folder / 'failures.csv'}; the same command retries those cells.")
    show_report(write_report(folder, folder / "report"))
    if failed:
        sys.exit(1)
