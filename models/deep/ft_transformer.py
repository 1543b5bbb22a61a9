"""FT-Transformer (Gorishniy et al., 2021): every column is a token, and the towers read one learned token."""

from torch import Tensor, nn

from tabpfn_mt.models.deep.attention import FeatureLayer, ReadOut
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network, Rows
from tabpfn_mt.models.deep.tokens import Tokens


class FTTransformer(Network):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.tokens = Tokens(kit, learned=1)
        self.layers = nn.Sequential(*(FeatureLayer(kit, self.tokens.count) for _ in range(kit.settings.layers - 1)))
        self.last = FeatureLayer(kit, self.tokens.count)
        self.read_out = ReadOut(kit, 1)

    def forward(self, rows: Rows) -> Tensor:
        return self.read_out(self.last(self.layers(self.tokens(rows)), first=1))
