"""Softmax gates over experts."""

import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep.kit import Kit

SHARED_EXPERTS = 4
EXPERTS_PER_TARGET = 2


class Gates(nn.Module):
    """Weights of shape (members, gates, experts, rows). Gate g gives expert e weight only if `allowed[g, e]`."""

    barred: Tensor

    def __init__(self, kit: Kit, allowed: Tensor) -> None:
        super().__init__()
        self.projection = kit.projection(allowed.numel())
        self.bias = nn.Parameter(kit.constant(*allowed.shape, 1))
        self.register_buffer("barred", torch.where(allowed, 0.0, -torch.inf).unsqueeze(-1), persistent=False)

    def forward(self, flat: object) -> Tensor:
        return (self.projection(flat).unflatten(1, self.bias.shape[1:3]) + (self.bias + self.barred)).softmax(2)


def own_and_shared(targets: int) -> Tensor:
    """(targets, experts): which experts are a target's, when the shared ones come first and then each target's own."""
    own = torch.eye(targets, dtype=torch.bool).repeat_interleave(EXPERTS_PER_TARGET, 1)
    return torch.cat([torch.ones(targets, SHARED_EXPERTS, dtype=torch.bool), own], 1)
