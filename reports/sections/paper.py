"""The paper against this run: how the two differ, which claims hold, and both sets of means and ranks."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from tabpfn_mt.reports import published
from tabpfn_mt.reports.claims import Evidence, verdicts
from tabpfn_mt.reports.comparison import MULTI_TARGET, Comparison
from tabpfn_mt.reports.costs import Costs
from tabpfn_mt.reports.page import Block, Note
from tabpfn_mt.reports.run import SUBJECTS
from tabpfn_mt.reports.sections.common import floor_footnote, standing_cells
from tabpfn_mt.reports.sections.protocol import budget
from tabpfn_mt.reports.sections.standings import PAPER_TABLES
from tabpfn_mt.reports.table import MISSING, Table


def paper_blocks(comparison: Comparison, costs: Costs) -> Iterator[Block]:
    if not set(comparison.ranked) & {*published.models(), *SUBJECTS}:
        return
    yield Note(
        "The paper is Cureton and Armanfard, TabPFN-MT, arXiv 2605.20234. It does not list its datasets or release its "
        "weights, so a claim that fails here has not been refuted on the paper's own terms, and means differ with the "
        f"datasets. {published.MODEL} is its network, pretrained by this project."
    )
    yield _differences_table(comparison)
    for subject in (name for name in reversed(SUBJECTS) if name in comparison.ranked):
        results = verdicts(Evidence(subject, comparison, costs))
        rows = [(claim, verdict.word, verdict.evidence) for claim, verdict in results.items()]
        caption = f"The paper's claims for {subject}, tested among those of its baselines that this run ranks."
        cells = pd.DataFrame(rows, columns=["Claim", "Verdict", "Evidence"])
        yield Table(f"claims-{subject}", caption, cells, footnote=_abstract_against_table_9())
    yield from _side_by_side_tables(comparison)


def _abstract_against_table_9() -> str:
    results = published.results()
    ranks = results[(results["metric"] == "accuracy") & (results["suite"] == MULTI_TARGET)].set_index("model")["rank"]
    return (
        f"The abstract calls its accuracy rank of {ranks[published.MODEL]:.2f} the best, but the paper's Table 9 has "
        f"{ranks.idxmin()} at {ranks.min():.2f}."
    )


def _differences_table(comparison: Comparison) -> Table:
    run, suites = comparison.run, comparison.datasets["suite"].value_counts()
    here = {suite: suites.get(suite, 0) for suite in dict.fromkeys([*published.DATASETS, *sorted(suites.index)])}
    absent = [name for name in published.models() if name not in comparison.ranked]
    present = f"{len(published.models()) - len(absent)} of them" + (f", without {', '.join(absent)}" if absent else "")
    weights = run.config.get("weights", {})
    trained = "; ".join(
        f"{name}: {weights[name]}" for name in SUBJECTS if name in weights and name in comparison.ranked
    )
    rows = {
        "Datasets": [", ".join(f"{n} {suite}" for suite, n in counts.items()) for counts in (published.DATASETS, here)],
        "Source tables": ["not stated", str(comparison.datasets["source"].nunique())],
        "Budget": [budget(published.PROTOCOL), budget(run.protocol)],
        "Trials scored by": ["not stated", str(run.protocol.get("tuning_metric", MISSING))],
        "Models": [str(len(published.models())), present],
        "Weights": ["8.1M parameters, 3,276,800 synthetic tables, 4 hours on 8 GPUs", trained or MISSING],
    }
    cells = pd.DataFrame(rows, index=["Paper", "This run"]).T
    return Table("paper-differences", "How this run differs from the paper's.", cells)


def _side_by_side_tables(comparison: Comparison) -> Iterator[Table]:
    subject = next((name for name in reversed(SUBJECTS) if name in comparison.ranked), published.MODEL)
    models = [subject if name == published.MODEL else name for name in published.models()]
    shared = replace(comparison, ranked=[name for name in models if name in comparison.ranked])
    for metric in (metric for metric in comparison.metrics if metric in PAPER_TABLES):
        results = published.results()
        results = results[results["metric"] == metric.name].replace({published.MODEL: subject})
        columns = {}
        for suite, rows in results.groupby("suite", sort=False):
            members = shared.views.get(suite)
            columns[suite, "paper"] = standing_cells(rows.set_index("model").assign(below_floor=False))
            if members is not None and len(shared.scores(metric, members)):
                columns[suite, "this run"] = standing_cells(shared.standings(metric, members))
        cells = pd.DataFrame(columns).reindex(models).fillna(MISSING).rename_axis("Model")
        caption = (
            f"{metric.label} as mean (mean rank): the paper's Table {PAPER_TABLES[metric]}, ranked among "
            f"{len(models)} models, beside this run, ranked among the {len(shared.ranked)} of them that it has."
        )
        yield Table(f"paper-{metric.name}", caption, cells, footnote=floor_footnote(cells))
