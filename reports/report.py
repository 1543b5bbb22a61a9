"""The report of a run folder. It reads stored scores and fits nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from rich.console import RenderableType

from tabpfn_mt.reports import terminal
from tabpfn_mt.reports.comparison import Comparison, comparisons
from tabpfn_mt.reports.costs import load_costs
from tabpfn_mt.reports.page import Block, Note, Section, write_page, write_ranks
from tabpfn_mt.reports.run import load_run
from tabpfn_mt.reports.sections import protocol, standings
from tabpfn_mt.reports.sections.common import looks_of
from tabpfn_mt.reports.sections.cost import cost_sections
from tabpfn_mt.reports.sections.head_to_head import head_to_head_blocks
from tabpfn_mt.reports.sections.paper import paper_blocks
from tabpfn_mt.reports.sections.significance import significance_blocks, verdict_note
from tabpfn_mt.reports.sections.trade_offs import calibration_blocks, time_blocks
from tabpfn_mt.reports.table import Table


@dataclass(frozen=True)
class Report:
    index: Path
    leaderboard: RenderableType


def write_report(
    run_folder: Path, out: Path, models: Sequence[str] | None = None, suites: Sequence[str] | None = None
) -> Report:
    """Write every table and figure into `out`. With `models` or `suites`, everything is recomputed for those alone."""
    run, out = load_run(Path(run_folder)).limited_to(models, suites), Path(out)
    compared = comparisons(run)
    rankable = [comparison for comparison in compared if comparison.metrics]
    costs = load_costs(run.folder / "cost", run.chosen_models)
    leaderboards = [standings.leaderboard_table(comparison) for comparison in rankable]

    sections = [section for pair in zip(rankable, leaderboards, strict=True) for section in _task_sections(*pair)]
    sections += cost_sections(costs)
    for comparison in rankable:
        if comparison.task == "classification":
            sections.append(
                Section("The paper against this run", [*paper_blocks(comparison, costs)], _footnote(comparison))
            )
    sections.append(Section("Left out", [*protocol.left_out_blocks(run, compared)]))
    sections.append(Section("Protocol and data", [*protocol.setup_blocks(run, rankable)]))

    notes = [*protocol.headline_notes(run, compared)]
    if outdated := ", ".join(costs.outdated(run.config.get("models", {}))):
        text = f"The cost profiles of {outdated} were made with other code, options or weights; rerun `tabpfn-mt cost`."
        notes.append(Note(text, warning=True))
    index = write_page(out, "Benchmark for tables with several targets", notes, sections)
    write_ranks(out, pd.concat([pd.DataFrame(), *(rows for one in rankable for rows in standings.rank_rows(one))]))
    tests = [_test_note(comparison) for comparison in rankable if len(comparison.ranked) > 1]
    return Report(index, terminal.leaderboard(leaderboards, [*tests, *notes]))


def write_cost_report(cost_folder: Path, out: Path) -> Report:
    """The cost profiles alone. A run's own report includes them too."""
    sections = cost_sections(load_costs(cost_folder))
    tables = [
        replace(block, footnote=section.footnote)
        for section in sections
        for block in section.blocks
        if isinstance(block, Table)
    ]
    return Report(write_page(out, "Cost profiles", [], sections), terminal.leaderboard(tables, []))


def _footnote(comparison: Comparison) -> str:
    lines = [protocol.protocol_line(comparison.run), protocol.unfinished_note(comparison), protocol.caveat(comparison)]
    if comparison.run.chosen_suites:
        lines.insert(1, f"Suites: {', '.join(comparison.run.chosen_suites)}.")
    return " ".join(filter(None, lines))


def _task_sections(comparison: Comparison, leaderboard: Table) -> Iterator[Section]:
    metric = comparison.metrics[0]
    scores, looks = comparison.oriented(metric)[comparison.order], looks_of(comparison.run.models["joint"])
    parts: dict[str, list[Block]] = {
        "means and ranks": [
            leaderboard,
            *standings.set_aside_table(comparison),
            *standings.overall_table(comparison),
            *standings.suite_tables(comparison),
            *standings.gain_table(comparison),
            standings.normalised_table(comparison),
        ],
        "significance": [*significance_blocks(comparison)],
        "head to head": [*head_to_head_blocks(metric.name, metric.label, scores, comparison.datasets["source"], looks)],
        "time": [*time_blocks(comparison)],
        "calibration": [*calibration_blocks(comparison)],
        "each dataset": [*standings.per_dataset_tables(comparison)],
    }
    for title, blocks in parts.items():
        yield Section(f"{comparison.task.capitalize()}: {title}", blocks, _footnote(comparison))


def _test_note(comparison: Comparison) -> Note:
    metric = comparison.metrics[0]
    return verdict_note(comparison.oriented(metric), metric.label, comparison.datasets["source"])
