"""A user's own file as a dataset, named on the command line or in a preset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict

from tabpfn_mt.datasets.columns import require_columns, split_targets
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.openml_tables import load_mulan
from tabpfn_mt.datasets.readers import errors_name, read_cells, stem_of, tidy
from tabpfn_mt.datasets.user_table import Role, UserTable, as_text, interpret

__all__ = ["UserFile", "load_mulan"]


class UserFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    path: Path
    targets: list[str]
    name: str | None = None
    suite: str = "own"
    ignore: list[str] = []
    categorical: list[str] = []
    numeric: list[str] = []
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    def relative_to(self, folder: Path) -> Self:
        return self.model_copy(update={"path": folder / self.path.expanduser()})

    def _roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = {}
        told: dict[Role, list[str]] = {"ignored": self.ignore, "categorical": self.categorical, "numeric": self.numeric}
        for role, names in told.items():
            for name in map(tidy, names):
                if roles.setdefault(name, role) != role:
                    raise UserError(f"column {name!r} cannot be both {roles[name]} and {role}")
        return roles

    def read(self) -> UserTable:
        with errors_name(self.path):
            targets, roles = list(dict.fromkeys(map(tidy, self.targets))), self._roles()
            if not targets:
                raise UserError("name at least one target")
            for name in targets:
                if roles.get(name) == "ignored":
                    raise UserError(f"column {name!r} cannot be both a target and ignored")
            cells = read_cells(self.path, targets, self.sheet, self.encoding)
            require_columns(cells.frame, [*targets, *roles])
            return interpret(cells, targets, roles, self.decimal)

    def read_new_rows(
        self, path: Path, table: UserTable, keep: Sequence[str] = (), sheet: str | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The features of the rows to predict, read as those of `table` were, and the `keep` columns as text."""
        with errors_name(path):
            cells = read_cells(path, table.features, sheet, self.encoding)
            require_columns(cells.frame, keep)
            kept = pd.DataFrame({name: as_text(cells.frame[name]) for name in keep}, index=cells.frame.index)
            return table.features_of(cells), kept.reset_index(drop=True)

    def dataset(self, table: UserTable) -> Dataset:
        """The rows that have every target, since each model must be scored on the same ones."""
        X, Y = split_targets(table.frame, table.targets)
        if X.empty:
            raise UserError(f"{self.path}: no row has a value for every target")
        dropped = len(table.frame) - len(X)
        note = f"Without {dropped} rows that lack a target." if dropped else ""
        name = self.name or stem_of(self.path)
        return Dataset(name, self.suite, X, Y, name, credit=f"File {self.path.name}", note=note)

    def load(self) -> Dataset:
        return self.dataset(self.read())
