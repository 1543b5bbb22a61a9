"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RESULTS = Path("results")

PresetName = Annotated[str, Argument(metavar="PRESET", help="quick, laptop, paper, or your own FILE.toml.")]
RunFolder = Annotated[Path | None, Argument(help="A run folder. Default: the latest under results/.")]
Models = Annotated[str, Option(help="Only these models, separated by commas.", show_default=False)]
Datasets = Annotated[str, Option(help="These datasets instead, separated by commas; globs work.", show_default=False)]
Out = Annotated[Path | None, Option(help="The run folder. Default: results/PRESET.", file_okay=False)]
Jobs = Annotated[int | None, Option(min=1, max=4096, help="Cells at once. Default: one per core.")]
JobsPerGpu = Annotated[int, Option(min=0, help="How many of the jobs share each GPU; 0 uses no GPU.")]
Plugins = Annotated[list[Path] | None, Option(help="A Python file that registers models. May be repeated.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")]
Slurm = Annotated[Path | None, Option(metavar="FILE.toml", help="Run on Slurm jobs described by this file.")]


def names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def run_folder(preset: str, out: Path | None) -> Path:
    return out or RESULTS / Path(preset).stem
