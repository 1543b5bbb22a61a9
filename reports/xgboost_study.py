"""The report of the multi-task XGBoost study (Cureton, McGill ECSE 507), beside what its text says."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tabpfn_mt.reports import terminal
from tabpfn_mt.reports.figures.variants import SELECTIONS, VARIANTS, variants_figure
from tabpfn_mt.reports.page import Block, Note, Picture, Section, write_page
from tabpfn_mt.reports.report import Report
from tabpfn_mt.reports.table import Table, number

FIGURE_NUMBERS = {"jura": 1, "enb": 2, "atp1d": 3}
# Its section 4.1, as (single-task, multi-task).
PUBLISHED_JURA = {"Cd": (0.54, 0.55), "Co": (0.72, 0.67), "Cu": (0.66, 0.72)}
PUBLISHED_WINS = {"jura": "2 of 3", "enb": "all tied", "atp1d": "4 of 6"}
TIE = 0.001
OPTIMISM = (
    "The original report selects each model on the folds that it then reports, which is optimistic, and more so for "
    "single-task models, which choose once per target. The nested figure selects without the test fold."
)


def write_study_report(scores: pd.DataFrame, description: str, out: Path) -> Report:
    """`scores` has dataset, target, joint, standardised, selection, fold, r2 and the chosen configuration."""
    by_dataset = dict(list(scores.groupby("dataset", sort=False)))
    stems = {name: f"{place}-{re.sub(r'[^A-Za-z0-9]+', '-', name)}" for place, name in enumerate(by_dataset, 1)}
    stems |= {name: f"figure-{figure}-{name}" for name, figure in FIGURE_NUMBERS.items()}
    tables = [_means_table(scores), _findings_table(scores)]
    sections = [Section("Against the original report", tables, description)]
    sections += [
        Section(name, [*_dataset_blocks(name, stems[name], own)], description) for name, own in by_dataset.items()
    ]
    notes = [Note(OPTIMISM), Note(description)]
    index = write_page(out, "Single-task and multi-task XGBoost", notes, sections)
    return Report(index, terminal.leaderboard(tables, notes))


def _means(scores: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return scores.pivot_table("r2", ["dataset", "target"], columns, sort=False)


def _means_table(scores: pd.DataFrame) -> Table:
    means = _means(scores[~scores["standardised"]], ["selection", "joint"])
    published = {("jura", target): values for target, values in PUBLISHED_JURA.items()}
    columns = {}
    for joint, kind in enumerate(("single", "multi")):
        columns[kind, "report"] = [f"{published[key][joint]:.2f}" if key in published else "" for key in means.index]
        for selection in scores["selection"].unique():
            columns[kind, selection] = list(means[selection, bool(joint)].map(number))
    cells = pd.DataFrame(columns, pd.Index([" ".join(key) for key in means.index], name="Target"))
    return Table("r2", "Mean R² without standardising, beside the values in the report's text.", cells)


def _findings_table(scores: pd.DataFrame) -> Table:
    rows = []
    for (dataset, selection), own in scores.groupby(["dataset", "selection"], sort=False):
        means = _means(own, ["standardised", "joint"])
        lead = means[False][True] - means[False][False]
        rows.append(
            {
                ("", "Dataset"): dataset,
                ("", "Selection"): selection,
                ("Multi-task ahead", "report"): PUBLISHED_WINS.get(dataset, ""),
                ("Multi-task ahead", "here"): f"{(lead >= TIE).sum()} of {len(lead)}",
                ("Multi-task ahead", "tied"): str((lead.abs() < TIE).sum()),
                ("Largest gap", "multi-task"): number(lead.abs().max()),
                ("Largest gap", "standardising"): number((means[True] - means[False]).abs().max(axis=None)),
            }
        )
    caption = "On how many targets multi-task trees lead, and the largest change in R² that each choice makes."
    footnote = (
        f"A gap under {TIE} is a tie. The report's count for jura is from its values; its summary says 1 of 3. "
        "It finds that standardising does not matter."
    )
    return Table("findings", caption, pd.DataFrame(rows), footnote=footnote)


def _dataset_blocks(dataset: str, stem: str, scores: pd.DataFrame) -> Iterator[Block]:
    origin = f" (the report's Figure {FIGURE_NUMBERS[dataset]})" if dataset in FIGURE_NUMBERS else ""
    caption = f"R² on {dataset}{origin}: mean and standard error over the folds."
    yield Picture(stem, caption, variants_figure(scores, dataset))
    rows = []
    for (target, *variant), own in scores.groupby(["target", "joint", "standardised"]):
        means = own.groupby("selection")["r2"].mean()
        chosen = own[own["selection"] == "same folds"].iloc[0]
        rows.append(
            {"Target": target, "Model": VARIANTS[variant[0], variant[1]]}
            | {f"R², {selection}": number(means[selection]) for selection in SELECTIONS if selection in means}
            | {"Trees": chosen["trees"], "Depth": chosen["depth"], "Learning rate": chosen["learning_rate"]}
        )
    yield Table(stem, f"Every variant on {dataset}, with the configuration selected on all folds.", pd.DataFrame(rows))
