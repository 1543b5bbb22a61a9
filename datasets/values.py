"""Reads numbers and dates out of text cells, and stops where a cell could mean two things."""

import re

import pandas as pd

from tabpfn_mt.datasets.errors import UserError

MISSING = {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"}
# These are labels in a column of text, and gaps in a column of numbers.
MISSING_NUMBER = MISSING | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "None", "none", "na", "#DIV/0!", "#VALUE!"}
GROUP_MARK = {".": ",", ",": "."}
DATE_FORMATS = (
    "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d.%m.%y",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y",
)  # fmt: skip
TIME_FORMATS = ("", " %H:%M", " %H:%M:%S")


def first_cell(cells: pd.Series) -> str:
    return f"{cells.index.name} {cells.index[0]}, column {cells.name!r}: {cells.iloc[0]!r}"


def _bare(text: pd.Series) -> pd.Series:
    """Without currency or percent signs, and with one kind of minus, space and apostrophe; (5) and 5- are -5."""
    return (
        text.str.replace("\N{MINUS SIGN}", "-")
        .str.replace("[\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]", " ", regex=True)
        .str.replace(r"^\((.*)\)$|^([^-]+)-$", r"-\1\2", regex=True)
        .str.replace(r"^([-+]?)[$€£¥] ?| ?[$€£¥%]$", r"\1", regex=True)
        .str.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )


def _fits(bare: pd.Series, decimal: str) -> pd.Series:
    point, group = re.escape(decimal), f"[ '{GROUP_MARK[decimal]}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return bare.str.fullmatch(rf"[-+]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?")


class NumberCells:
    """A column's text, and which of its cells are numbers under each decimal mark."""

    def __init__(self, text: pd.Series) -> None:
        self.text = text[~text.isin(MISSING_NUMBER)].dropna()
        self.bare = _bare(self.text)
        self.fits = {decimal: _fits(self.bare, decimal) for decimal in GROUP_MARK}
        self.is_number = self.fits["."] | self.fits[","]

    @property
    def decimal_marks(self) -> set[str]:
        """The marks that some cell proves: 1,5 does and 1,500 does not."""
        return {mark for mark, other in GROUP_MARK.items() if (self.fits[mark] & ~self.fits[other]).any()}

    @property
    def are_codes(self) -> bool:
        """Postcodes and the like: whole numbers whose leading zeros matter."""
        return bool(self.text.str.fullmatch("[0-9]+").all() and self.text.str.fullmatch("0[0-9]+").any())

    def values(self, file_decimal: str | None, usual_decimal: str | None) -> pd.Series:
        if not self.is_number.all():
            raise UserError(
                f"{first_cell(self.text[~self.is_number])} is not a number; correct or empty the cell, "
                "or name the column in --categorical or --ignore"
            )
        decimal = self._decimal(file_decimal, usual_decimal)
        digits = self.bare.str.replace(f"[ '{GROUP_MARK[decimal]}]", "", regex=True).str.replace(decimal, ".")
        values = digits.astype("float64")
        return values.where(~self.text.str.contains("%", regex=False), values / 100)

    def _decimal(self, file_decimal: str | None, usual_decimal: str | None) -> str:
        marks = self.decimal_marks
        if len(marks) > 1:
            rarer = min(marks, key=lambda mark: self.fits[mark].sum())
            odd = self.text[~self.fits[GROUP_MARK[rarer]]]
            raise UserError(f"{first_cell(odd)} has another decimal mark than the rest of its column; use one mark")
        if decided := (marks.pop() if marks else file_decimal):
            return decided
        doubtful = self.text[self.bare.str.contains("," if usual_decimal else "[.,]")]
        if len(doubtful):
            raise UserError(f"{first_cell(doubtful)} could hold decimals or thousands; give --decimal . or --decimal ,")
        return "."


def days(moments: pd.Series) -> pd.Series:
    return (pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def read_dates(text: pd.Series, known_format: str | None = None) -> tuple[pd.Series, str] | None:
    """Days since 1970 and the format that gave them, or None if some cell is no date."""
    text = text[~text.isin(MISSING_NUMBER)].dropna()
    if not text.str.match(r"\w+[-/. ]\w+[-/., ]+[0-9]").all():
        return None
    readings = {}
    iso = ["ISO8601"] if text.str.match("[0-9]{4}").all() else []
    for candidate in iso or [date + time for date in DATE_FORMATS for time in TIME_FORMATS]:
        moments = pd.to_datetime(text, format=candidate, errors="coerce", utc=True)
        if moments.notna().all():
            readings[candidate] = days(moments)
    if not readings:
        return None
    if known_format in readings:
        return readings[known_format], known_format
    chosen, values = next(iter(readings.items()))
    for other in readings.values():
        if (other != values).any():
            raise UserError(
                f"{first_cell(text[other != values])} could be day/month or month/day; write dates as 2024-01-31, "
                "or name the column in --categorical or --ignore"
            )
    return values, chosen
