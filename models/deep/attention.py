"""Pre-norm encoder layers over a row's tokens and over rows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.deep.kit import Kit

ROW_LAYER_WEIGHTS = 2_000_000


def normalise(x: Tensor) -> Tensor:
    """Layer norm without a gain or bias: a linear layer always follows, and can express both."""
    return functional.layer_norm(x, x.shape[-1:])


class EncoderLayer(nn.Module):
    """Attention and a feed-forward block on (members, sequences, length, width)."""

    def __init__(self, kit: Kit, width: int, attention_width: int, hidden: int) -> None:
        super().__init__()
        self.heads, self.attend = kit.settings.heads, kit.attend
        if attention_width % self.heads:
            raise UserError(f"{self.heads} attention heads do not divide a width of {attention_width}")
        self.query = kit.linear(width, attention_width)
        self.key = kit.linear(width, attention_width)
        self.value = kit.linear(width, attention_width)
        self.output = kit.linear(attention_width, width)
        self.dropout = kit.dropout()
        self.feed_forward = kit.feed_forward(width, hidden)

    def encode(self, x: Tensor, allowed: Tensor | None = None, first: int | None = None) -> Tensor:
        """`allowed[i, j]` lets position i attend to j. With `first`, only that many are updated and returned."""
        sources = queries = normalise(x)
        if first is not None:
            x, queries = x[:, :, :first], queries[:, :, :first]
        query, key, value = (
            part.flatten(0, 1) for part in (self.query(queries), self.key(sources), self.value(sources))
        )
        attended = self.attend(query, key, value, self.heads, allowed).unflatten(0, x.shape[:2])
        x = x + self.dropout(self.output(attended))
        return x + self.feed_forward(normalise(x))


class FeatureLayer(EncoderLayer):
    """A row's tokens attend to each other."""

    def __init__(self, kit: Kit, tokens: int) -> None:
        width, hidden = kit.settings.embedding_dim, kit.settings.feed_forward_dim
        super().__init__(kit, width, width, hidden)
        kit.activations_per_row += tokens * (9 * width + 2 * hidden + self.heads * tokens)

    forward = EncoderLayer.encode


class RowLayer(EncoderLayer):
    """Rows, each flattened to one vector, attend to each other.

    Attending at the flattened width would take 4 (tokens x width)^2 weights. The inner widths here do not grow with
    the table, and shrink on a wide one to keep the layer near `ROW_LAYER_WEIGHTS`.
    """

    def __init__(self, kit: Kit, tokens: int) -> None:
        settings = kit.settings
        width = tokens * settings.embedding_dim
        widest = max(1, ROW_LAYER_WEIGHTS // (6 * width * settings.heads)) * settings.heads
        super().__init__(kit, width, min(settings.hidden_dim, widest), min(settings.feed_forward_dim, widest))
        kit.activations_per_row += 5 * width + 4 * settings.hidden_dim + 2 * settings.feed_forward_dim

    def forward(self, x: Tensor, context: int | None) -> Tensor:
        """With a `context`, a row sees only those training rows and itself."""
        allowed = None
        if context is not None:
            allowed = torch.eye(x.shape[1], dtype=torch.bool, device=x.device)
            allowed[:, :context] = True
        return self.encode(x.flatten(2).unsqueeze(1), allowed).view_as(x)


class Block(nn.Module):
    """SAINT's block: a feature layer, then a row layer."""

    def __init__(self, kit: Kit, tokens: int) -> None:
        super().__init__()
        self.features = FeatureLayer(kit, tokens)
        self.rows = RowLayer(kit, tokens)

    def forward(self, x: Tensor, context: int | None, allowed: Tensor | None = None) -> Tensor:
        return self.rows(self.features(x, allowed), context)


class ReadOut(nn.Module):
    """The towers, on the first `tokens` tokens: one for each target, or one for all."""

    def __init__(self, kit: Kit, tokens: int) -> None:
        super().__init__()
        self.tokens = tokens
        self.towers = kit.towers(kit.settings.embedding_dim, kit.settings.hidden_dim, batch_norm=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.towers(normalise(x[:, :, : self.tokens]).permute(0, 2, 3, 1))
