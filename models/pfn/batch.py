"""Tables as the priors produce them and the networks read them."""

from dataclasses import dataclass

from torch import Tensor

NUMERIC = 0


@dataclass(frozen=True)
class Layout:
    """Levels per feature and classes per target; `NUMERIC` marks a numeric one. All tables of a batch share it."""

    levels: tuple[int, ...]
    classes: tuple[int, ...]


@dataclass(frozen=True)
class Batch:
    """Categories and classes are codes from 0, missing values are NaN. Rows before `context` show their labels."""

    x: Tensor  # (tables, rows, features)
    y: Tensor  # (tables, rows, targets)
    layout: Layout
    context: int
