"""Each column becomes a few fixed functions of its value. The network then weighs them, by column and kind."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.batch import NUMERIC
from tabpfn_mt.models.pfn.kernel.labels import Labels
from tabpfn_mt.models.pfn.scaling import Ranker, Scaler, soft_clip

VALUE, WHITENED, RANK, BENDS, RIPPLES, STEP, LEVEL, MISSING, PREDICTION, DIRECTION = range(10)
KINDS = 10
TRAITS = 8
# Cosines of the rank. With amplitudes that fall as 1/k, squared distances approach the distance in rank.
COSINE_KINDS = (RANK, BENDS, BENDS, RIPPLES, RIPPLES, RIPPLES)
COSINE_SIZES = (1.0, 1.2, 0.8, 1.0, 0.8, 0.67)


@dataclass
class Basis:
    """Fitted on context rows. `groups` gives each function's index in a flat (columns, KINDS) grid."""

    levels: Tensor
    scaler: Scaler
    ranker: Ranker
    whitening: Tensor
    numeric: Tensor
    thresholds: Tensor
    level_columns: Tensor
    level_codes: Tensor
    gappy: Tensor
    groups: Tensor
    mean: Tensor | float = 0.0
    varies: Tensor | float = 1.0

    @classmethod
    def fit(cls, x: Tensor, column_levels: tuple[int, ...], labels: Labels) -> tuple["Basis", Tensor, Tensor]:
        """The basis, its (tables, rows, functions) values on `x`, and (tables, columns, TRAITS) summaries."""
        levels = torch.tensor(column_levels, device=x.device)
        columns = torch.arange(len(levels), device=x.device)
        # The value of a two-level column already says all that its indicators would.
        indicators = torch.where(levels > 2, levels, 0)
        level_columns = columns.repeat_interleave(indicators)
        level_codes = (
            torch.arange(len(level_columns), device=x.device) - (indicators.cumsum(0) - indicators)[level_columns]
        )
        numeric, gappy = columns[levels == NUMERIC], columns[x.isnan().any(1).any(0)]
        parts = [(columns, VALUE), (columns, WHITENED), (numeric, RANK)]
        parts += [(numeric, kind) for kind in (*COSINE_KINDS, STEP)] + [(level_columns, LEVEL), (gappy, MISSING)]
        groups = torch.cat([index * KINDS + kind for index, kind in parts])

        known = _known(x, levels)
        scaler = Scaler.fit(known)
        z = soft_clip(scaler(known), 4)
        covariance = z.mT @ z / z.shape[1]
        # The ridge keeps directions that few rows happen to lack from being blown up.
        spread, axes = torch.linalg.eigh(covariance.double())
        spread = spread.clamp(min=0) + 1e-3 + (z.shape[2] / z.shape[1]) ** 2
        whitening = ((axes * spread.rsqrt()[:, None]) @ axes.mT).float()
        ranker, thresholds = Ranker.fit(x[..., numeric]), _best_thresholds(x[..., numeric], labels)
        basis = cls(levels, scaler, ranker, whitening, numeric, thresholds, level_columns, level_codes, gappy, groups)
        raw = basis(x)
        basis.mean = raw.mean(1, keepdim=True)
        basis.varies = ((raw - basis.mean).square().mean(1, keepdim=True) > 1e-7).float()
        return basis, (raw - basis.mean) * basis.varies, basis._traits(x, z, covariance)

    def __call__(self, x: Tensor) -> Tensor:
        z = soft_clip(self.scaler(_known(x, self.levels)), 4)
        rank = self.ranker(x[..., self.numeric])
        cosines = [size * (math.pi * k * rank).cos() for k, size in enumerate(COSINE_SIZES, 1)]
        parts = [
            z,
            soft_clip(z @ self.whitening, 3),
            0.7 * torch.special.ndtri(rank).nan_to_num(),
            torch.cat(cosines, 2).nan_to_num(),
            1.5 * (x[..., self.numeric] > self.thresholds),
            1.2 * (x[..., self.level_columns] == self.level_codes),
            2.0 * x[..., self.gappy].isnan(),
        ]
        return (torch.cat(parts, 2) - self.mean) * self.varies

    def _traits(self, x: Tensor, z: Tensor, covariance: Tensor) -> Tensor:
        distinct = 1 + (x.sort(1).values.diff(dim=1) > 0).sum(1)
        traits = [
            (self.levels != NUMERIC).expand_as(distinct),
            distinct.log() / 3,
            distinct / x.shape[1],
            x.isnan().float().mean(1).sqrt(),
            z.pow(3).mean(1).abs().log1p(),
            z.pow(4).mean(1).log1p() - 1.4,
            covariance.square().sum(1).log1p(),
            self.whitening.square().sum(1).log() / 3,
        ]
        return torch.stack(traits, 2)


def _best_thresholds(x: Tensor, labels: Labels) -> Tensor:
    """(tables, 1, columns): the cut of each column that best separates any one target."""
    ordered, order = x.nan_to_num(-torch.inf).mT.sort()  # (tables, columns, rows)
    rows, tables = x.shape[1], torch.arange(len(x), device=x.device)[:, None, None]
    below = torch.arange(1, rows, device=x.device)
    weights = labels.member * (labels.freedom.sqrt() / labels.count)[:, None]
    # A few columns at a time, to bound the memory.
    sums = (labels.values[tables, part[..., :-1]].cumsum(2) for part in order.split(32, 1))
    gains = torch.cat([(part.square() @ weights[:, None]).amax(3) for part in sums], 1) / (
        below * (rows - below) + rows
    )
    middles = (ordered[..., 1:] + ordered[..., :-1]) / 2
    usable = (ordered.diff() > 0) & middles.isfinite()
    return middles.gather(2, (gains * usable).argmax(2, keepdim=True)).mT


def _known(x: Tensor, levels: Tensor) -> Tensor:
    """A negative code is a category that the context lacks or has too rarely: present, but of no known value."""
    return x.masked_fill((levels != NUMERIC) & (x < 0), torch.nan)
