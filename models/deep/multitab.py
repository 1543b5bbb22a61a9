"""MultiTab-Net (Sinodinos et al., 2026): SAINT's blocks with one token for each target, masked from the others'."""

import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep.attention import Block, ReadOut
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows
from tabpfn_mt.models.deep.tokens import Tokens


class MultiTab(Network):
    attends_to_rows = True
    allowed: Tensor

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        targets = kit.columns.targets
        self.tokens = Tokens(kit, learned=targets)
        self.blocks = nn.ModuleList(Block(kit, self.tokens.count) for _ in range(kit.settings.layers))
        self.read_out = ReadOut(kit, targets)
        allowed = torch.ones(self.tokens.count, self.tokens.count, dtype=torch.bool)
        allowed[:targets, :targets] = torch.eye(targets, dtype=torch.bool)
        self.register_buffer("allowed", allowed, persistent=False)

    def forward(self, rows: Rows) -> Tensor:
        x = self.tokens(rows)
        for block in self.blocks:
            x = block(x, rows.context, self.allowed)
        return self.read_out(x)
