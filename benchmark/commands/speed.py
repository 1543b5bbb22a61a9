from typing import Annotated

from typer import Option

from tabpfn_mt.benchmark.commands import options as o


def speed(
    models: o.Models = "",
    tables: Annotated[str, Option(help="Which tables, separated by commas.")] = "small,wide,large",
    jobs: Annotated[int, Option(min=1, max=64, help="Cores that each side uses.")] = 2,
    scale: Annotated[int, Option(min=1, max=100, help="Multiply the limits on epochs and trees by this.")] = 1,
    gpu: Annotated[bool, Option(help="Train both sides' networks on the GPU, if there is one.")] = True,
) -> None:
    """Time the runner against a plain Optuna and joblib loop with the same trials and folds. Needs an idle machine."""
    from tabpfn_mt.benchmark.speed import comparison, workloads
    from tabpfn_mt.benchmark.terminal import duration, say, show_table

    chosen, tuned = workloads.select(o.names(tables), scale), comparison.tuned_models(o.names(models))
    say(f"Timing {len(tuned)} model(s) on {len(chosen)} table(s) with {jobs} job(s). Seconds are summed over the jobs.")
    results = []
    for result in comparison.compare(chosen, tuned, jobs, gpu):
        results.append(result)
        say(result.workload.describe())
        say(f"Wall time: plain {duration(result.plain_wall_seconds)}, runner {duration(result.runner_wall_seconds)}")
        show_table(comparison.COLUMNS, [comparison.row([result], model.name) for model in tuned])
    if len(results) > 1:
        say("All tables; a speed-up is the geometric mean of the tables' own")
        show_table(comparison.COLUMNS, [comparison.row(results, model.name) for model in tuned])
    say(comparison.headline(results, tuned))
