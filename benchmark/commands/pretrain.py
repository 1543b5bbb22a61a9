import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from tabpfn_mt.datasets.errors import UserError


def pretrain(
    recipe: Annotated[str, typer.Argument(help="A shipped recipe, such as full, small or paper, or a TOML file.")],
    out: Annotated[Path | None, typer.Option(help="The run's folder. Default: results/pretrain/RECIPE.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the whole schedule into this training time.")] = None,
    slice_minutes: Annotated[float | None, typer.Option(help="Save and stop after this long; rerun to go on.")] = None,
    start_from: Annotated[str | None, typer.Option(help="Start from these weights: a shipped name or a file.")] = None,
    change: Annotated[list[str] | None, typer.Option("--set", help="Change a value: training.steps=100.")] = None,
    validations: Annotated[int, typer.Option(min=0, help="How often to score on real tables.")] = 10,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Pretrain TabPFN-MT on synthetic tables. The same command resumes an interrupted run."""
    import torch

    from tabpfn_mt.models.pfn import pretraining
    from tabpfn_mt.models.pfn.recipe import load_recipe

    # Sharp attention gives denormal numbers, on which many CPUs are slow.
    torch.set_flush_denormal(True)
    path = pretraining.pretrain(
        load_recipe(recipe, dict(map(_key_and_value, change or []))),
        out,
        minutes=minutes,
        slice_minutes=slice_minutes,
        start_from=start_from,
        device=device,
        validations=validations,
    )
    print(path if path.name == pretraining.FINISHED else f"Paused at {path}; run the same command to go on.")


def _key_and_value(change: str) -> tuple[str, Any]:
    key, _, value = change.partition("=")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"--set needs KEY=VALUE with a TOML value, so text goes in quotes; got {change!r}") from error
