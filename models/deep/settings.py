"""One configuration of a neural baseline."""

from dataclasses import dataclass, fields
from typing import Self

from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.models.problem import Params

PATIENCE = 10
VALIDATION_FRACTION = 0.1
MAX_EPOCHS = 200


@dataclass(frozen=True)
class Settings:
    """The defaults lie inside the search space and suit tables that give only a few steps an epoch."""

    max_epochs: int = MAX_EPOCHS
    batch_size: int = 128
    learning_rate: float = 2e-3
    weight_decay: float = 1e-5
    dropout: float = 0.1
    embedding_dim: int = 16
    hidden_dim: int = 64
    layers: int = 2
    heads: int = 2
    feed_forward_dim: int = 64

    @classmethod
    def from_params(cls, params: Params) -> Self:
        names = [field.name for field in fields(cls)]
        for name in params:
            if name not in names:
                raise unknown("neural hyperparameter", name, names)
        return cls(**params)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and not (isinstance(value, int) and value >= 1):
                raise UserError(f"{field.name} must be a positive whole number, not {value!r}")
            if field.type is float and not (isinstance(value, int | float) and value >= 0):
                raise UserError(f"{field.name} must be a number of at least 0, not {value!r}")
        if self.dropout >= 1:
            raise UserError(f"dropout must be below 1, not {self.dropout}")
