"""Weighs the heads' predictions, per target, by how they did on context rows that they had not seen."""

import torch
from torch import Tensor, nn

from tabpfn_mt.models.pfn.kernel.attention import Kernels
from tabpfn_mt.models.pfn.kernel.basis import DIRECTION, PREDICTION, STEP
from tabpfn_mt.models.pfn.kernel.evidence import Grid
from tabpfn_mt.models.pfn.kernel.labels import Labels
from tabpfn_mt.models.pfn.layers import Block, zeroed
from tabpfn_mt.models.pfn.recipe import Network

MEASURES, TARGET_TRAITS, HEAD_TRAITS = 10, 8, 6
# The blend so far, its three mapped versions, and the class shares or mean alone.
STANDING_EXPERTS = 5


def with_standing_experts(heads: list[Tensor], blend: Tensor, maps: Tensor) -> Tensor:
    """(tables, experts, rows, channels) from the stages' heads and the (tables, rows, channels) blend so far."""
    blend = blend[:, None]
    return torch.cat([blend, blend @ maps, torch.zeros_like(blend), *heads], 1)


def combine(experts: Tensor, weights: Tensor) -> Tensor:
    """(tables, blends, rows, channels) from (tables, blends, experts, channels) weights."""
    return torch.einsum("benl,bkel->bknl", experts, weights)


def even_out(weights: Tensor, blend: Tensor, labels: Labels, least: float) -> Tensor:
    """The weights to a power: `least` for a target that `blend` cannot predict, and 1 once it explains half.

    Under a weak signal, held-out errors pick the best expert less reliably on real tables than in the prior.
    """
    explained = 1 - labels.average((labels.values - blend)[:, None].square())
    power = 1 - (1 - least) * (1 - 2 * explained).clamp(0, 1)
    return nn.functional.normalize(weights ** power[:, :, None, labels.target_of], p=1, dim=2)


def target_traits(labels: Labels, features: int) -> Tensor:
    count = labels.count
    fourth = labels.average(labels.values[:, None] ** 4)[:, 0]
    traits = [
        labels.numeric.expand_as(count),
        count.log() - 5,
        (features / count).log() + 2.5,
        1 - count / labels.observed.shape[1],
        labels.freedom.log(),
        labels.member.sum(0).log().expand_as(count) - 1,
        (fourth + 0.01).log() / 2,
        labels.spread[:, 0, labels.code == 0].log(),
    ]
    return torch.stack(traits, 2)


@torch.no_grad()
def measure(experts: Tensor, labels: Labels) -> Tensor:
    """(tables, targets, experts, MEASURES). Expert 0, the blend so far, is the point of comparison."""
    values, count = labels.values[:, None], labels.count[:, None]
    error, size = labels.average((experts - values).square()) + 1e-5, labels.average(experts.square())
    agreement, step = labels.average(experts * values), experts - experts[:, :1]
    gain, distance = labels.average(step * (values - experts[:, :1])), labels.average(step.square())
    behind = (error / error.amin(1, keepdim=True)).log()
    measures = [
        error.log(),
        10 * behind,
        behind * count / 4,
        2 * size.sqrt(),
        2 * (agreement - size) / (size + 0.01),
        agreement * (count / (size + 1e-4)).sqrt() / 2,
        5 * (distance / error[:, :1]).sqrt(),
        2 * gain / (distance + 1e-3 * error[:, :1]),
        gain * (count / (distance * error[:, :1] + 1e-9)).sqrt(),
        3 * (labels.average((experts - values).abs()).square() / error / labels.member.sum(0) - 0.5),
    ]
    return torch.stack(measures, 3).asinh().transpose(1, 2)


@torch.no_grad()
def describe_heads(kernels: Kernels, variance: Tensor, grid: Grid, serves: Tensor) -> Tensor:
    """Whom each head serves, and how far it leans on functions made from labels, which flatter its held-out errors."""
    weights = torch.cat([kernels.linear, kernels.radial * kernels.height], 2)
    by_kind = grid.total(weights * variance[:, None, None]).sum(3)[..., [STEP, PREDICTION, DIRECTION]]
    leaning = (10 * by_kind / kernels.noise.mean(3, keepdim=True)).flatten(2).log1p()
    return torch.cat([serves, leaning[:, None].expand(-1, serves.shape[1], -1, -1)], 3)


class Mixer(nn.Module):
    def __init__(self, config: Network, blends: int) -> None:
        super().__init__()
        width = config.width // 2
        self.read = nn.Linear(MEASURES + TARGET_TRAITS + 2 + HEAD_TRAITS, width)
        self.origin = nn.Embedding(STANDING_EXPERTS + config.layers, width)
        self.blocks = nn.ModuleList([Block(width, 2)])
        self.norm = nn.LayerNorm(width)
        self.weigh = zeroed(nn.Linear(width, blends))
        self.impatience = nn.Parameter(torch.linspace(0.7, 0.3, blends))
        nn.init.normal_(self.origin.weight, std=0.3)

    def forward(
        self, experts: Tensor, labels: Labels, traits: Tensor, about_heads: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """(tables, blends, experts, channels) weights, and a (tables, targets, width) summary.

        Each stage has one entry in `about_heads`: (tables, targets, heads, 2 + HEAD_TRAITS).
        """
        measures = measure(experts, labels)
        tables, targets, count, _ = measures.shape
        origin = [*range(STANDING_EXPERTS)]
        origin += [STANDING_EXPERTS + stage for stage, heads in enumerate(about_heads) for _ in range(heads.shape[2])]
        relation = nn.functional.pad(torch.cat(about_heads, 2), (0, 0, STANDING_EXPERTS, 0))
        inputs = torch.cat([measures, traits[:, :, None].expand(-1, -1, count, -1), relation], 3)
        tokens = (self.read(inputs) + self.origin.weight[origin]).flatten(0, 1)
        for block in self.blocks:
            tokens = block(tokens, block.remember(tokens))  # type: ignore[operator]
        tokens = self.norm(tokens).unflatten(0, (tables, targets))
        weights = (2 * self.weigh(tokens) - 2 * self.impatience * measures[..., 2:3]).softmax(2)
        summary = (tokens * weights.mean(3, keepdim=True)).sum(2)
        return weights.permute(0, 3, 2, 1)[..., labels.target_of], summary
