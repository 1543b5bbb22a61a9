"""Structural causal models as sparse random MLPs (section 3.2, Table 5).

The tables of one call share the graph's size; weights, sparsity, noise and observed nodes are their own.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from tabpfn_mt.models.pfn.prior.columns import pick, standardise
from tabpfn_mt.models.pfn.prior.draw import Draw
from tabpfn_mt.models.pfn.recipe import Prior

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "elu": functional.elu,
    "tanh": torch.tanh,
    "identity": lambda x: x,
    "leaky_relu": functional.leaky_relu,
}
# Deep graphs with large weights would overflow float32 when squared.
LARGEST_NODE = 1e15


def sample_scm(draw: Draw, prior: Prior, tables: int, rows: int, features: int, targets: int) -> tuple[Tensor, Tensor]:
    """Standardised features and continuous targets, observed from one graph per table."""
    causal, blockwise = draw.choice(prior.is_causal), draw.choice(prior.blockwise_dropout)
    activation = ACTIVATIONS[draw.choice(prior.activations)]
    hidden = max(round(draw.tnlu(prior.hidden)), 2 * features * causal + targets)
    causes = _causes(draw, prior, tables, rows, round(draw.tnlu(prior.causes)) if causal else features)
    init_std = draw.per_table([draw.tnlu(prior.init_std) for _ in range(tables)])
    noise_std = draw.per_table([draw.tnlu(prior.noise_std) for _ in range(tables)])
    shapes = draw.numbers.uniform(*prior.dropout_beta, size=(2, tables))
    keep = 1 - prior.dropout_scale * draw.per_table([draw.numbers.beta(alpha, beta) for alpha, beta in shapes.T])

    state = causes @ (init_std * draw.normal(tables, causes.shape[2], hidden))
    nodes = []
    for _ in range(max(1, round(draw.tnlu(prior.layers)) - 1)):
        edges = _blocks(draw, hidden) if blockwise else draw.coin(tables, hidden, hidden, probability=keep).float()
        density = edges.mean((1, 2), keepdim=True).clamp(min=1 / hidden)
        weights = draw.normal(tables, hidden, hidden) * edges * (init_std / density.sqrt())
        noise = draw.normal(tables, rows, hidden) * (noise_std * draw.normal(tables, 1, hidden).abs())
        state = torch.baddbmm(noise, activation(state), weights).clamp(-LARGEST_NODE, LARGEST_NODE)
        nodes.append(state)

    if causal:
        graph = torch.cat(nodes, 2)
        observed = pick(graph, draw.orders(tables, graph.shape[2])[:, : features + targets])
        x, y = observed.split([features, targets], 2)
    else:
        x, y = causes, pick(state, draw.orders(tables, hidden)[:, :targets])
    if draw.choice(prior.feature_rotation):
        x = x.roll(draw.integer(0, features - 1), 2)
    return standardise(x), standardise(y)


def _causes(draw: Draw, prior: Prior, tables: int, rows: int, count: int) -> Tensor:
    normal = draw.normal(tables, rows, count)
    if draw.choice(prior.sampling) == "normal":
        return normal
    discrete = (draw.uniform(tables, rows, count) * draw.uniform(tables, 1, count, low=2, high=10)).floor()
    exponent = draw.uniform(tables, 1, count, low=1, high=3)
    zipf = (draw.exponential(tables, rows, count) / exponent).exp().floor().clamp(max=10)
    family = draw.uniform(tables, 1, count)
    return torch.where(family < 0.5, normal, standardise(torch.where(family < 0.75, discrete, zipf)))


def _blocks(draw: Draw, size: int) -> Tensor:
    block = torch.arange(size, device=draw.device) * draw.integer(1, math.ceil(math.sqrt(size))) // size
    return (block[:, None] == block).float()[None]
