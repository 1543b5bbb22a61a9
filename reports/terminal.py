"""Leaderboards for the terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from tabpfn_mt.reports.escaping import one_line
from tabpfn_mt.reports.page import Note
from tabpfn_mt.reports.table import Table

SHORT_NAME = 24


def _rendered(table: Table) -> Iterator[RenderableType]:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), collapse_padding=True)
    for index, ((group, name), numeric) in enumerate(zip(table.columns, table.numeric, strict=True)):
        # Folded and never cut short, so that a narrow terminal cannot show a wrong number.
        grid.add_column(
            Text(f"{one_line(group)}\n{one_line(name)}".strip()),
            justify="right" if numeric else "left",
            overflow="fold",
            # A number wraps before its rank, which reads better than a name broken in two.
            no_wrap=not numeric and all(len(row.cells[index].text) <= SHORT_NAME for row in table.rows),
        )
    for row in table.rows:
        grid.add_row(*(Text(one_line(cell.text), style=cell.mark or "") for cell in row.cells))
    yield from (Text(table.caption), grid)
    yield Text(f"{table.footnote}\n" if table.footnote else "")


def leaderboard(tables: Sequence[Table], notes: Sequence[Note]) -> RenderableType:
    lines = [Text(one_line(note.text), style="yellow" if note.warning else "") for note in notes]
    return Group(*(part for table in tables for part in _rendered(table)), *lines)
