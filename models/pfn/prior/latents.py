"""The joint distribution behind a table: standardised nodes, some observed as features and some hidden."""

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.prior.columns import standardise
from tabpfn_mt.models.pfn.prior.draw import Draw
from tabpfn_mt.models.pfn.prior.scm import sample_scm
from tabpfn_mt.models.pfn.recipe import Prior


def sample_nodes(
    draw: Draw, prior: Prior, tables: int, rows: int, features: int, hidden: int
) -> tuple[Tensor, Tensor | None]:
    """Independent features have no hidden nodes, since those could not be predicted."""
    family = draw.choice(["graph", "factors", "clusters", "independent"], [0.27, 0.35, 0.18, 0.2])
    if family == "graph":
        return sample_scm(draw, prior, tables, rows, features, hidden)
    if family == "independent":
        uniform = draw.coin(tables, 1, 1, probability=0.5)
        shape = (tables, rows, features)
        return standardise(torch.where(uniform, draw.uniform(*shape), draw.normal(*shape))), None
    size = draw.log_integer(2, min(2 * features + 2, 40))
    if family == "factors":
        nodes = _measure(draw, draw.normal(tables, rows, size), features + hidden)
        return nodes[..., :features], nodes[..., features:]
    causes, cluster_values = _clusters(draw, tables, rows, size, hidden)
    nodes = _measure(draw, causes, features + hidden)
    by_cluster = draw.coin(tables, 1, 1, probability=0.6)
    return nodes[..., :features], torch.where(by_cluster, standardise(cluster_values), nodes[..., features:])


def _clusters(draw: Draw, tables: int, rows: int, size: int, hidden: int) -> tuple[Tensor, Tensor]:
    """Causes from a mixture whose parts differ in centre and shape, and values that depend on the part alone."""
    count = draw.log_integer(2, 16)
    member = (draw.normal(tables, 1, count) * 0.6 - draw.exponential(tables, rows, count).log()).argmax(2, True)

    def per_cluster(width: int) -> Tensor:
        return draw.normal(tables, count, width).gather(1, member.expand(-1, -1, width))

    noise = draw.normal(tables, rows, size)
    reshaping = draw.uniform(tables, 1, 1).square()
    noise = noise * (0.6 * reshaping * per_cluster(size)).exp() + reshaping * per_cluster(size) * noise.roll(1, 2)
    return noise + per_cluster(size) * draw.log_uniform(tables, 1, 1, low=0.25, high=3), per_cluster(hidden)


def _measure(draw: Draw, causes: Tensor, count: int) -> Tensor:
    """Noisy, partly non-linear measurements of common causes of unequal strength."""
    tables, rows, size = causes.shape
    strength = torch.arange(1, size + 1, device=draw.device)[:, None] ** -draw.uniform(tables, 1, 1, high=1.5)
    sparsity = draw.uniform(tables, 1, 1, high=2)
    loadings = draw.normal(tables, size, count) * (sparsity * draw.normal(tables, size, count)).exp() * strength
    signal = standardise(causes @ loadings)
    partner = signal.roll(1, 2)
    bent = torch.where(draw.coin(tables, 1, count, probability=0.5), (signal + partner * 0.3).abs(), signal * partner)
    bend = draw.coin(tables, 1, 1, probability=0.4) * draw.uniform(tables, 1, count) ** 3 * 2
    noise = draw.log_uniform(tables, 1, 1, low=0.05, high=2) * (0.6 * draw.normal(tables, 1, count)).exp()
    return standardise(signal + bend * bent + noise * draw.normal(tables, rows, count))
