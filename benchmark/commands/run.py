from tabpfn_mt.benchmark.commands import options as o


def run(
    preset: o.PresetName,
    models: o.Models = "",
    datasets: o.Datasets = "",
    out: o.Out = None,
    jobs: o.Jobs = None,
    jobs_per_gpu: o.JobsPerGpu = 4,
    plugin: o.Plugins = None,
    scheduler: o.Scheduler = None,
    slurm: o.Slurm = None,
) -> None:
    """Tune and score a preset's models on its datasets, then report. A rerun computes only what is missing."""
    from tabpfn_mt.benchmark import stages
    from tabpfn_mt.benchmark.preset import load_preset, make_plan, narrow, preset_name

    settings = narrow(load_preset(preset), o.names(models), o.names(datasets), plugin or [])
    plan, folder = make_plan(settings, preset_name(preset)), o.run_folder(preset, out)
    with stages.resumable(), stages.open_engine(jobs, jobs_per_gpu, scheduler, slurm) as engine:
        stages.show_left_out(plan)
        failed = stages.score(plan, folder, engine)
    stages.finish(folder, failed)
