"""Multi-gate mixture of experts (Ma et al., 2018): each target mixes the same experts through its own gate."""

import torch
from torch import Tensor

from tabpfn_mt.models.deep.gates import Gates
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows

EXPERTS = 8


class MMoE(Network):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.embedding = kit.flat_embedding()
        self.experts = kit.experts(EXPERTS)
        self.gates = Gates(kit, torch.ones(kit.columns.targets, EXPERTS, dtype=torch.bool))
        self.mix = kit.mix
        self.towers = kit.towers(kit.settings.hidden_dim)

    def forward(self, rows: Rows) -> Tensor:
        flat = self.embedding(rows)
        return self.towers(self.mix(self.gates(flat), self.experts(flat)))
