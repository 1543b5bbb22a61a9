"""The shared-bottom MLP: one trunk, and a tower for each target."""

from torch import Tensor

from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows


class MultiTaskMLP(Network):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.embedding = kit.flat_embedding()
        self.trunk = kit.experts(1)
        self.towers = kit.towers(kit.settings.hidden_dim)

    def forward(self, rows: Rows) -> Tensor:
        return self.towers(self.trunk(self.embedding(rows)))
