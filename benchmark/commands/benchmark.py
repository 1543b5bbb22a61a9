from tabpfn_mt.benchmark.commands import options as o


def benchmark(
    preset: o.PresetName = "paper",
    models: o.Models = "",
    datasets: o.Datasets = "",
    out: o.Out = None,
    jobs: o.Jobs = None,
    jobs_per_gpu: o.JobsPerGpu = 4,
    plugin: o.Plugins = None,
    scheduler: o.Scheduler = None,
    slurm: o.Slurm = None,
) -> None:
    """Every stage of a preset: fetch, pretrain, tune and score, profile, report. A rerun resumes at any of them."""
    from tabpfn_mt.benchmark import forecast, stages
    from tabpfn_mt.benchmark.engines.local import LocalEngine

    settings, plan = stages.configure(preset, models, datasets, plugin)
    folder = o.run_folder(preset, out)
    stages.check_engine(scheduler, slurm)
    with stages.resumable():
        forecast.show_plan(plan, folder, LocalEngine(jobs, jobs_per_gpu))
        if missing := plan.left_out | plan.unavailable:
            plan = stages.fetch(settings, plan)
            if missing.keys() != (plan.left_out | plan.unavailable).keys():
                forecast.show_plan(plan, folder, LocalEngine(jobs, jobs_per_gpu))
        plan = stages.pretrain(settings, plan, use_gpu=jobs_per_gpu > 0)
        with stages.open_engine(jobs, jobs_per_gpu, scheduler, slurm) as engine:
            failed = stages.score(plan, folder, engine)
        stages.profile(settings, plan, folder, use_gpu=jobs_per_gpu > 0)
    stages.finish(folder, failed)
