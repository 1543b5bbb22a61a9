"""The stages of `tabpfn-mt benchmark`, some of which `run` and `plan` use too."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tabpfn_mt.benchmark import hardware
from tabpfn_mt.benchmark.commands.options import RESULTS, names
from tabpfn_mt.benchmark.engines.local import LocalEngine
from tabpfn_mt.benchmark.engines.task import Engine
from tabpfn_mt.benchmark.plan import Plan
from tabpfn_mt.benchmark.preset import Preset, load_preset, make_plan, narrow, preset_name, read_settings
from tabpfn_mt.benchmark.runner import check_runnable, execute
from tabpfn_mt.benchmark.store import hold
from tabpfn_mt.benchmark.terminal import say, show_report
from tabpfn_mt.datasets import catalog
from tabpfn_mt.datasets.errors import UserError

PRETRAINED_MODEL = "tabpfn-mt"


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


def configure(preset: str, models: str, datasets: str, plugins: list[Path] | None) -> tuple[Preset, Plan]:
    settings = _with_pretrained(narrow(load_preset(preset), names(models), names(datasets), plugins or []))
    return settings, make_plan(settings, preset_name(preset))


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


def _with_pretrained(preset: Preset) -> Preset:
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
        import torch

        from tabpfn_mt.models.pfn.pretraining import pretrain as train
        from tabpfn_mt.models.pfn.recipe import load_recipe

        train(load_recipe(preset.pretrain), checkpoint.parent)
        # The workers need the memory that training left in this process's cache.
        torch.cuda.empty_cache()
        trained = make_plan(_with_pretrained(preset), plan.name)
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
        with hold(folder):
            measure(folder, list(plan.models), size=preset.cost, device=device)


def finish(folder: Path, failed: int) -> None:
    """Report on what finished. Failed cells make the exit status 1, so that scripts notice them."""
    from tabpfn_mt.reports.report import write_report

    if failed:
        say(f"The causes are in {folder / 'failures.csv'}; the same command retries those cells.")
    with hold(folder):
        show_report(write_report(folder, folder / "report"))
    if failed:
        sys.exit(1)
