"""Each gate's weighted sum of the experts.

(members, gates, experts, rows) weights and (members, experts, units, rows) experts give (members, gates, units, rows).
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode


def mix(weights: Tensor, experts: Tensor) -> Tensor:
    # A FLOP counter is a dispatch mode, and would not see elementwise products.
    if not weights.is_cpu or is_in_torch_dispatch_mode():
        return by_matrix_products(weights, experts)
    return _AcrossRows.apply(weights, experts)


def by_matrix_products(weights: Tensor, experts: Tensor) -> Tensor:
    return torch.einsum("mger,meur->mgur", weights, experts)


class _AcrossRows(torch.autograd.Function):
    """Elementwise products, vectorised across the rows. One tiny matrix product per row is slower on a CPU."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, experts: Tensor) -> Tensor:
        ctx.save_for_backward(weights, experts)
        return _weighted_sum(weights, experts)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None]:
        weights, experts = ctx.saved_tensors
        gradient = gradients[0].contiguous()
        to_weights = torch.stack([(own * experts).sum(2) for own in gradient.split(1, 1)], 1)
        return to_weights, _weighted_sum(weights.transpose(1, 2), gradient) if ctx.needs_input_grad[1] else None


def _weighted_sum(weights: Tensor, parts: Tensor) -> Tensor:
    (weight, part), *rest = zip(weights.split(1, 2), parts.split(1, 1), strict=True)
    total = weight * part
    for weight, part in rest:
        total.addcmul_(weight, part)
    return total
