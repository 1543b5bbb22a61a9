"""A table of formatted cells, written as CSV, Markdown and booktabs LaTeX."""

import csv
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from tabpfn_mt.reports import escaping

Mark = Literal["bold", "underline"]
MISSING = "n/a"
LATEX_ROWS_PER_PAGE = 40
LATEX_WRAP_PAST = 45
_NUMERIC = re.compile(rf"(?:[-+<\d.,e%±†() ]|inf|{MISSING})*$")
_MARKDOWN_MARKS = {"bold": "**{}**", "underline": "<u>{}</u>", None: "{}"}
_LATEX_MARKS = {"bold": r"\textbf{{{}}}", "underline": r"\underline{{{}}}", None: "{}"}


def number(value: float, spec: str = ".3f") -> str:
    return MISSING if pd.isna(value) else format(value, spec)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Cell(NamedTuple):
    text: str
    mark: Mark | None = None


class Row(NamedTuple):
    heading: str
    cells: list[Cell]


@dataclass(frozen=True, eq=False)
class Table:
    """The index of `cells` is the first column, unless it is an unnamed row count. Columns may have two levels.

    `marks` are keyed by (row, column). `headings` holds the heading that goes above a row.
    """

    name: str
    caption: str
    cells: pd.DataFrame
    marks: Mapping[tuple[Hashable, Hashable], Mark] = field(default_factory=dict)
    headings: Mapping[Hashable, str] = field(default_factory=dict)
    footnote: str = ""
    folded: bool = False

    @property
    def _shows_index(self) -> bool:
        return self.cells.index.name is not None or not isinstance(self.cells.index, pd.RangeIndex)

    @cached_property
    def columns(self) -> list[tuple[str, str]]:
        """(group, name) of each column; the group is empty where there is none."""
        named = [column if isinstance(column, tuple) else ("", column) for column in self.cells.columns]
        first = [("", self.cells.index.name or "")] if self._shows_index else []
        return [(str(group), str(name)) for group, name in [*first, *named]]

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        groups = [(group, len(list(members))) for group, members in groupby(group for group, _ in self.columns)]
        return groups if any(group for group, _ in groups) else []

    @cached_property
    def rows(self) -> list[Row]:
        rows, columns = [], list(self.cells.columns)
        for label, values in zip(self.cells.index, self.cells.to_numpy(object), strict=True):
            cells = [Cell(str(value), self.marks.get((label, key))) for key, value in zip(columns, values, strict=True)]
            rows.append(Row(self.headings.get(label, ""), [Cell(str(label)), *cells] if self._shows_index else cells))
        return rows

    @cached_property
    def numeric(self) -> list[bool]:
        return [all(_NUMERIC.match(row.cells[i].text) for row in self.rows) for i in range(len(self.columns))]

    @property
    def _flat_header(self) -> list[str]:
        return [f"{group}: {name}" if group else name for group, name in self.columns]

    def markdown(self) -> str:
        lines = [[escaping.markdown(name) for name in self._flat_header]]
        lines.append(["---:" if numeric else "---" for numeric in self.numeric])
        for heading, cells in self.rows:
            if heading:
                lines.append([f"*{escaping.markdown(heading)}*", *[""] * (len(cells) - 1)])
            lines.append([_MARKDOWN_MARKS[mark].format(escaping.markdown(text)) for text, mark in cells])
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return (
            "\n\n".join(filter(None, [escaping.markdown(self.caption), grid, escaping.markdown(self.footnote)])) + "\n"
        )

    def latex(self) -> str:
        """One float for each page of rows, shrunk to the line width. It needs booktabs and graphicx."""
        starts = range(0, max(len(self.rows), 1), LATEX_ROWS_PER_PAGE)
        return "\\clearpage\n".join("".join(f"{line}\n" for line in self._latex_float(start)) for start in starts)

    def _latex_float(self, start: int) -> Iterator[str]:
        yield r"\begin{table}[htbp]\centering"
        caption = "Continued." if start else f"{self.caption} {self.footnote}".strip()
        yield rf"\caption{{{escaping.latex(caption)}}}" + ("" if start else rf"\label{{tab:{self.name}}}")
        yield r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield rf"\begin{{tabular}}{{{''.join(map(self._latex_alignment, range(len(self.columns))))}}}"
        yield r"\toprule"
        if groups := self.column_groups:
            yield (
                " & ".join(rf"\multicolumn{{{span}}}{{c}}{{{escaping.latex(name)}}}" for name, span in groups) + r" \\"
            )
            last = 0
            for name, span in groups:
                last += span
                if name:
                    yield rf"\cmidrule(lr){{{last - span + 1}-{last}}}"
        yield " & ".join(escaping.latex(name) for _, name in self.columns) + r" \\"
        yield r"\midrule"
        for heading, cells in self.rows[start : start + LATEX_ROWS_PER_PAGE]:
            if heading:
                yield rf"\addlinespace\multicolumn{{{len(cells)}}}{{l}}{{\emph{{{escaping.latex(heading)}}}}} \\"
            yield " & ".join(_LATEX_MARKS[mark].format(escaping.latex(text)) for text, mark in cells) + r" \\"
        yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table}")

    def _latex_alignment(self, column: int) -> str:
        if any(len(row.cells[column].text) > LATEX_WRAP_PAST for row in self.rows):
            return "p{20em}"
        return "r" if self.numeric[column] else "l"

    def write(self, folder: Path) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{self.name}.{suffix}" for suffix in ("csv", "md", "tex")]
        lines = [self._flat_header, *([cell.text for cell in row.cells] for row in self.rows)]
        with paths[0].open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(map(escaping.spreadsheet, line) for line in lines)
        paths[1].write_text(self.markdown(), encoding="utf-8")
        paths[2].write_text(self.latex(), encoding="utf-8")
        return paths
