"""Stacked layers over the last axis, for activations of shape (members, rows, tokens, width)."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabpfn_mt.models.deep.encoding import UNSEEN
from tabpfn_mt.models.deep.network import Rows
from tabpfn_mt.models.deep.products import product

if TYPE_CHECKING:
    from tabpfn_mt.models.deep.kit import Kit

# Added to an input of GELU, this makes both its value and its slope exactly zero.
_GELU_OFF = -1e4


class Table(nn.Module):
    """Category codes to vectors. No fitted row has the code `UNSEEN`, so its vector stays zero."""

    def __init__(self, kit: "Kit") -> None:
        super().__init__()
        width = kit.settings.embedding_dim
        self.weight = kit.uniform(kit.levels, kit.columns.categorical, width, fan_in=width)
        self.weight.detach()[:, UNSEEN] = 0
        kit.activations_per_row += kit.columns.categorical * width

    def forward(self, codes: Tensor) -> Tensor:
        members, levels, columns, width = self.weight.shape
        if not columns:
            return self.weight.new_empty(*codes.shape, width)
        starts = torch.arange(members * levels * columns, device=codes.device).view(members, levels, columns)[:, :1]
        return functional.embedding(starts.add(codes, alpha=columns), self.weight.flatten(0, 2))


class Tokens(nn.Module):
    """`learned` constant tokens, then one for each column. A token's bias says which column it is."""

    def __init__(self, kit: "Kit", learned: int) -> None:
        super().__init__()
        width = kit.settings.embedding_dim
        self.learned = learned
        self.count = learned + kit.columns.features
        self.directions = kit.uniform(1, kit.columns.numeric, width, fan_in=width)
        self.table = Table(kit)
        self.bias = kit.uniform(1, self.count, width, fan_in=width)
        self.dropout = kit.dropout()

    def forward(self, rows: Rows) -> Tensor:
        numeric = rows.numeric.unsqueeze(-1) * self.directions
        blank = numeric.new_zeros(*numeric.shape[:2], self.learned, numeric.shape[3])
        return self.dropout(torch.cat([blank, numeric, self.table(rows.codes)], 2).add_(self.bias))


class Linear(nn.Module):
    def __init__(self, kit: "Kit", inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = kit.uniform(inputs, outputs, fan_in=inputs)
        self.bias = nn.Parameter(kit.constant(1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return product(x.flatten(1, -2), self.weight, self.bias).view(*x.shape[:-1], -1)


class Dropout(nn.Module):
    def __init__(self, kit: "Kit") -> None:
        super().__init__()
        self.masks = kit.masks

    def forward(self, x: Tensor) -> Tensor:
        return x * self.masks.draw(x.shape, self.masks.scale, 0.0) if self.training and self.masks.rate else x


class FeedForward(nn.Module):
    """Dropout is an offset before GELU and a factor on the second weight, so the backward pass needs no mask."""

    def __init__(self, kit: "Kit", width: int, hidden: int) -> None:
        super().__init__()
        self.masks = kit.masks
        self.up = Linear(kit, width, hidden)
        self.down = Linear(kit, hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.masks.rate):
            return self.down(functional.gelu(self.up(x)))
        hidden = product(x.flatten(1, -2), self.up.weight, self.up.bias)
        hidden.detach().add_(self.masks.draw(hidden.shape, 0.0, _GELU_OFF))
        return product(functional.gelu(hidden), self.down.weight * self.masks.scale, self.down.bias).view_as(x)
