"""The backbone: a transformer whose tokens are columns. It reads the evidence and sets each head's kernel."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tabpfn_mt.models.pfn.kernel.attention import Kernels
from tabpfn_mt.models.pfn.kernel.basis import DIRECTION, KINDS, PREDICTION, VALUE
from tabpfn_mt.models.pfn.kernel.evidence import MARGINAL, PER_GROUP, PER_HEAD, Grid
from tabpfn_mt.models.pfn.kernel.labels import Labels
from tabpfn_mt.models.pfn.layers import Block, mlp, zeroed
from tabpfn_mt.models.pfn.recipe import Network

# Logs of: linear height, radial height, radial reach, smoothness, noise.
DIAL_CENTRES = (-1.5, -0.5, -1.0, 0.0, -1.0)
DIAL_RANGES = (5.0, 5.0, 4.5, 3.0, 7.0)
# Further dials say how a row's noise depends on each of its traits.
ROW_TRAITS = 4
DIALS = len(DIAL_CENTRES) + ROW_TRAITS
# Relative to the kernel's height. Less noise than this is lost in float32.
LEAST_NOISE = 1e-4


@dataclass(frozen=True)
class Settings:
    """What passes from one stage to the next. Token 0 stands for the whole head; then features, then targets."""

    tokens: Tensor  # (tables, heads, 1 + columns, width)
    gates: Tensor  # (tables, heads, 2, columns, KINDS) log weights in the linear and the radial part
    dials: Tensor  # (tables, heads, DIALS)

    @classmethod
    def neutral(cls, tokens: Tensor) -> "Settings":
        tables, heads, size, _ = tokens.shape
        gates = tokens.new_full((tables, heads, 2, size - 1, KINDS), -1.5)
        gates[..., [VALUE, PREDICTION, DIRECTION]] = 0
        return cls(tokens, gates, tokens.new_zeros(tables, heads, DIALS))

    def kernels(self, variance: Tensor, grid: Grid, row_traits: Tensor) -> Kernels:
        """Weights are shares of a total, so a kernel's scale does not depend on the number of columns."""
        centres, ranges = self.dials.new_tensor(DIAL_CENTRES), self.dials.new_tensor(DIAL_RANGES)
        levels, slopes = self.dials.split([len(DIAL_CENTRES), ROW_TRAITS], 2)
        dials = (centres + ranges * (levels / ranges).tanh()).exp()
        linear_height, height, reach, smoothness, noise = dials[..., None, None].unbind(2)
        weights = grid.spread((7 * (self.gates / 7).tanh()).exp()) * (variance > 0)[:, None, None]
        shares = weights / ((weights * variance[:, None, None]).sum(3, keepdim=True) + 1e-4)
        linear, radial = shares.split(1, 2)
        noise = noise * (3 * (slopes[:, :, None] @ row_traits / 3).tanh()).exp() + LEAST_NOISE * (
            linear_height + height
        )
        return Kernels(linear * linear_height, radial * reach, height, smoothness, noise)


def row_traits(blend: Tensor, labels: Labels) -> Tensor:
    """(tables, targets, ROW_TRAITS, rows), centred: how doubtful a class is, a number's size, how far off either is."""
    probability = (labels.mean + labels.spread * blend).clamp(0, 1)
    doubt = (probability * (1 - probability) / labels.spread.square()) @ labels.member
    squared = (labels.values - blend).square()
    surprise = ((squared @ labels.member) / (labels.average(squared[:, None]) + 1e-5)).log1p()
    size, numeric = blend[..., labels.code == 0].asinh(), labels.numeric
    traits = torch.stack([(doubt + 0.05).log() * ~numeric, surprise * ~numeric, size * numeric, surprise * numeric], 1)
    mean = (traits * labels.observed[:, None]).sum(2, keepdim=True) / labels.count[:, None, None]
    return (traits - mean).permute(0, 3, 1, 2)


class Steering(nn.Module):
    """One stage's update of the settings."""

    def __init__(self, config: Network) -> None:
        super().__init__()
        width = config.width
        self.read_columns = nn.Linear(KINDS * (MARGINAL + PER_GROUP + 2), width)
        self.read_head = nn.Linear(PER_HEAD + DIALS, width)
        self.share = zeroed(nn.Linear(2 * width, width))
        self.blocks = nn.ModuleList([Block(width, config.heads)])
        self.norm = nn.LayerNorm(width)
        self.set_gates = mlp(width, width, 2 * KINDS, start_at_zero=True)
        self.set_dials = mlp(2 * width, width, DIALS, start_at_zero=True)
        # One rule for all kinds, learned much sooner than the full one.
        self.follow_evidence = zeroed(nn.Linear(MARGINAL + PER_GROUP, 2))

    def forward(self, settings: Settings, cells: Tensor, per_head: Tensor, kinship: Tensor) -> Settings:
        """`kinship` is (tables, 2 * heads, heads): weights for hearing all heads, and those of related targets."""
        gates = settings.gates.detach().movedim(2, -1) / 3 * cells[..., :1]
        columns = self.read_columns(torch.cat([cells, gates], -1).flatten(3))
        summary = self.read_head(torch.cat([per_head, settings.dials.detach() / 2], -1))
        tokens = settings.tokens + torch.cat([summary[:, :, None], columns], 2)
        heard = (kinship @ tokens.flatten(2)).unflatten(2, tokens.shape[2:]).chunk(2, 1)
        flat = (tokens + self.share(torch.cat(heard, 3))).flatten(0, 1)
        for block in self.blocks:
            flat = block(flat, block.remember(flat))  # type: ignore[operator]
        tokens = flat.view_as(tokens)
        summary, columns = self.norm(tokens).split([1, tokens.shape[2] - 1], 2)
        change = self.set_gates(columns).unflatten(3, (KINDS, 2)) + 3 * self.follow_evidence(cells)
        dials = settings.dials + self.set_dials(torch.cat([summary[:, :, 0], columns.mean(2)], 2))
        return Settings(tokens, settings.gates + change.movedim(-1, 2), dials)
