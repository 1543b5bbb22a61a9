"""The single-task MLP: hidden layers, then a linear output."""

from torch import Tensor

from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows


class SingleTaskMLP(Network):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.embedding = kit.flat_embedding()
        self.trunk = kit.experts(1)
        self.output = kit.towers(kit.settings.hidden_dim, hidden=None)

    def forward(self, rows: Rows) -> Tensor:
        return self.output(self.trunk(self.embedding(rows)))
