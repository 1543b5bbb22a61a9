"""The settings that decide a score, and the limits that only decide whether a cell may finish."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

TuningMetric = Literal["log_loss", "roc_auc", "accuracy", "f1"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Protocol(Settings):
    """`seeds` is a count. With `trials = 0` every model runs with its defaults."""

    folds: int = Field(default=5, ge=2, le=100)
    seeds: int = Field(default=3, ge=1, le=1000)
    trials: int = Field(default=25, ge=0, le=10_000)
    inner_folds: int = Field(default=3, ge=2, le=100)
    tuning: Literal["racing", "random"] = "racing"
    tuning_metric: TuningMetric = "log_loss"
    default_first: bool = True
    stack_values: int = Field(default=500_000, ge=0)


class Limits(Settings):
    """Per cell. Without `memory_gb` a worker may take nine tenths of its machine's memory."""

    minutes: float = Field(default=360, gt=0)
    memory_gb: float | None = Field(default=None, gt=0)
