"""Puts a data frame's columns into the two types that a `Dataset` holds."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from tabpfn_mt.datasets.errors import unknown


def label(value: object) -> str:
    """A class's name. 3 and 3.0 are one class: readers turn whole numbers into floats when a cell is missing."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_category(column: pd.Series) -> pd.Series:
    """String levels, only those that occur, in an order that does not depend on the rows or the reader."""
    codes, values = column.factorize()
    labels = [label(value) for value in values.tolist()]
    levels = pd.Series(sorted(set(labels)), dtype="str")
    levels = pd.Index(levels[pd.to_numeric(levels, errors="coerce").sort_values(kind="stable").index])
    codes = np.append(levels.get_indexer(labels), -1)[codes]
    return pd.Series(pd.Categorical.from_codes(codes, levels), index=column.index, name=column.name)


def holds_numbers(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def typed(frame: pd.DataFrame, categorical: Collection[str] = ()) -> pd.DataFrame:
    """Numbers become `float64`; the `categorical` columns and everything else become categories."""
    columns = {
        str(name): column.astype("float64")
        if holds_numbers(column) and name not in categorical
        else as_category(column)
        for name, column in frame.items()
    }
    return pd.DataFrame(columns, index=frame.index)


def require_columns(frame: pd.DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name not in frame:
            raise unknown("column", name, map(str, frame))


def split_targets(frame: pd.DataFrame, targets: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Features and targets of the rows that have every target, without the levels that this leaves unused."""
    require_columns(frame, targets)
    complete = frame.dropna(subset=list(targets)).reset_index(drop=True)
    if len(complete) < len(frame):
        complete = typed(complete)
    return complete.drop(columns=list(targets)), complete[list(targets)]
