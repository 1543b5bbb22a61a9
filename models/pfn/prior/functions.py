"""Random functions of the observed features: linear, additive, small networks, products, trees and surfaces."""

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.prior.columns import standardise
from tabpfn_mt.models.pfn.prior.draw import Draw

# Each target gets this many scores, so that its classes need not lie along one direction.
SCORES = 3
TREES, DEPTH, UNITS, PRODUCTS, DIRECTIONS = 6, 4, 12, 6, 3


def sample_functions(draw: Draw, x: Tensor, targets: int, surfaces: bool) -> Tensor:
    """(tables, rows, targets * SCORES) standardised scores. A target is mostly of one family, with some of others."""
    tables = len(x)
    relevance = _relevance(draw, tables, targets, x.shape[2])
    families = [_linear, _additive, _network, _products, _trees] + [_surface] * surfaces
    scores = torch.stack([standardise(family(draw, x[:, None], relevance).flatten(0, 1)) for family in families], -1)
    preference = -draw.exponential(tables * targets, 1, 1, len(families)).log()
    weights = (preference * draw.log_uniform(tables * targets, 1, 1, 1, low=0.7, high=10)).softmax(-1)
    mixed = standardise((scores * weights).sum(-1))
    return mixed.unflatten(0, (tables, targets)).transpose(1, 2).flatten(2)


def _relevance(draw: Draw, tables: int, targets: int, features: int) -> Tensor:
    """(tables, targets, features, 1) weights of unit length, from dense to sparse, partly shared by the targets."""
    shared = draw.uniform(tables, 1, 1)
    merit = shared.sqrt() * draw.normal(tables, 1, features) + (1 - shared).sqrt() * draw.normal(
        tables, targets, features
    )
    most = draw.log_uniform(tables, targets, 1, low=1.5, high=3 * features + 2)
    used = merit.argsort(-1, descending=True).argsort(-1) < most
    weights = (merit * draw.uniform(tables, targets, 1).square() * 2).exp() * used
    return (weights / weights.norm(dim=-1, keepdim=True))[..., None]


def _project(draw: Draw, x: Tensor, relevance: Tensor, outputs: int) -> Tensor:
    return x @ (relevance * draw.normal(*relevance.shape[:3], outputs))


def _linear(draw: Draw, x: Tensor, relevance: Tensor) -> Tensor:
    # Sums and counts have weights of equal size.
    weights = draw.normal(*relevance.shape[:3], SCORES)
    return x @ (
        relevance * torch.where(draw.coin(*relevance.shape[:2], 1, 1, probability=0.3), weights.sign(), weights)
    )


def _additive(draw: Draw, x: Tensor, relevance: Tensor) -> Tensor:
    shape = (len(x), 1, 1, x.shape[3])
    shifted = x + 0.7 * draw.normal(*shape)
    waves = (x * draw.log_uniform(*shape, low=0.5, high=4) + 3 * draw.normal(*shape)).sin()
    shapes = (0.5 * x, shifted.relu() * 1.5, shifted.sign(), waves)
    sizes = draw.exponential(len(shapes), *relevance.shape[:2], 1, 1)
    return sum(size * _project(draw, part, relevance, SCORES) for size, part in zip(sizes, shapes, strict=True))  # type: ignore[return-value]


def _network(draw: Draw, x: Tensor, relevance: Tensor) -> Tensor:
    lead = relevance.shape[:2]
    inputs = _project(draw, x, relevance, UNITS) * draw.log_uniform(*lead, 1, 1, low=0.5, high=3)
    activation = draw.choice([torch.tanh, torch.relu, torch.abs, torch.sin])
    units = activation(inputs + draw.normal(*lead, 1, UNITS))
    return units @ (draw.normal(*lead, UNITS, SCORES) * _decay(draw, lead, UNITS)[..., None])


def _surface(draw: Draw, x: Tensor, relevance: Tensor) -> Tensor:
    """A smooth random function of one to three oblique directions, as a sum of waves."""
    lead = relevance.shape[:2]
    directions = standardise(_project(draw, x, relevance, DIRECTIONS).flatten(0, 1)).unflatten(0, lead)
    used = torch.arange(DIRECTIONS, device=draw.device) <= draw.indices(DIRECTIONS, *lead, 1, 1)
    frequencies = draw.normal(*lead, DIRECTIONS, UNITS) * draw.log_uniform(*lead, 1, 1, low=0.4, high=1.6)
    waves = ((directions * used) @ frequencies + draw.uniform(*lead, 1, UNITS, high=2 * torch.pi)).sin()
    return waves @ draw.normal(*lead, UNITS, SCORES)


def _products(draw: Draw, x: Tensor, relevance: Tensor) -> Tensor:
    lead = relevance.shape[:2]
    single = _choose(draw, x, relevance, 2 * PRODUCTS)
    factors = torch.where(draw.coin(*lead, 1, 1, probability=0.7), single, _project(draw, x, relevance, 2 * PRODUCTS))
    left, right = (factors + draw.normal(*lead, 1, 2 * PRODUCTS) * draw.uniform(*lead, 1, 1, high=2)).chunk(2, -1)
    return (left * right) @ (draw.normal(*lead, PRODUCTS, SCORES) * _decay(draw, lead, PRODUCTS)[..., None])


def _trees(draw: Draw, x: Tensor, relevance: Tensor) -> Tensor:
    """Sums of trees with one split per level. Some are rules: a single leaf differs from the rest."""
    lead, rows = relevance.shape[:2], x.shape[2]
    values = _choose(draw, x, relevance, TREES * DEPTH)
    above = values > values.gather(2, draw.indices(rows, *lead, 1, TREES * DEPTH)) * 0.8
    level = torch.arange(DEPTH, device=draw.device)
    bits = 2**level * (level <= draw.indices(DEPTH, *lead, 1, 1, 1))
    leaf = (above.unflatten(3, (TREES, DEPTH)) * bits).sum(-1)  # (tables, targets, rows, trees)
    rule = draw.coin(*lead, 1, 1, probability=0.4)
    leaf = torch.where(rule, (leaf == leaf[:, :, :1]).long(), leaf) + 2**DEPTH * torch.arange(TREES, device=draw.device)
    outputs = draw.normal(*lead, TREES, 2**DEPTH, SCORES) * _decay(draw, lead, TREES)[..., None, None]
    chosen = outputs.flatten(2, 3).gather(2, leaf.flatten(2)[..., None].expand(-1, -1, -1, SCORES))
    return chosen.unflatten(2, (rows, TREES)).sum(3)


def _choose(draw: Draw, x: Tensor, relevance: Tensor, count: int) -> Tensor:
    """`count` columns per target, drawn in proportion to their relevance."""
    columns = (relevance / draw.exponential(*relevance.shape[:3], count)).argmax(2, keepdim=True)
    return x.expand(-1, relevance.shape[1], -1, -1).gather(3, columns.expand(-1, -1, x.shape[2], -1))


def _decay(draw: Draw, lead: torch.Size, count: int) -> Tensor:
    return draw.uniform(*lead, 1, low=0.2, high=1.3).clamp(max=1) ** torch.arange(count, device=draw.device)
