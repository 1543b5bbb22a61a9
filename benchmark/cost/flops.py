"""Counts the floating-point operations of matrix products, fused attention kernels and matrix factorisations."""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

_FUSED_ATTENTION = (
    ("_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_flash_attention_for_cpu_backward"),
    ("_scaled_dot_product_flash_attention", "_scaled_dot_product_flash_attention_backward"),
    ("_scaled_dot_product_efficient_attention", "_scaled_dot_product_efficient_attention_backward"),
    ("_scaled_dot_product_cudnn_attention", "_scaled_dot_product_cudnn_attention_backward"),
)


def _attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any, **__: Any) -> int:
    """A multiply and an add for each term of the scores and of the weighted values."""
    return 2 * prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])


def _attention_backward(
    _gradient: torch.Tensor, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any, **__: Any
) -> int:
    """Two products for each one of the forward pass. What a kernel recomputes to save memory is not counted, so that
    the count is the same on all hardware."""
    return 2 * _attention(query, key, value)


def _cubic(factor: float) -> Callable[..., int]:
    return lambda matrix, *_, **__: round(factor * matrix.numel() * matrix.shape[-1])


def _triangular_solve(matrix: torch.Tensor, *_: Any, out_val: torch.Tensor, **__: Any) -> int:
    return out_val.numel() * matrix.shape[-1]


def _cholesky_solve(_right: torch.Tensor, factor: torch.Tensor, *_: Any, out_val: torch.Tensor, **__: Any) -> int:
    return 2 * _triangular_solve(factor, out_val=out_val)


def _lu_solve(matrix: torch.Tensor, *_: Any, out_val: tuple[torch.Tensor, ...], **__: Any) -> int:
    return _cubic(2 / 3)(matrix) + 2 * _triangular_solve(matrix, out_val=out_val[0])


def _vector_product(first: torch.Tensor, *_: Any, **__: Any) -> int:
    return 2 * first.numel()


# The textbook leading terms, for operations that torch has no formula for.
_LINEAR_ALGEBRA = {
    "linalg_cholesky_ex": _cubic(1 / 3),
    "cholesky_inverse": _cubic(2 / 3),
    "_linalg_eigh": _cubic(9),
    "linalg_solve_triangular": _triangular_solve,
    "cholesky_solve": _cholesky_solve,
    "_linalg_solve_ex": _lu_solve,
    "mv": _vector_product,
    "dot": _vector_product,
}


class _Counter(TorchDispatchMode):
    """Applies torch's formulas. Its own FlopCounterMode also hooks every module, which breaks `autograd.grad`."""

    def __init__(self) -> None:
        super().__init__()
        self.total = 0
        self._formulas: dict[Any, Any] = dict(flop_registry)
        self._formulas |= {getattr(torch.ops.aten, name): formula for name, formula in _LINEAR_ALGEBRA.items()}
        for forward, backward in _FUSED_ATTENTION:
            self._formulas[getattr(torch.ops.aten, forward)] = _attention
            self._formulas[getattr(torch.ops.aten, backward)] = _attention_backward

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, formula = kwargs or {}, self._formulas.get(func.overloadpacket)
        if formula is None and func is not torch.ops.prim.device.default:
            # In inference mode, `linear` and the like arrive whole.
            with self:
                result = func.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = func(*args, **kwargs)
        if formula is not None:
            self.total += formula(*args, **kwargs, out_val=result)
        return result


def count_flops(work: Callable[[], object]) -> int:
    """Elementwise operations are not counted."""
    # The fast path of torch's own attention layer is one operation, which the counter cannot see into.
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with _Counter() as counter:
            work()
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
    return counter.total
