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
    from tabpfn_mt.benchmark import stages
    from tabpfn_mt.benchmark.engines.local import LocalEngine
    from tabpfn_mt.benchmark.preset import load_preset, make_plan, narrow, preset_name

    settings = narrow(load_preset(preset), o.names(models), o.names(datasets), plugin or [])
    planned = make_plan(stages.with_pretrained(settings), preset_name(preset))
    stages.show_plan(planned, o.run_folder(preset, out), LocalEngine(jobs))
