"""Shared and task-specific embeddings (Su et al., 2024): a target reads every expert, but trains only its own and the
shared ones, each of which has an embedding to itself.
"""

import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep.gates import EXPERTS_PER_TARGET, SHARED_EXPERTS, Gates, own_and_shared
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows


class STEM(Network):
    trains: Tensor

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        targets = kit.columns.targets
        trains = own_and_shared(targets)
        counts = [SHARED_EXPERTS] + [EXPERTS_PER_TARGET] * targets
        self.embeddings = nn.ModuleList(kit.flat_embedding() for _ in counts)
        self.experts = nn.ModuleList(kit.experts(count) for count in counts)
        self.gates = nn.ModuleList(Gates(kit, torch.ones_like(trains[:1])) for _ in range(targets))
        self.mix = kit.mix
        self.towers = kit.towers(kit.settings.hidden_dim)
        self.register_buffer("trains", trains.float().unsqueeze(-1), persistent=False)

    def forward(self, rows: Rows) -> Tensor:
        flats = [embedding(rows) for embedding in self.embeddings]
        experts = torch.cat([group(flat) for group, flat in zip(self.experts, flats, strict=True)], 1)
        weights = torch.cat([gate(flat) for gate, flat in zip(self.gates, flats[1:], strict=True)], 1)
        trained = weights * self.trains
        return self.towers(self.mix(trained, experts) + self.mix(weights - trained, experts.detach()))
