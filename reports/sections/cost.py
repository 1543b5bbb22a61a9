"""The cost profiles: the paper's Figures 3, 6 and 7 and Table 11."""

from collections.abc import Iterator

import pandas as pd

from tabpfn_mt.reports import published
from tabpfn_mt.reports.costs import STAND_IN, Costs, growth
from tabpfn_mt.reports.figures.scaling import gain_figure, scaling_figure
from tabpfn_mt.reports.gain import BASELINE
from tabpfn_mt.reports.page import Block, Picture, Section
from tabpfn_mt.reports.sections.common import grouped, looks_of
from tabpfn_mt.reports.table import Table, counted, number

STAND_IN_FOOTNOTE = f"A model marked{STAND_IN} is the official architecture, untrained; it stands in for cost alone."
STAGES = {"tune_seconds": "Tuning", "fit_seconds": "Training", "predict_seconds": "Inference", "total": "Total"}


def cost_sections(costs: Costs) -> list[Section]:
    profiles = {
        "flops": ("Cost: operations", _flop_blocks, costs.flops.index.get_level_values("model")),
        "times": ("Cost: time", _time_blocks, costs.seconds.index.get_level_values("model")),
        "gains": ("Gain by number of targets", _gain_blocks, []),
    }
    sections = []
    for name, (title, blocks_of, models) in profiles.items():
        blocks, about = [*blocks_of(costs)], costs.about[name]
        if left_out := about.get("left_out"):
            cells = pd.Series(left_out).to_frame("Reason").rename_axis("Model")
            blocks.append(Table(f"{name}-left-out", "Models that could not be profiled.", cells))
        stand_ins = STAND_IN_FOOTNOTE if any(model.endswith(STAND_IN) for model in models) else ""
        sections.append(Section(title, blocks, f"{about.get('description', '')} {stand_ins}".strip()))
    return sections


def _flop_blocks(costs: Costs) -> Iterator[Block]:
    if costs.flops.empty:
        return
    flops = costs.flops["flops"]
    caption = (
        "Floating-point operations to train once with the chosen settings and predict, attention included and tuning "
        "excluded (the paper's Figure 3). Trees and other models outside PyTorch cannot be counted."
    )
    yield Picture(
        "figure-3-flops", caption, scaling_figure(flops, "Training and inference", "FLOP", looks_of(costs.joint))
    )
    wide = flops.unstack("targets")
    rows, headings = grouped(wide.mean(axis=1).sort_values().index, costs.joint)
    cells = wide.map(number, spec=".3e").rename(columns="T={}".format)
    cells["5 over 1"] = growth(flops).map(lambda ratio: number(ratio, ".2f"))
    caption = "The operations of Figure 3 for T targets."
    yield Table("figure-3-flops", caption, cells.loc[rows].rename_axis("Model"), headings=headings, folded=True)


def _time_blocks(costs: Costs) -> Iterator[Block]:
    if costs.seconds.empty:
        return
    total = costs.seconds["total"]
    method = f"the median of {counted(costs.repeats, 'repeat')} after a warm-up"
    figure = scaling_figure(total, "Seconds to tune, train and predict", "", looks_of(costs.joint))
    yield Picture("figure-7-time", f"Time against the number of targets, {method} (the paper's Figure 7).", figure)
    columns: dict[tuple[str, str], pd.Series] = {}
    for stage, label in STAGES.items():
        wide = costs.seconds[stage].unstack("targets").reindex(columns=[1, 5])
        columns |= {(f"{label} (s)", f"T={targets}"): wide[targets].map(number) for targets in wide}
    ratios = growth(total)
    for label, values in (("this run", ratios), ("paper", pd.Series(published.TIME_SCALING).reindex(ratios.index))):
        columns["Total, 5 over 1", label] = values.map(lambda ratio: number(ratio, ".2f"))
    rows, headings = grouped(total.groupby("model").mean().sort_values().index, costs.joint)
    caption = f"Time for one target and for five, {method} (the paper's Table 11)."
    yield Table("table-11-time", caption, pd.DataFrame(columns).loc[rows].rename_axis("Model"), headings=headings)


def _gain_blocks(costs: Costs) -> Iterator[Block]:
    gains = costs.gains.dropna(subset="gain")
    if gains.empty:
        return
    points = gains.groupby(["model", "correlation", "targets"])["gain"]
    caption = (
        f"Multitask gain in ROC AUC over {BASELINE}, by the number of targets and their correlation (the paper's "
        f"Figure 6): mean and standard error over {counted(int(points.size().min()), 'synthetic table')}."
    )
    yield Picture("figure-6-gain", caption, gain_figure(gains, BASELINE))
    errors = points.sem().map(lambda error: "" if pd.isna(error) else f" ± {error:.2f}")
    cells = (
        (points.mean().map("{:+.2f}".format) + errors).unstack("targets", fill_value="").rename(columns="T={}".format)
    )
    cells = cells.reset_index().rename(columns=str.capitalize)
    yield Table("figure-6-gain", "The gains of Figure 6 in percent for T targets.", cells, folded=True)
