"""Reads anyone's table of datasets (rows) by models (columns) for `tabpfn-mt report --scores`."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.datasets.readers import (
    DELIMITERS,
    HEADER_SEARCH_ROWS,
    TEXT_FORMATS,
    errors_name,
    format_of,
    open_bytes,
    read_cells,
    tidy,
)
from tabpfn_mt.datasets.values import NumberCells, first_cell
from tabpfn_mt.reports.report import Report
from tabpfn_mt.reports.score_table import write_score_report

SOURCE = "source"
MAX_MODELS = 50
MAX_DATASETS = 5000
_PEEK_BYTES = 100_000
_SUMMARY_ROW = re.compile(r"((mean|average|avg\.?|median) ?(rank|score)?|rank|total|sum|std\.?|overall|wins):?", re.I)
_SPREAD = r"\s*(±|\+/-|\+-).*"


class ScoreFile(NamedTuple):
    scores: pd.DataFrame
    sources: pd.Series
    remarks: list[str]


def report_score_file(
    path: Path,
    out: Path,
    lower_is_better: bool = False,
    models: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
) -> Report:
    scores, sources, remarks = read_score_file(path, models, decimal, encoding)
    return write_score_report(scores, out, lower_is_better, sources, remarks)


def read_score_file(
    path: Path, models: Sequence[str] = (), decimal: str | None = None, encoding: str | None = None
) -> ScoreFile:
    with errors_name(path):
        if format_of(path) not in TEXT_FORMATS:
            raise UserError("--scores reads CSV and TSV files; save the table as one")
        if decimal not in (None, ".", ","):
            raise UserError(f"--decimal is . or , and not {decimal!r}")
        cells = read_cells(path, _header(path, encoding), encoding=encoding)
        text = cells.frame.fillna("").map(tidy)
        text = text.loc[:, (text != "").any() | ~text.columns.str.startswith("unnamed ")]
        names, text = _split_names(text)
        summaries = names.map(lambda name: bool(_SUMMARY_ROW.fullmatch(name)))
        notes = [f"Not a dataset, so left out: {', '.join(names[summaries])}."] if summaries.any() else []
        names, text = names[~summaries], text[~summaries]
        _check_names(names)
        sources = text.pop(SOURCE).replace("", None).fillna(names) if SOURCE in text else names
        scores = _scores(text, models, decimal, cells.usual_decimal)
        if not models and (ignored := [name for name in text if name not in scores]):
            notes.append(f"Columns without numbers, so left out: {', '.join(ignored)}.")
    return ScoreFile(scores.set_axis(list(names)), sources.set_axis(list(names)), notes)


def _header(path: Path, encoding: str | None) -> list[str]:
    """The model names: the first row that is as wide as most are and full but for its corner."""
    with open_bytes(path) as file:
        start = file.read(_PEEK_BYTES).decode(encoding or "utf-8-sig", errors="replace")
    best: list[list[str]] = []
    for delimiter in DELIMITERS:
        lines = csv.reader(io.StringIO(start, newline=None), delimiter=delimiter, skipinitialspace=True)
        rows = [row for row in islice(lines, HEADER_SEARCH_ROWS) if sum(map(bool, map(tidy, row))) > 1]
        if rows:
            width = Counter(map(len, rows)).most_common(1)[0][0]
            best = max(best, [row for row in rows if len(row) >= width - 1], key=len)
    filled = [[tidy(cell) for cell in row if tidy(cell)] for row in best]
    most = max(map(len, filled), default=0)
    return next((row for row in filled if len(row) >= most - 1), [])


def _split_names(text: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """The first column names the datasets, unless it holds scores, or a row count in front of the names."""
    labels = [name for name in text if not _numbers(text[name]).is_number.all()]
    first = text.columns[0]
    if text[first].str.fullmatch("[0-9]+").all():
        names = text.pop(first)
        if labels and labels[0] == text.columns[0] != SOURCE and not _numbers(text[labels[0]]).is_number.any():
            names = text.pop(labels[0])
        return names, text
    if not labels:
        raise UserError("no column holds names; the first column should name the datasets")
    return text.pop(labels[0]), text


def _check_names(names: pd.Series) -> None:
    if len(names) > MAX_DATASETS:
        raise UserError(f"{len(names):,} datasets are more than the limit of {MAX_DATASETS:,}")
    if (names == "").any():
        raise UserError(f"{first_cell(names[names == ''])}: the dataset has no name")
    if names.duplicated().any():
        raise UserError(
            f"{first_cell(names[names.duplicated()])} is there twice; the tests need one row per dataset and one "
            "column per model, so average folds and seeds first"
        )


def _numbers(column: pd.Series) -> NumberCells:
    return NumberCells(column.astype("str").str.replace(_SPREAD, "", regex=True))


def _scores(text: pd.DataFrame, models: Sequence[str], decimal: str | None, usual_decimal: str | None) -> pd.DataFrame:
    for name in models:
        if name not in text:
            raise unknown("model", name, text.columns)
    columns = {name: _numbers(text[name]) for name in dict.fromkeys(models or text.columns)}
    columns = {name: cells for name, cells in columns.items() if models or cells.is_number.any()}
    if columns and all(re.fullmatch(r"-?[0-9]*[.,][0-9]+", name) for name in columns) and not models:
        raise UserError("the file needs a row of model names; if they really are numbers, list them with --models")
    if not 2 <= len(columns) <= MAX_MODELS:
        raise UserError(f"{len(columns)} columns hold scores; a ranking takes 2 to {MAX_MODELS} models")
    for cells in columns.values():
        if not cells.is_number.all():
            raise UserError(f"{first_cell(cells.text[~cells.is_number])} is not a number; correct or empty the cell")
    marks = {mark for cells in columns.values() for mark in cells.decimal_marks}
    decimal = decimal or (marks.pop() if len(marks) == 1 else None)
    scores = pd.DataFrame({name: cells.values(decimal, usual_decimal) for name, cells in columns.items()}, text.index)
    if not models:
        _refuse_ids(scores)
    return scores


def _refuse_ids(scores: pd.DataFrame) -> None:
    """A column of ids or sizes would otherwise be ranked as a model, and win."""
    whole = (scores.isna() | (scores == scores.round())).all()
    largest = scores.loc[:, ~whole].max(axis=None) if not whole.all() else float("inf")
    for name in scores.columns[whole & (scores.median() > 2 * abs(largest))]:
        raise UserError(f"column {name!r} looks like ids or sizes; remove it, or list the models with --models")
