"""Reads CSV, TSV, xlsx, Parquet and ARFF files into a frame whose index says where each row stands in the file."""

import csv
import gzip
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import pandas as pd

from tabpfn_mt.datasets.errors import UserError, unknown

MAX_BYTES = 200_000_000
HEADER_SEARCH_ROWS = 30
DELIMITERS = ",;\t|"
TOTAL_WORD = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
TEXT_FORMATS = (".csv", ".tsv", ".txt", ".tab", ".data")
FORMATS = (*TEXT_FORMATS, ".xlsx", ".parquet", ".pq", ".arff")
Binary = IO[bytes] | gzip.GzipFile
NumberedRows = Iterable[tuple[int, list]]


@dataclass(frozen=True)
class Cells:
    """Text is still text here. `usual_decimal` is the mark that such a file is taken to use, if there is one."""

    frame: pd.DataFrame
    usual_decimal: str | None = "."
    declares_types: bool = False


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def open_bytes(path: Path) -> Binary:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def tidy(text: object) -> str:
    return unicodedata.normalize("NFC", str(text)).replace("\N{NO-BREAK SPACE}", " ").strip()


@contextmanager
def errors_name(path: Path) -> Iterator[None]:
    """Every library has its own exceptions for a damaged file. To the user they all mean the same."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise UserError(f"{path}: cannot be read: {cause}") from error


def read_cells(path: Path, expected: Collection[str], sheet: str | None = None, encoding: str | None = None) -> Cells:
    """The `expected` column names pick out the header row, and with it the delimiter or the sheet."""
    kind = format_of(path)
    if kind not in FORMATS:
        raise UserError(f"the name should end in one of {', '.join(FORMATS)}; save the table in one of these formats")
    with open_bytes(path) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"larger than the limit of {MAX_BYTES // 10**6} MB; use a sample of its rows")
    if kind == ".xlsx":
        cells = Cells(_read_workbook(content, expected, sheet))
    elif kind in TEXT_FORMATS:
        cells = _read_delimited(_decode(content, encoding), expected)
    else:
        frame = read_arff(_decode(content, encoding)) if kind == ".arff" else _read_parquet(content)
        frame = frame.set_axis(_names(frame.columns), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
        cells = Cells(frame, declares_types=kind == ".arff")
    if cells.frame.empty:
        raise UserError("holds no rows of data")
    return cells


def read_arff(text: str) -> pd.DataFrame:
    """Dense or sparse. Nominal attributes become categories."""
    import arff

    content = arff.load(io.StringIO(text, newline=None))
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    types = {
        name: "category" if isinstance(kind, list) else "str" if kind == "STRING" else "float64"
        for name, kind in content["attributes"]
    }
    return frame.astype(types).where(frame.notna())


def _read_parquet(content: bytes) -> pd.DataFrame:
    frame = pd.read_parquet(io.BytesIO(content))
    return frame.reset_index() if any(frame.index.names) else frame


def _decode(content: bytes, encoding: str | None) -> str:
    try:
        return content.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"line {line} is not {encoding or 'UTF-8'} text; save the file as UTF-8 or give its --encoding "
            "(Excel writes cp1252 or utf-16)"
        ) from error


def _split(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise UserError(f"line {line} has a stray or unclosed quote ({error})") from error


def _width(row: list) -> int:
    return max((position for position, cell in enumerate(row, 1) if tidy(cell)), default=0)


def _header_fit(row: list, expected: Collection[str]) -> tuple[int, int]:
    return len(set(map(tidy, row)) & set(expected)), _width(row)


def _best_header(rows: NumberedRows, expected: Collection[str]) -> tuple[tuple[int, int], int]:
    """How well the likeliest header fits, and its position among the rows."""
    fits = [_header_fit(row, expected) for _, row in islice(rows, HEADER_SEARCH_ROWS)] or [(0, 0)]
    found, width = max(fits)
    # A narrow row that names a column is a title; a later row that does so holds the name as a value.
    position = next((n for n, fit in enumerate(fits) if fit[0] == found and 2 * fit[1] > width), 0)
    return fits[position], position


def _read_delimited(text: str, expected: Collection[str]) -> Cells:
    delimiter = max(DELIMITERS, key=lambda mark: _best_header(_split(text, mark, strict=False), expected)[0])
    _, position = _best_header(_split(text, delimiter, strict=False), expected)
    frame = _under_header(list(_split(text, delimiter, strict=True))[position:], expected).rename_axis("line")
    return Cells(frame, usual_decimal=None if delimiter == ";" else ".")


def _read_workbook(content: bytes, expected: Collection[str], sheet: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    if sheet is not None and sheet not in sheets:
        raise unknown("sheet", sheet, sheets)
    rows = {
        name: list(enumerate(cells.to_numpy().tolist(), 1)) for name, cells in sheets.items() if sheet in (None, name)
    }
    headers = {name: _best_header(rows[name], expected) for name in rows}
    best = max(headers, key=lambda name: headers[name][0])
    (found, _), position = headers[best]
    rivals = [name for name, (fit, _) in headers.items() if found and fit[0] == found]
    if len(rivals) > 1:
        raise UserError(f"sheets {' and '.join(map(repr, rivals))} hold the same columns; choose one with --sheet")
    frame = _under_header(rows[best][position:], expected).rename_axis("row")
    # Cells that the workbook stores as numbers need no guess about their decimal mark.
    return frame.mask(frame == "").infer_objects()


def _under_header(rows: list[tuple[int, list]], expected: Collection[str]) -> pd.DataFrame:
    filled = [(line, row) for line, row in rows if any(tidy(cell).strip("-") for cell in row)]
    if not filled:
        return pd.DataFrame()
    (_, header), *body = filled
    if expected and not _header_fit(header, expected)[0]:
        hint = unknown("column", next(iter(expected)), filter(None, map(tidy, header)))
        raise UserError(f"{hint} (the file needs a row of column names)")
    named = _width(header)
    for line, row in body:
        if len(row) < named or _width(row[len(header) :]):
            raise UserError(f"line {line} has {len(row)} fields where the header has {named}")
    if body:
        _refuse_totals(*body[-1], others=[row for _, row in body[:-1]])
    # Joined exports repeat their header.
    data = {line: row[: len(header)] for line, row in body if row != header}
    frame = pd.DataFrame(list(data.values()), index=list(data), dtype=object).reindex(columns=range(len(header)))
    return frame.set_axis(_names(header), axis=1)


def _refuse_totals(line: int, last: list, others: list[list]) -> None:
    """Its sums would pass for one more case, and an extreme one."""
    position, word = next((position, tidy(cell)) for position, cell in enumerate(last) if tidy(cell))
    if TOTAL_WORD.fullmatch(word) and not any(row[position : position + 1] == [last[position]] for row in others):
        raise UserError(f"line {line} starts with {word!r}, so it sums up the rows above; remove it")


def _names(header: Iterable) -> list[str]:
    names = [tidy(cell) or f"unnamed {position}" for position, cell in enumerate(header, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(f"{count} columns are called {name!r}; the header needs a different name for each column")
    return names
