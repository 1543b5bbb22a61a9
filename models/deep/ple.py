"""Progressive layered extraction (Tang et al., 2020), one level: a target's gate mixes its own and the shared experts.

As in MultiTab's version, each tower also reads a shared gate's mixture of all experts.
"""

import torch
from torch import Tensor

from tabpfn_mt.models.deep.gates import Gates, own_and_shared
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows


class PLE(Network):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        allowed = own_and_shared(kit.columns.targets)
        self.embedding = kit.flat_embedding()
        self.experts = kit.experts(allowed.shape[1])
        self.gates = Gates(kit, torch.cat([allowed, torch.ones_like(allowed[:1])]))
        self.mix = kit.mix
        self.towers = kit.towers(2 * kit.settings.hidden_dim)

    def forward(self, rows: Rows) -> Tensor:
        flat = self.embedding(rows)
        mixtures = self.mix(self.gates(flat), self.experts(flat))
        own, shared = mixtures.split([mixtures.shape[1] - 1, 1], 1)
        return self.towers(torch.cat([own, shared.expand_as(own)], 2))
