"""TabTransformer (Huang et al., 2020): only categorical columns are tokens; numeric ones join them at the tower."""

import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep.attention import FeatureLayer, normalise
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows
from tabpfn_mt.models.deep.tokens import Table


class TabTransformer(Network):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        columns, settings = kit.columns, kit.settings
        depth = settings.layers if columns.categorical else 0
        self.table = Table(kit)
        self.layers = nn.Sequential(*(FeatureLayer(kit, columns.categorical) for _ in range(depth)))
        inputs = columns.numeric + columns.categorical * settings.embedding_dim
        self.towers = kit.towers(inputs, settings.hidden_dim, batch_norm=False)

    def forward(self, rows: Rows) -> Tensor:
        joined = rows.numeric
        if self.layers:
            joined = torch.cat([joined, normalise(self.layers(self.table(rows.codes))).flatten(2)], 2)
        return self.towers(joined.mT.unsqueeze(1))
