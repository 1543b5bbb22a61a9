"""The one type that every source and suite produces."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

Kind = Literal["numeric", "categorical"]


def kind_of(column: pd.Series) -> Kind:
    return "categorical" if isinstance(column.dtype, pd.CategoricalDtype) else "numeric"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features `X` and targets `Y`, indexed 0..n-1.

    Column names are strings. A column is `float64`, or `category` with string levels. Features may have missing
    values; targets have none. `source` names the table it was made from: datasets that share one are not independent.
    """

    name: str
    suite: str
    X: pd.DataFrame
    Y: pd.DataFrame
    source: str
    credit: str = ""
    licence: str = ""
    note: str = ""

    @property
    def feature_kinds(self) -> dict[str, Kind]:
        return {name: kind_of(self.X[name]) for name in self.X}

    @property
    def target_kinds(self) -> dict[str, Kind]:
        return {name: kind_of(self.Y[name]) for name in self.Y}

    @cached_property
    def content_hash(self) -> str:
        digest = hashlib.sha256()
        for frame in (self.X, self.Y):
            digest.update(json.dumps([len(frame), list(frame)]).encode())
            for _, column in frame.items():
                if kind_of(column) == "categorical":
                    digest.update(json.dumps(list(column.cat.categories)).encode())
                    column = column.cat.codes
                digest.update(column.isna().to_numpy().tobytes())
                digest.update(column.fillna(0).to_numpy("<f8").tobytes())
        return digest.hexdigest()
