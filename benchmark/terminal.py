"""Printing for the commands. Names come from users, so nothing is read as markup."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from tabpfn_mt.reports.report import Report


def console(**settings: Any) -> Console:
    return Console(markup=False, emoji=False, highlight=False, **settings)


def say(line: str) -> None:
    console().print(line, soft_wrap=True)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for index, column in enumerate(columns):
        table.add_column(column, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    console().print(table)


def show_report(report: "Report") -> None:
    Console().print(report.leaderboard)
    say(f"Report: {report.index}")
