"""Decides what each column of a user's file is, and reads a second file in the same way."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from tabpfn_mt.datasets.builders import MAX_CLASSES
from tabpfn_mt.datasets.columns import as_category, holds_numbers, label
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.readers import Cells, tidy
from tabpfn_mt.datasets.values import MISSING, NumberCells, days, first_cell, read_dates

Role = Literal["numeric", "categorical", "ignored"]
IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|index|key|row|no\.?|nr\.?)|id[\W_].*|unnamed:? \d+)|.*[a-z]I[dD]")
# A column with this share of numbers is taken as numbers with faulty cells, not as text.
NUMBER_SHARE = 0.8
# Text that differs in this share of at least this many rows names the rows; it does not group them.
DISTINCT_SHARE, DISTINCT_ROWS = 0.9, 20


@dataclass(frozen=True)
class Column:
    role: Role
    reason: str = ""
    date_format: str | None = None
    declared: bool = False


def as_text(column: pd.Series) -> pd.Series:
    """Without the cells that the file itself marks as missing."""
    present = column.dropna()
    return pd.Series([tidy(label(cell)) for cell in present.tolist()], present.index, "str", column.name)


class ColumnReader:
    """Reads the columns of one file. They share a decimal mark unless one proves that it has its own."""

    def __init__(self, cells: Cells, decimal: str | None) -> None:
        self.frame, self.usual_decimal, self.declares_types = cells.frame, cells.usual_decimal, cells.declares_types
        self.numbers = {name: NumberCells(as_text(self.frame[name])) for name in self.frame if self._is_text(name)}
        proven = {mark for column in self.numbers.values() if _mostly(column) for mark in column.decimal_marks}
        self.decimal = decimal or (proven.pop() if len(proven) == 1 else None)

    def _is_text(self, name: str) -> bool:
        column = self.frame[name]
        return not (holds_numbers(column) or column.dtype.kind in "Mm")

    def labels(self, name: str, declared: bool) -> pd.Series:
        """NA may be Namibia: in a column declared categorical, only an empty cell is missing."""
        text = as_text(self.frame[name])
        text = text[~text.isin({""} if declared or self.frame[name].dtype == "category" else MISSING)]
        return as_category(text.str.replace(r"^(-?[0-9]+)[.,]00?$", r"\1", regex=True).reindex(self.frame.index))

    def quantities(self, name: str, date_format: str | None = None) -> tuple[pd.Series, str | None]:
        """The column as numbers, and its date format if it holds dates."""
        column = self.frame[name]
        if column.dtype.kind == "M":
            return days(column), "ISO8601"
        if column.dtype.kind == "m":
            return column / pd.Timedelta(days=1), None
        if name not in self.numbers:
            values = column.astype("float64")
        elif dates := self._dates(name, date_format):
            return dates[0].reindex(column.index), dates[1]
        else:
            values = self.numbers[name].values(self.decimal, self.usual_decimal).reindex(column.index)
        if np.isinf(values).any():
            raise UserError(
                f"{first_cell(as_text(self.frame[name])[np.isinf(values)])} is not finite; correct or empty the cell"
            )
        return values, None

    def _dates(self, name: str, date_format: str | None = None) -> tuple[pd.Series, str] | None:
        cells = self.numbers[name]
        return None if cells.is_number.all() else read_dates(cells.text, date_format)

    def holds_quantities(self, name: str) -> bool:
        if name not in self.numbers:
            return True
        cells = self.numbers[name]
        if self.frame[name].dtype == "category" or cells.text.empty or cells.are_codes:
            return False
        if cells.is_number.all() or self._dates(name):
            return True
        return _mostly(cells) and (cells.text.nunique() > MAX_CLASSES or bool(cells.decimal_marks))


def _mostly(cells: NumberCells) -> bool:
    return len(cells.text) > 0 and bool(cells.is_number.mean() >= NUMBER_SHARE)


def _whole(values: pd.Series) -> bool:
    return bool((values.dropna() % 1 == 0).all())


def _is_identifier(name: str, values: pd.Series) -> bool:
    present = values.dropna()
    if values.dtype == "category":
        return len(present) >= DISTINCT_ROWS and present.nunique() >= DISTINCT_SHARE * len(present)
    counts_rows = len(present) >= DISTINCT_ROWS and np.array_equal(values - values.iloc[0], np.arange(len(values)))
    is_named = bool(IDENTIFIER_NAME.fullmatch(name)) and present.is_unique and _whole(present)
    return is_named or (counts_rows and values.iloc[0] in (0, 1))


def _read_declared(reader: ColumnReader, name: str, role: Role) -> tuple[Column, pd.Series | None]:
    if role == "ignored":
        return Column(role, "as asked"), None
    if role == "categorical":
        return Column(role, declared=True), reader.labels(name, declared=True)
    values, date_format = reader.quantities(name)
    return Column(role, "dates" if date_format else "", date_format), values


def _read_inferred(reader: ColumnReader, name: str, is_target: bool) -> tuple[Column, pd.Series | None]:
    if reader.holds_quantities(name):
        column, values = _read_declared(reader, name, "numeric")
    else:
        column, values = Column("categorical"), reader.labels(name, declared=False)
    assert values is not None
    is_plain_number = column.role == "numeric" and not column.date_format
    if is_target:
        if is_plain_number and not reader.declares_types and _whole(values) and values.nunique() <= MAX_CLASSES:
            return Column("categorical"), as_category(values)
        return column, values
    if values.nunique() < 2 and values.isna().nunique() < 2:
        return Column("ignored", "constant" if values.nunique() else "empty"), None
    if not column.date_format and _is_identifier(name, values):
        return Column("ignored", "identifier or free text"), None
    return column, values


@dataclass(frozen=True, eq=False)
class UserTable:
    """`frame` is typed as in `Dataset`, but its targets may have gaps."""

    frame: pd.DataFrame
    columns: Mapping[str, Column]
    targets: list[str]
    decimal: str | None

    @property
    def features(self) -> list[str]:
        return [name for name in self.frame if name not in self.targets]

    def summary(self) -> list[str]:
        """One line for the targets and one for each role."""
        groups: dict[str, list[str]] = {"targets": [], "numeric": [], "categorical": [], "ignored": []}
        for name, column in self.columns.items():
            groups["targets" if name in self.targets else column.role].append(self._describe(name))
        return [f"{group}: {', '.join(names) or 'none'}" for group, names in groups.items()]

    def _describe(self, name: str) -> str:
        column, values = self.columns[name], self.frame.get(name)
        remarks = [column.reason] if column.reason else []
        if name in self.targets:
            remarks.append(f"{self.frame[name].nunique()} classes" if column.role == "categorical" else "numeric")
        if values is not None and values.hasnans:
            remarks.append(f"{values.isna().sum()} missing")
        return f"{name} ({', '.join(remarks)})" if remarks else name

    def features_of(self, cells: Cells) -> pd.DataFrame:
        """Another file's features, each read as it was here."""
        absent = [name for name in self.features if name not in cells.frame]
        if absent:
            raise UserError(f"lacks the training columns {', '.join(map(repr, absent))}; add them, or --ignore them")
        reader = ColumnReader(Cells(cells.frame[self.features], cells.usual_decimal), None)
        reader.decimal = reader.decimal or self.decimal
        features = {}
        for name in self.features:
            column = self.columns[name]
            if column.role == "numeric":
                features[name], date_format = reader.quantities(name, column.date_format)
                if bool(date_format) != bool(column.date_format) and features[name].notna().any():
                    raise UserError(f"column {name!r} holds dates in one file and plain numbers in the other")
            else:
                features[name] = _spelt_as(reader.labels(name, column.declared), self.frame[name].cat.categories)
        return pd.DataFrame(features).reset_index(drop=True)


def _spelt_as(labels: pd.Series, levels: pd.Index) -> pd.Series:
    """A spreadsheet saves True as TRUE and 007 as 7. Such a label is the known one, not a new category."""

    def key(text: str) -> str:
        return text.casefold().lstrip("0")

    known = {key(level): level for level in levels}
    return as_category(
        labels.astype(object).map(
            lambda text: text if text in levels else known.get(key(text), text), na_action="ignore"
        )
    )


def interpret(cells: Cells, targets: Collection[str], roles: Mapping[str, Role], decimal: str | None) -> UserTable:
    reader = ColumnReader(cells, decimal)
    columns, values = {}, {}
    for name in cells.frame:
        if name in roles:
            columns[name], column = _read_declared(reader, name, roles[name])
        else:
            columns[name], column = _read_inferred(reader, name, name in targets)
        if column is not None:
            values[name] = column
    table = UserTable(pd.DataFrame(values).reset_index(drop=True), columns, list(targets), reader.decimal)
    for name in targets:
        if values[name].isna().all():
            raise UserError(f"target {name!r} has no values")
        if name not in roles and values[name].dtype == "category" and _is_identifier(name, values[name]):
            raise UserError(f"target {name!r} has a different text in nearly every row, so it has no classes to learn")
    if not table.features:
        raise UserError(f"no column is left to predict from ({table.summary()[-1]})")
    return table
