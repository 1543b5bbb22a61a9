"""SAINT (Somepalli et al., 2021) without pretraining: attention over columns and over rows, in turn."""

from torch import Tensor, nn

from tabpfn_mt.models.deep.attention import Block, ReadOut
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows
from tabpfn_mt.models.deep.tokens import Tokens


class SAINT(Network):
    attends_to_rows = True

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.tokens = Tokens(kit, learned=1)
        self.blocks = nn.ModuleList(Block(kit, self.tokens.count) for _ in range(kit.settings.layers))
        self.read_out = ReadOut(kit, 1)

    def forward(self, rows: Rows) -> Tensor:
        x = self.tokens(rows)
        for block in self.blocks:
            x = block(x, rows.context)
        return self.read_out(x)
