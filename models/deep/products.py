"""Batched matrix products. On AMD processors they go through NumPy's BLAS, as torch's MKL uses slow kernels there."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

# Below this many multiplications, leaving torch costs more than it saves.
SMALL_PRODUCT = 500_000


@cache
def numpy_is_faster() -> bool:
    processors = Path("/proc/cpuinfo")
    return torch.backends.mkl.is_available() and processors.exists() and "AuthenticAMD" in processors.read_text()


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias`. Only `right` may be broadcast, and a bias needs three axes."""
    large = left.numel() * right.shape[-1] >= SMALL_PRODUCT
    # A FLOP counter is a dispatch mode, and would not see NumPy's work.
    if large and left.is_cpu and numpy_is_faster() and not is_in_torch_dispatch_mode():
        return _ThroughNumpy.apply(left, right, bias)
    return left @ right if bias is None else torch.baddbmm(bias, left, right)


class _ThroughNumpy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(left, right)
        result = _multiply(left, right)
        return result if bias is None else result.add_(bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """Autograd sums each result over the axes along which its input was broadcast."""
        (left, right), (gradient,) = ctx.saved_tensors, gradients
        for_left, for_right, for_bias = ctx.needs_input_grad
        return (
            _multiply(gradient, right.mT) if for_left else None,
            _multiply(left.mT, gradient) if for_right else None,
            gradient if for_bias else None,
        )


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    result = left.new_empty(*left.shape[:-1], right.shape[-1])
    # A diverged member is found by its loss.
    with np.errstate(all="ignore"):
        np.matmul(left.detach().numpy(), right.detach().numpy(), out=result.numpy())
    return result
