"""How models and scores are shown in every section."""

from collections.abc import Hashable, Iterable, Mapping

import pandas as pd

from tabpfn_mt.reports.figures.style import JOINT, SEPARATE, SUBJECT, Looks
from tabpfn_mt.reports.run import SUBJECTS
from tabpfn_mt.reports.table import Mark, number

BELOW_FLOOR = "†"
FLOOR_FOOTNOTE = f"{BELOW_FLOOR} Worse than the floor, which ignores the features."
Marks = dict[tuple[Hashable, Hashable], Mark]


def looks_of(joint: Mapping[str, bool] | pd.Series) -> Looks:
    return {name: SUBJECT if name in SUBJECTS else JOINT if is_joint else SEPARATE for name, is_joint in joint.items()}


def grouped(models: Iterable[str], joint: Mapping[str, bool] | pd.Series) -> tuple[list[str], dict[Hashable, str]]:
    """The models with the multitask ones first, and the heading above the first of each kind."""
    ordered = sorted(models, key=lambda name: not joint[name])
    return ordered, {
        name: "Multitask models" if joint[name] else "Single-task models" for name in _firsts(ordered, joint)
    }


def _firsts(models: list[str], joint: Mapping[str, bool] | pd.Series) -> Iterable[str]:
    return {bool(joint[name]): name for name in reversed(models)}.values()


def score_text(value: float) -> str:
    """Three decimals, or three digits for errors on scales far from 1."""
    return number(value, ".3f" if value == 0 or 0.001 <= abs(value) < 1000 else ".2e")


def standing_cells(standings: pd.DataFrame, with_rank: bool = True) -> pd.Series:
    """ "value (rank)" for each model."""
    cells = standings["mean"].map(score_text)
    if with_rank:
        cells += standings["rank"].map(lambda rank: "" if pd.isna(rank) else f" ({rank:.2f})")
    return cells + standings["below_floor"].map({True: BELOW_FLOOR, False: ""})


def best(values: pd.Series, higher_is_better: bool, place: int = 1) -> list[str]:
    """The models whose value, as printed, is the best, or the `place`-th best."""
    printed = values.dropna().map(score_text).astype(float)
    return list(printed.index[printed.rank(method="dense", ascending=not higher_is_better) == place])


def best_two_marks(values: pd.Series, higher_is_better: bool, column: Hashable) -> Marks:
    places: dict[int, Mark] = {1: "bold", 2: "underline"}
    return {(name, column): mark for place, mark in places.items() for name in best(values, higher_is_better, place)}


def floor_footnote(cells: pd.DataFrame) -> str:
    return FLOOR_FOOTNOTE if any(cell.endswith(BELOW_FLOOR) for cell in cells.to_numpy(object).flat) else ""
