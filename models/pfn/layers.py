"""The transformer layer that both networks are built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Memory = tuple[Tensor, Tensor]


def mlp(inputs: int, hidden: int, outputs: int, start_at_zero: bool = False) -> nn.Sequential:
    last = nn.Linear(hidden, outputs)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), zeroed(last) if start_at_zero else last)


def zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Block(nn.Module):
    """Pre-norm attention and feed-forward layer, without dropout. Tokens are (batch, tokens, width)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.output = zeroed(nn.Linear(width, width))
        self.feed_forward = mlp(width, 2 * width, width, start_at_zero=True)
        # Equal queries and keys make attention start as a similarity search, which is slow to learn from noise.
        nn.init.orthogonal_(self.query.weight)
        with torch.no_grad():
            self.key.weight.copy_(self.query.weight)

    def remember(self, tokens: Tensor) -> Memory:
        normed = self.attention_norm(tokens)
        return self._split(self.key(normed)), self._split(self.value(normed))

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        read = functional.scaled_dot_product_attention(self._split(self.query(self.attention_norm(tokens))), *memory)
        tokens = tokens + self.output(read.transpose(1, 2).flatten(2))
        return tokens + self.feed_forward(self.feed_forward_norm(tokens))

    def _split(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, (self.heads, -1)).transpose(1, 2)
