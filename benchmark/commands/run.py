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
    from tabpfn_mt.benchmark import forecast, stages

    _, plan = stages.configure(preset, models, datasets, plugin)
    folder = o.run_folder(preset, out)
    with stages.resumable(), stages.open_engine(jobs, jobs_per_gpu, scheduler, slurm) as engine:
        forecast.show_left_out(plan)
        failed = stages.score(plan, folder, engine)
    stages.finish(folder, failed)
