"""Standardising columns by the context rows alone."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Scaler:
    mean: Tensor  # (tables, 1, columns)
    std: Tensor  # 0 for a constant or empty column

    @classmethod
    def fit(cls, x: Tensor) -> "Scaler":
        mean = x.nanmean(1, keepdim=True).nan_to_num()
        std = (x - mean).square().nanmean(1, keepdim=True).nan_to_num().sqrt()
        return cls(mean, torch.where(std > 1e-6 * mean.abs(), std, 0))

    def __call__(self, x: Tensor) -> Tensor:
        """Z-scores, with 0 for missing values and constant columns."""
        return torch.where(self.std > 0, (x - self.mean) / self.std, 0).nan_to_num()


def soft_clip(z: Tensor, limit: float) -> Tensor:
    """Unchanged up to the limit and logarithmic beyond, so that outliers keep their order."""
    return z.clamp(-limit, limit) + z.sign() * (z.abs() - limit).clamp(min=0).log1p()


@dataclass(frozen=True)
class Ranker:
    ordered: Tensor  # (tables, columns, rows), missing values last
    count: Tensor  # (tables, 1, columns)

    @classmethod
    def fit(cls, x: Tensor) -> "Ranker":
        return cls(x.nan_to_num(torch.inf).mT.contiguous().sort().values, (~x.isnan()).sum(1, keepdim=True))

    def __call__(self, x: Tensor) -> Tensor:
        """Mid-ranks among the context's values, strictly between 0 and 1; NaN stays NaN."""
        values = x.mT.contiguous()
        both = torch.searchsorted(self.ordered, values) + torch.searchsorted(self.ordered, values, right=True)
        return ((both.mT + 1) / (2 * self.count + 2)).masked_fill(x.isnan(), torch.nan)
