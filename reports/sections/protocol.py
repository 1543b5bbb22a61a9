"""What was run and what was left out, with the paper's Tables 5, 6 and 7."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from tabpfn_mt.reports import published
from tabpfn_mt.reports.comparison import MULTI_TARGET, Comparison
from tabpfn_mt.reports.page import Block, Note
from tabpfn_mt.reports.run import SUBJECTS, Run, read_table
from tabpfn_mt.reports.table import MISSING, Table, counted, number

CAUSE_LENGTH = 200
VALIDATION_CAVEAT = (
    "Bundled tables were used for validation while TabPFN-MT was designed, so its scores on them may be optimistic; "
    "it was pretrained on synthetic tables only."
)


def budget(protocol: Mapping[str, Any]) -> str:
    if not {"folds", "seeds", "trials"} <= set(protocol):
        return "protocol not recorded"
    splits = f"{counted(protocol['folds'], 'fold')} x {counted(protocol['seeds'], 'seed')}"
    if not protocol["trials"]:
        return f"{splits}, no tuning"
    kind = "racing trial" if protocol.get("tuning") == "racing" else "random trial"
    return f"{splits}, {counted(protocol['trials'], kind)} x {protocol.get('inner_folds', '?')} inner folds"


def follows_paper(run: Run) -> bool:
    same = all(run.protocol.get(key) == value for key, value in published.PROTOCOL.items())
    return same and all(set(options) <= {"checkpoint"} for options in run.config.get("options", {}).values())


def protocol_line(run: Run) -> str:
    preset = f"Preset {run.config['preset']}" if run.config.get("preset") else "Run"
    return f"{preset}: {budget(run.protocol)}{'' if follows_paper(run) else ' (not the protocol of the paper)'}."


def caveat(comparison: Comparison) -> str:
    shown = {*comparison.ranked, *comparison.set_aside} & set(comparison.target_scores)
    return VALIDATION_CAVEAT if shown & set(SUBJECTS) and comparison.datasets["bundled"].any() else ""


def unfinished_note(comparison: Comparison) -> str:
    expected = comparison.run.protocol.get("seeds", 0)
    short = int((comparison.seeds.get_level_values("dataset").value_counts() < expected).sum())
    return f"Partial run: {counted(short, 'dataset')} with fewer than {expected} seeds so far." if short else ""


def left_out(run: Run, comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """Every model and dataset that was asked for and is not in the ranks, with the reason."""
    rows = [("model", name, cause) for name, cause in run.models["unavailable"].items() if cause]
    for name, reason in run.config.get("left_out", {}).items():
        rows.append(("model" if name in run.models.index else "dataset", name, reason))
    if run.chosen_models:
        rows = [row for row in rows if row[0] != "model" or row[1] in run.chosen_models]
    for comparison in comparisons:
        within = f" ({comparison.task})" if len(comparisons) > 1 else ""
        rows += [("model", name + within, reason) for name, reason in comparison.set_aside.items()]
        rows += [("dataset", name, reason) for name, reason in comparison.left_out.items()]
    scored, failed = set(run.scores["dataset"].unique()), set(run.failures["dataset"])
    for name in run.datasets.index.difference(list(scored)):
        rows.append(("dataset", name, "every attempt failed" if name in failed else "no results yet"))
    table = pd.DataFrame(rows, columns=["Kind", "Name", "Reason"])
    return table.drop_duplicates(["Kind", "Name"]).sort_values(
        ["Kind", "Name"], ascending=[False, True], ignore_index=True
    )


def headline_notes(run: Run, comparisons: Sequence[Comparison]) -> Iterator[Note]:
    yield Note(protocol_line(run), warning=not follows_paper(run))
    if options := ", ".join(f"{name} = {value}" for name, value in _flattened(run.config.get("options", {}))):
        yield Note(f"Fixed for this run instead of tuned or left at the default: {options}.", warning=True)
    for kind, names in (("models", run.chosen_models), ("suites", run.chosen_suites)):
        if names:
            yield Note(f"Limited to the {kind} {', '.join(names)}, with the ranks recomputed.", warning=True)
    rankable = [comparison for comparison in comparisons if comparison.metrics]
    if not rankable:
        yield Note("No dataset has been finished by every model yet, so nothing is ranked.", warning=True)
    for text in dict.fromkeys(note(comparison) for note in (unfinished_note, caveat) for comparison in rankable):
        if text:
            yield Note(text, warning=True)
    for kind, names in left_out(run, comparisons).groupby("Kind", sort=False)["Name"]:
        more = f" and {len(names) - 6} more" if len(names) > 6 else ""
        yield Note(f"{counted(len(names), kind)} left out: {', '.join(names[:6])}{more}.", warning=True)


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def left_out_blocks(run: Run, comparisons: Sequence[Comparison]) -> Iterator[Block]:
    table = left_out(run, comparisons)
    if len(table):
        caption = "Ranks use only the datasets that every ranked model finished. These are left out."
        yield Table("left-out", caption, table, folded=len(table) > 30)
    if len(run.failures):
        failures = run.failures.assign(cause=run.failures["cause"].str.slice(0, CAUSE_LENGTH))
        cells = failures.groupby(["model", "dataset", "cause"]).size().rename("folds").reset_index()
        caption = "Failures. A failed fold never gets a score."
        yield Table("failures", caption, cells.rename(columns=str.capitalize), folded=len(cells) > 30)


def _coverage_table(comparisons: Sequence[Comparison]) -> Table:
    rows = []
    for comparison in comparisons:
        in_paper: dict[str, int] = {}
        if comparison.task == "classification":
            total = sum(published.DATASETS.values())
            in_paper = published.DATASETS | {MULTI_TARGET: total - published.DATASETS["single-task"], "all": total}
        for view, members in (dict.fromkeys(in_paper, pd.Index([])) | comparison.views).items():
            own = comparison.datasets.loc[members]
            size = f"{own['rows'].mean():.1f} ± {number(own['rows'].std(), '.1f')}" if own["rows"].count() else MISSING
            rows.append((comparison.task, view, len(own), own["source"].nunique(), size, in_paper.get(view, "")))
    columns = ["Task", "Suite", "Datasets", "Source tables", "Rows (mean ± s.d.)", "Datasets in the paper"]
    return Table("table-6-coverage", "The ranked datasets (the paper's Table 6).", pd.DataFrame(rows, columns=columns))


def setup_blocks(run: Run, comparisons: Sequence[Comparison]) -> Iterator[Block]:
    if comparisons:
        yield _coverage_table(comparisons)
    if run.config:
        recorded = {key: value for key, value in run.config.items() if key != "left_out"}
        cells = pd.DataFrame(_flattened(recorded), columns=["Setting", "Value"])
        yield Table("settings", "The protocol, library versions, hardware and weights.", cells, folded=True)
    spaces = read_table(run.folder / "spaces.csv", ["model", "parameter", "distribution", "range"])
    spaces = spaces[spaces["model"].isin(run.contenders)].reset_index(drop=True).rename(columns=str.capitalize)
    if len(spaces):
        yield Table("table-7-search-spaces", "The search spaces (the paper's Table 7).", spaces, folded=True)
    prior = read_table(run.folder / "prior.csv", [])
    if len(prior):
        caption = "The prior on which TabPFN-MT was pretrained, from its recipe (the paper's Table 5)."
        yield Table("table-5-prior", caption, prior.rename(columns=str.capitalize), folded=True)
    credits = run.datasets[run.datasets["credit"].fillna("") != ""][["source", "credit", "licence"]]
    if len(credits):
        cells = credits.drop_duplicates().reset_index(drop=True).rename(columns=str.capitalize)
        yield Table("credits", "Who published each source table.", cells, folded=True)
    notes = run.datasets["note"].fillna("")
    if (notes != "").any():
        cells = notes[notes != ""].to_frame("Note").rename_axis("Dataset")
        yield Table("dataset-notes", "How each dataset was made.", cells, folded=True)
