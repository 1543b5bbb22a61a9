"""A data frame's columns, whatever their types, as the numbers and codes that the networks read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.pfn.batch import NUMERIC

NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
MOMENTS = {"datetime64", "datetime", "date", "period"}
DURATIONS = {"timedelta64", "timedelta"}
# A column keeps its most frequent levels, up to an equal part of the table's allowance within these bounds.
FEW_LEVELS, MOST_LEVELS, LEVELS_PER_TABLE = 16, 256, 4096


def content(column: pd.Series) -> str:
    """Whether a column holds "numbers", "moments", "durations" or "levels"."""
    inferred = types.infer_dtype(column, skipna=True)
    if inferred == "complex":
        raise UserError(f"Complex data not supported: column {column.name!r}")
    kinds = {"numbers": NUMBERS, "moments": MOMENTS, "durations": DURATIONS}
    return next((kind for kind, names in kinds.items() if inferred in names), "levels")


def as_floats(column: pd.Series, kind: str = "numbers") -> np.ndarray:
    if column.isna().all():
        return np.full(len(column), np.nan)
    try:
        if kind == "moments":
            moments = column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
            column = pd.to_datetime(moments, utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")
        if kind != "numbers":
            column = pd.to_timedelta(column).dt.total_seconds()
        return pd.to_numeric(column).to_numpy("float64", na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise UserError(f"column {column.name!r} should hold {kind}: {str(error).splitlines()[0]}") from error


def sorted_levels(column: pd.Series) -> pd.Index:
    """The values that occur: in a category's declared order, else by value, else by their text."""
    present = column.dropna().drop_duplicates()
    try:
        return pd.Index(present.sort_values())
    except TypeError:
        return pd.Index(present.sort_values(key=lambda values: values.map(str)))


@dataclass(frozen=True)
class Standardiser:
    """Applied in float64: timestamps and other large values would lose their differences in float32."""

    mean: float
    std: float

    @classmethod
    def fit(cls, values: np.ndarray) -> "Standardiser":
        finite = values[np.isfinite(values)]
        if len(finite) == 0 or finite.min() == finite.max():
            return cls(float(finite[0]) if len(finite) else 0.0, 0.0)
        size = np.abs(finite).max()
        return cls(float(size * (finite / size).mean()), float(size * (finite / size).std()))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / (self.std or 1)


@dataclass(frozen=True)
class NumberColumn:
    kind: str
    standardise: Standardiser
    lowest: float
    highest: float
    levels: int = NUMERIC

    @classmethod
    def fit(cls, column: pd.Series, kind: str) -> "NumberColumn":
        values = as_floats(column, kind)
        finite = values[np.isfinite(values)]
        return cls(kind, Standardiser.fit(values), *((finite.min(), finite.max()) if len(finite) else (0, 0)))

    def __call__(self, column: pd.Series) -> np.ndarray:
        values = np.nan_to_num(as_floats(column, self.kind), nan=np.nan, neginf=self.lowest, posinf=self.highest)
        return self.standardise(values).clip(-1e6, 1e6)


@dataclass(frozen=True)
class LevelColumn:
    known: pd.Index

    @classmethod
    def fit(cls, column: pd.Series, most: int) -> "LevelColumn":
        known = sorted_levels(_hashable(column)).astype(object)
        if len(known) > FEW_LEVELS:
            codes = cls(known)(column)
            counts = np.bincount(codes[codes >= 0].astype(int), minlength=len(known))
            frequent = np.argsort(-counts, kind="stable")[:most]
            # Where no level repeats, the column is an identifier.
            known = known[np.sort(frequent)] if counts.max() > 1 else known[:0]
        return cls(known)

    @property
    def levels(self) -> int:
        # With three or more, the network gives each level an indicator, which tells it from the other values, coded -1.
        return 2 if len(self.known) == 2 else max(3, len(self.known))

    def __call__(self, column: pd.Series) -> np.ndarray:
        codes = self.known.get_indexer(pd.Index(_hashable(column), dtype=object))
        return np.where(column.isna(), np.nan, codes)


def _hashable(column: pd.Series) -> pd.Series:
    def text_of_containers(value: Any) -> Any:
        return value if types.is_scalar(value) else str(value)

    return column.map(text_of_containers) if column.dtype == object else column


class FeatureEncoder:
    """Fitted on training rows. Columns that are the same in all of them are left out."""

    def __init__(self, X: pd.DataFrame) -> None:
        kinds = [content(column) for _, column in X.items()]
        most = int(np.clip(LEVELS_PER_TABLE // max(1, kinds.count("levels")), FEW_LEVELS, MOST_LEVELS))
        self.columns: dict[int, NumberColumn | LevelColumn] = {}
        for position, ((_, column), kind) in enumerate(zip(X.items(), kinds, strict=True)):
            encoder = LevelColumn.fit(column, most) if kind == "levels" else NumberColumn.fit(column, kind)
            if len(np.unique(encoder(column))) > 1:
                self.columns[position] = encoder

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(encoder.levels for encoder in self.columns.values()) or (NUMERIC,)

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        encoded = np.zeros((len(X), len(self.levels)), np.float32)
        for index, (position, encoder) in enumerate(self.columns.items()):
            encoded[:, index] = encoder(X.iloc[:, position])
        return encoded
