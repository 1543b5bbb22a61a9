"""The neural baselines' layers as ordinary `torch.nn` modules, for one network at a time.

The architectures keep their leading member axis, which here has length one.
"""

import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep.attention_kernels import fused
from tabpfn_mt.models.deep.kit import TOWER_WIDTH, Kit
from tabpfn_mt.models.deep.mixing import by_matrix_products
from tabpfn_mt.models.deep.network import Rows
from tabpfn_mt.models.deep.tokens import Table


class PlainKit(Kit):
    attend = staticmethod(fused)
    mix = staticmethod(by_matrix_products)

    def flat_embedding(self) -> nn.Module:
        return FlatEmbedding(self)

    def projection(self, outputs: int) -> nn.Module:
        return Projection(self._flat_width(), outputs, bias=False)

    def experts(self, count: int) -> nn.Module:
        hidden = self.settings.hidden_dim
        inputs = [self._flat_width()] + [hidden] * (self.settings.layers - 1)
        return Experts(nn.Sequential(*(self._layer(width, hidden) for width in inputs)) for _ in range(count))

    def towers(self, inputs: int, hidden: int | None = TOWER_WIDTH, batch_norm: bool = True) -> nn.Module:
        towers = Towers()
        for _ in range(self.columns.targets):
            output = self.linear(hidden or inputs, self.outputs)
            nn.init.zeros_(output.weight)
            towers.append(nn.Sequential(self._layer(inputs, hidden, batch_norm) if hidden else nn.Identity(), output))
        return towers

    def linear(self, inputs: int, outputs: int) -> nn.Linear:
        layer = nn.Linear(inputs, outputs)
        nn.init.zeros_(layer.bias)
        return layer

    def dropout(self) -> nn.Module:
        return nn.Dropout(self.settings.dropout)

    def feed_forward(self, width: int, hidden: int) -> nn.Module:
        return nn.Sequential(self.linear(width, hidden), nn.GELU(), self.dropout(), self.linear(hidden, width))

    def _layer(self, inputs: int, units: int, batch_norm: bool = True) -> nn.Module:
        if not batch_norm:
            return nn.Sequential(self.linear(inputs, units), nn.ReLU(inplace=True), self.dropout())
        norm = nn.BatchNorm1d(units, momentum=self.momentum)
        return nn.Sequential(nn.Linear(inputs, units, bias=False), norm, nn.ReLU(inplace=True), self.dropout())

    def _flat_width(self) -> int:
        return self.columns.features * self.settings.embedding_dim


class FlatEmbedding(nn.Module):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        width = kit.settings.embedding_dim
        self.directions = kit.uniform(kit.columns.numeric, width, fan_in=width)
        self.table = Table(kit)

    def forward(self, rows: Rows) -> Tensor:
        return (
            torch.cat([rows.numeric.unsqueeze(-1) * self.directions, self.table(rows.codes)], 2).squeeze(0).flatten(1)
        )


class Projection(nn.Linear):
    def forward(self, flat: Tensor) -> Tensor:
        return super().forward(flat).T.unsqueeze(0)


class Experts(nn.ModuleList):
    def forward(self, flat: Tensor) -> Tensor:
        return _side_by_side([expert(flat) for expert in self])


class Towers(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        inputs = x.squeeze(0).mT.expand(len(self), -1, -1)
        return _side_by_side([tower(own) for tower, own in zip(self, inputs, strict=True)])


def _side_by_side(outputs: list[Tensor]) -> Tensor:
    return torch.stack(outputs).mT.unsqueeze(0)
