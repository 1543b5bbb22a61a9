"""The options with which `compare` and `predict` read a user's table."""

import csv
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from tabpfn_mt.datasets.user_files import UserFile


class DecimalMark(Enum):
    POINT = "."
    COMMA = ","


Targets = Annotated[str, Option(help='The columns to predict, separated by commas. Quote one with a comma: "a, b".')]
Ignore = Annotated[str, Option(help="Columns to leave out.", show_default=False)]
Categorical = Annotated[str, Option(help="Columns that hold categories, whatever they look like.", show_default=False)]
Numeric = Annotated[str, Option(help="Columns that hold quantities, whatever they look like.", show_default=False)]
Sheet = Annotated[str | None, Option(help="The sheet of an xlsx file. Default: the one with the targets.")]
Decimal = Annotated[DecimalMark | None, Option(help="The decimal mark, where the file does not show it.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files. Default: UTF-8.")]


def column_names(listed: str) -> list[str]:
    return [
        name.strip() for row in csv.reader(listed.splitlines(), skipinitialspace=True) for name in row if name.strip()
    ]


def user_file(
    path: Path,
    targets: str,
    ignore: str,
    categorical: str,
    numeric: str,
    sheet: str | None,
    decimal: DecimalMark | None,
    encoding: str | None,
) -> "UserFile":
    from tabpfn_mt.datasets.user_files import UserFile

    return UserFile(
        path=path,
        targets=column_names(targets),
        ignore=column_names(ignore),
        categorical=column_names(categorical),
        numeric=column_names(numeric),
        sheet=sheet,
        decimal=decimal.value if decimal else None,
        encoding=encoding,
    )
