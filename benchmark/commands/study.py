from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from tabpfn_mt.benchmark.commands import options as o


class Kind(StrEnum):
    GRID = "grid"
    PRIOR = "prior"


def study(
    kind: Annotated[Kind, Argument(help="grid: Figure 4. prior: appendix B's structures and sweep.")],
    steps: Annotated[int, Option(min=1, help="The budget: optimiser steps per candidate. The paper: 6400.")],
    recipe: Annotated[str, Option(help="The recipe that the candidates vary.")] = "paper",
    width: Annotated[list[int] | None, Option(help="Repeat for each. Default: 256, 384, 512.")] = None,
    layers: Annotated[list[int] | None, Option(help="Repeat for each. Default: 9, 12, 15.")] = None,
    trials: Annotated[int, Option(min=1, help="Trials in each of the sweep's three phases.")] = 10,
    datasets: o.Datasets = "",
    out: o.Out = None,
    jobs: o.Jobs = None,
) -> None:
    """Pretrain variants of the paper's model on equal budgets and compare them. A rerun resumes."""
    import optuna

    from tabpfn_mt.benchmark.engines.local import LocalEngine
    from tabpfn_mt.benchmark.stages import resumable
    from tabpfn_mt.benchmark.studies.pretraining import Bench, grid_study, structure_study, sweep_study
    from tabpfn_mt.benchmark.terminal import say, show_table
    from tabpfn_mt.datasets import catalog

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    refs = catalog.select(names=o.names(datasets)) if datasets else catalog.select(suites=["derived"])
    out = out or o.RESULTS / f"{kind}-study"
    with resumable(), LocalEngine(jobs) as engine:
        bench = Bench(recipe, steps, [ref.load() for ref in refs], out, engine)
        if kind is Kind.GRID:
            frames = [grid_study(bench, width or [256, 384, 512], layers or [9, 12, 15])]
        else:
            frames = [structure_study(bench), sweep_study(bench, trials)]
    for frame in frames:
        scores = frame.drop(columns="Values", errors="ignore").round(4)
        show_table(list(scores), scores.astype(object).to_numpy().tolist())
    say(f"{bench.budget}\nTables and figures: {out / 'report'}")
