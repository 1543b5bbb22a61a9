from tabpfn_mt.benchmark.commands import options as o


def plan(
    preset: o.PresetName,
    models: o.Models = "",
    datasets: o.Datasets = "",
    out: o.Out = None,
    jobs: o.Jobs = None,
    plugin: o.Plugins = None,
) -> None:
    """Show a preset's datasets, models, fits and estimated time, and what is unavailable. Fits and fetches nothing."""
    from tabpfn_mt.benchmark import forecast, stages
    from tabpfn_mt.benchmark.engines.local import LocalEngine

    _, planned = stages.configure(preset, models, datasets, plugin)
    forecast.show_plan(planned, o.run_folder(preset, out), LocalEngine(jobs))
