"""Leaderboards for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from tabpfn_mt.reports.escaping import one_line
from tabpfn_mt.reports.page import Note
from tabpfn_mt.reports.table import Table

SHORT_NAME = 24
GAP = 2


@dataclass(frozen=True)
class _Fitted:
    """A table too wide for the terminal comes in parts, each with the first column, so that no number is broken."""

    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.table.caption)
        least = [self._least_width(index) for index in range(len(self.table.columns))]
        parts = [[0]]
        for index in range(1, len(least)):
            if len(parts[-1]) > 1 and sum(least[each] + GAP for each in parts[-1]) + least[index] > options.max_width:
                parts.append([0])
            parts[-1].append(index)
        for part in parts:
            yield self._grid(self._widened({index: least[index] for index in part}, options.max_width))
            yield Text(f"{self.table.footnote}\n" if part is parts[-1] and self.table.footnote else "")

    def _texts(self, index: int) -> list[str]:
        return [one_line(row.cells[index].text) for row in self.table.rows]

    def _least_width(self, index: int) -> int:
        """A number wraps before its rank, which reads better than a short name broken in two."""
        texts = self._texts(index)
        pieces = " ".join([*self.table.columns[index], *texts]).split() + texts * (not self.table.numeric[index])
        return min(max(map(cell_len, pieces), default=1), SHORT_NAME)

    def _widened(self, least: dict[int, int], room: int) -> dict[int, int]:
        """Spare room goes to names, then to numbers, then to headings; among each, first to those that lack least."""
        widths = dict(least)
        for texts in (self._texts, lambda index: self.table.columns[index]):
            lack = {index: max(map(cell_len, texts(index)), default=0) - width for index, width in widths.items()}
            for _, wanted, index in sorted((self.table.numeric[each], lack[each], each) for each in widths):
                widths[index] += max(0, min(wanted, room - sum(widths.values()) - GAP * (len(widths) - 1)))
        return widths

    def _grid(self, widths: dict[int, int]) -> RichTable:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index, width in widths.items():
            group, name = self.table.columns[index]
            # Folded and never cut short, so that a narrow terminal cannot show a wrong number.
            grid.add_column(
                Text(f"{one_line(group)}\n{one_line(name)}".strip()),
                justify="right" if self.table.numeric[index] else "left",
                overflow="fold",
                width=width,
            )
        for row in self.table.rows:
            grid.add_row(
                *(Text(one_line(row.cells[index].text), style=row.cells[index].mark or "") for index in widths)
            )
        return grid


def leaderboard(tables: Sequence[Table], notes: Sequence[Note]) -> RenderableType:
    lines = [Text(one_line(note.text), style="yellow" if note.warning else "") for note in notes]
    return Group(*map(_Fitted, tables), *lines)
