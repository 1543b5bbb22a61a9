"""A pretraining run: a recipe in, a folder out. The same call starts, resumes or finds it finished."""

import json
import math
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress as ProgressBar

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.hardware import join_team
from tabpfn_mt.models.pfn.recipe import Recipe, load_recipe
from tabpfn_mt.models.pfn.trainer import Trainer
from tabpfn_mt.models.pfn.weights import resolve

FINISHED, UNFINISHED, LOG = "model.safetensors", "state.safetensors", "log.jsonl"
MOST_FAILED_STEPS = 20


def pretrain(
    recipe: Recipe | str,
    out: Path | None = None,
    *,
    minutes: float | None = None,
    slice_minutes: float | None = None,
    start_from: str | Path | None = None,
    device: str = "auto",
    validations: int = 10,
    save_seconds: float = 30,
) -> Path:
    """Train and return the checkpoint: `model.safetensors` once finished, `state.safetensors` after a slice.

    With `minutes`, the schedule follows the training time and not the recipe's step count.
    """
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    out = out or Path("results", "pretrain", recipe.name)
    checkpoint = _open_run(recipe, out, minutes, start_from)
    if (out / FINISHED).exists():
        return out / FINISHED
    out.mkdir(parents=True, exist_ok=True)
    with join_team(device) as team:
        checkpoint.progress.hardware = team.description
        trainer = Trainer(checkpoint, team)
        _train(trainer, out, math.inf if slice_minutes is None else 60 * slice_minutes, validations, save_seconds)
        finished = _fraction_done(checkpoint) >= 1
        if team.rank == 0 and finished:
            checkpoint.save(out / FINISHED)
            (out / UNFINISHED).unlink(missing_ok=True)
    return out / (FINISHED if finished else UNFINISHED)


def _open_run(recipe: Recipe, out: Path, minutes: float | None, start_from: str | Path | None) -> Checkpoint:
    if minutes is not None and minutes <= 0:
        raise UserError(f"the time budget must be positive, not {minutes:g} minutes")
    budget = None if minutes is None else 60 * minutes
    for path in (out / FINISHED, out / UNFINISHED):
        if path.exists():
            stored = Checkpoint.load(path)
            if not stored.follows(recipe) or budget not in (None, stored.progress.budget_seconds):
                raise UserError(f"{out} holds a run with another recipe or time budget; choose another --out")
            return stored
    checkpoint = Checkpoint.untrained(recipe)
    checkpoint.progress.budget_seconds = budget
    if start_from is not None:
        parent = Checkpoint.load(resolve(start_from))
        old, new = parent.recipe.network, recipe.network
        # A new layer of the paper's network starts as the identity, so that network can grow deeper.
        layers = max(old.layers, new.layers) if old.kind == "paper" else old.layers
        if replace(old, layers=layers, blend_power=new.blend_power) != new:
            raise UserError(f"{start_from} has another network than recipe {recipe.name!r}")
        checkpoint.network.load_state_dict(parent.network.state_dict(), strict=False)
        checkpoint.progress.tables_seen = parent.progress.tables_seen
        checkpoint.progress.parent = {"recipe": asdict(parent.recipe), "progress": asdict(parent.progress)}
    return checkpoint


def _fraction_done(checkpoint: Checkpoint) -> float:
    progress = checkpoint.progress
    if progress.budget_seconds:
        return progress.seconds / progress.budget_seconds
    return progress.steps / checkpoint.recipe.training.steps


def _train(trainer: Trainer, out: Path, slice_seconds: float, validations: int, save_seconds: float) -> None:
    checkpoint, team, progress = trainer.checkpoint, trainer.team, trainer.checkpoint.progress
    console = Console(stderr=True, quiet=team.rank > 0, highlight=False, soft_wrap=True)
    started = saved = time.monotonic()
    losses: list[float] = []
    failures, slice_over = 0, False
    with ProgressBar(console=console, transient=True) as bar:
        task = bar.add_task("pretraining", total=1)
        while (before := _fraction_done(checkpoint)) < 1 and not slice_over:
            step_started = time.monotonic()
            loss = trainer.step(before)
            now = time.monotonic()
            loss, step_seconds, elapsed = team.mean(loss, now - step_started, now - started)
            progress.seconds += step_seconds
            failures = failures + 1 if math.isnan(loss) else 0
            if failures >= MOST_FAILED_STEPS:
                raise UserError(f"training diverged at step {progress.steps}; lower training.learning_rate")
            losses += [] if failures else [loss]
            after, slice_over = _fraction_done(checkpoint), elapsed >= slice_seconds
            bar.update(task, completed=after, description=f"{progress.tables_seen:,} tables")
            validate = int(min(after, 1) * validations) > int(before * validations)
            if team.rank == 0 and (validate or slice_over or after >= 1 or now - saved >= save_seconds):
                trainer.resumable().save(out / UNFINISHED)
                _log(checkpoint, out, losses, validate, console)
                losses, saved = [], time.monotonic()


def _log(checkpoint: Checkpoint, out: Path, losses: list[float], validate: bool, console: Console) -> None:
    progress = checkpoint.progress
    figures = {"loss": float(np.mean(losses))} if losses else {}
    if validate:
        from tabpfn_mt.models.pfn.validation import validation_scores

        figures |= validation_scores(out / UNFINISHED, str(next(checkpoint.network.parameters()).device))
    record = {"steps": progress.steps, "tables": progress.tables_seen, "seconds": progress.seconds, **figures}
    with (out / LOG).open("a") as log:
        log.write(json.dumps(record) + "\n")
    scores = "  ".join(f"{name} {value:.4f}" for name, value in figures.items())
    done = min(1, _fraction_done(checkpoint))
    console.print(f"{done:4.0%}  {progress.tables_seen:,} tables  {progress.seconds:.0f} s  {scores}")
