from dataclasses import replace
from typing import Annotated

from typer import Option

from tabpfn_mt.benchmark.commands import options as o
from tabpfn_mt.datasets.errors import unknown


def cost(
    preset: o.PresetName = "laptop",
    models: o.Models = "",
    out: o.Out = None,
    only: Annotated[str, Option(help="Some of flops, times and gains, separated by commas.", show_default=False)] = "",
    size: Annotated[str | None, Option(help="quick, laptop or paper. Default: the preset's.")] = None,
    rows: Annotated[int | None, Option(min=50, max=100_000, help="Rows of the synthetic tables.")] = None,
    features: Annotated[int | None, Option(min=5, max=2000, help="Their features.")] = None,
    trials: Annotated[int | None, Option(min=0, max=1000, help="Tuning trials; 0 uses the defaults.")] = None,
    gpu: Annotated[bool, Option(help="Use a GPU if there is one.")] = True,
    plugin: o.Plugins = None,
) -> None:
    """Profile operations, time and multitask gain for 1 to 5 targets. Use an idle machine. A rerun resumes."""
    from tabpfn_mt.benchmark import hardware, stages
    from tabpfn_mt.benchmark.cost.profile import profile
    from tabpfn_mt.benchmark.cost.sizes import SIZES
    from tabpfn_mt.benchmark.terminal import show_report
    from tabpfn_mt.reports.report import write_cost_report

    settings, plan = stages.configure(preset, models, "", plugin)
    size = size or settings.cost or "quick"
    if size not in SIZES:
        raise unknown("size", size, SIZES)
    given = {"rows": rows, "features": features, "trials": trials}
    changes: dict = {name: value for name, value in given.items() if value is not None}
    sizes = {}
    for name in o.names(only) or SIZES[size]:
        if name not in SIZES[size]:
            raise unknown("profile", name, SIZES[size])
        sizes[name] = replace(SIZES[size][name], **changes)
    folder = o.run_folder(preset, out)
    with stages.resumable():
        profile(folder, plan.models, sizes, "cuda" if gpu and hardware.gpu_names() else "cpu")
    show_report(write_cost_report(folder / "cost", folder / "cost" / "report"))
