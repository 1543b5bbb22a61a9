"""How real columns get recorded: skewed, rounded, floored at zero, coded as categories, left blank."""

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.batch import NUMERIC
from tabpfn_mt.models.pfn.prior.columns import cut, relabel, standardise
from tabpfn_mt.models.pfn.prior.draw import Draw


def sample_levels(draw: Draw, features: int, rows: int) -> tuple[int, ...]:
    share = draw.choice([0, 1, draw.number(0, 1)], [0.35, 0.15, 0.5])
    binary = draw.number(0, 1)
    levels = [
        NUMERIC
        if not draw.chance(share)
        else 2
        if draw.chance(binary)
        else draw.log_integer(3, draw.choice([4, 5, 12]))
        for _ in range(features)
    ]
    if share and draw.chance(0.2):
        levels[0] = draw.log_integer(8, max(8, min(100, rows // 3)))
    return tuple(levels)


def distort(draw: Draw, z: Tensor) -> Tensor:
    """Order-keeping changes of standardised columns. A table has its own taste for each."""
    tables, _, columns = z.shape

    def sometimes(changed: Tensor, plain: Tensor, rarity: float) -> Tensor:
        share = (draw.uniform(tables, 1, 1) * 1.1) ** rarity
        return torch.where(draw.coin(tables, 1, columns, probability=share), changed, plain)

    skew = draw.uniform(tables, 1, 1, low=0.2, high=1.4) * draw.uniform(tables, 1, columns, low=0.5, high=1.2)
    x = sometimes(z.tanh(), z, 12)
    x = sometimes(x.maximum(draw.normal(tables, 1, columns).clamp(-1, 1.2)), x, 10)
    x = standardise(sometimes((x.clamp(-5, 5) * skew).exp(), x, 3))
    step = draw.log_uniform(tables, 1, columns, low=0.15, high=1.3)
    return sometimes((x / step + draw.uniform(tables, 1, columns)).floor() * step, x, 4)


def record_features(draw: Draw, nodes: Tensor, levels: tuple[int, ...], rare_levels: bool) -> tuple[Tensor, Tensor]:
    """The recorded columns, and the standardised values through which they act on the targets."""
    tables, _, features = nodes.shape
    numbers = distort(draw, nodes)
    acting = torch.where(draw.coin(tables, 1, 1, probability=0.5), nodes, standardise(numbers).clamp(-6, 6))
    if not any(levels):
        return numbers, acting
    counts = [max(count, 2) for count in levels]
    evenness = draw.uniform(tables, 1, 1, low=-0.3, high=1.3).clamp(0, 1)
    codes = cut(draw, nodes, counts, 0, skew=2) if rare_levels else cut(draw, nodes, counts, evenness)
    own_effect = draw.normal(tables, max(counts), features).gather(1, codes.long())
    nominal_share = draw.uniform(tables, 1, 1, low=-0.2, high=1.4)
    effects = standardise(torch.where(draw.coin(tables, 1, features, probability=nominal_share), own_effect, codes))
    categorical = torch.tensor(levels, device=draw.device) != NUMERIC
    recorded = torch.where(categorical, relabel(draw, codes, counts, nominal_share + 0.2), numbers)
    return recorded, torch.where(categorical, effects.clamp(-4, 4), acting)


def blank_features(draw: Draw, x: Tensor, nodes: Tensor, scores: Tensor) -> Tensor:
    """Values go missing at random, for whole rows, by their own size or by a target."""
    tables, rows, features = x.shape
    causes = (nodes, scores[..., :1], draw.normal(tables, rows, 1))
    propensity = draw.normal(tables, rows, features)
    for cause in causes:
        propensity = propensity + cause * draw.normal(tables, 1, features) * draw.coin(tables, 1, 1, probability=0.35)
    affected = draw.coin(1, 1, features, probability=draw.number(0.1, 1))
    rate = draw.log_uniform(tables, 1, features, low=0.01, high=0.6)
    return x.masked_fill(affected & (standardise(propensity) < torch.special.ndtri(rate)), torch.nan)
