"""Softmax attention for narrow heads on a CPU, where torch's fused kernel is slowed by tiny matrix products.

All three ways compute the same function of (sequences, length, width) tensors. Scores are laid out key first, so that
softmax runs down contiguous vectors.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

NARROW_HEAD = 8
SHORT_SEQUENCE = 16
# Beyond this, keeping the scores for the backward pass takes too much memory; the fused kernel recomputes them.
LONG_SEQUENCE = 128
_SCORES_IN_CACHE = 100_000


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, allowed: Tensor | None) -> Tensor:
    """`allowed[i, j]` lets query i attend to key j."""
    length, head_width = key.shape[1], key.shape[2] // heads
    # A FLOP counter is a dispatch mode, and would not see attention done by elementwise products.
    if not query.is_cpu or head_width > NARROW_HEAD or length > LONG_SEQUENCE or is_in_torch_dispatch_mode():
        return fused(query, key, value, heads, allowed)
    barred = None if allowed is None else torch.where(allowed.T, 0.0, -torch.inf).to(query.dtype).contiguous()
    kernel = _AcrossSequences if length <= SHORT_SEQUENCE else _InChunks
    return kernel.apply(query * head_width**-0.5, key, value, heads, barred)


def fused(query: Tensor, key: Tensor, value: Tensor, heads: int, allowed: Tensor | None) -> Tensor:
    query, key, value = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    return functional.scaled_dot_product_attention(query, key, value, allowed).transpose(1, 2).flatten(2)


class _AcrossSequences(torch.autograd.Function):
    """Elementwise products on (head width, length, heads, sequences), vectorised across the sequences."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, heads: int, barred: Tensor | None) -> Tensor:
        query, key, value = (_sequences_last(x, heads) for x in (query, key, value))
        scores = _contract(key, query)
        weights = (scores if barred is None else scores.add_(barred[..., None, None])).softmax(0)
        ctx.save_for_backward(query, key, value, weights)
        return _sequences_first(_contract(value.transpose(0, 1), weights))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, weights = ctx.saved_tensors
        output = _sequences_last(gradients[0], query.shape[2])
        scores = _contract(value, output).mul_(weights)
        scores.addcmul_(weights, scores.sum(0), value=-1)
        pairs = (key, scores), (query, scores.transpose(0, 1)), (output, weights.transpose(0, 1))
        return *(_sequences_first(_contract(a.transpose(0, 1), b)) for a, b in pairs), None, None


def _contract(a: Tensor, b: Tensor) -> Tensor:
    """einsum("ki...,kj...->ij...")."""
    (left, right), *rest = zip(a.unsqueeze(2), b, strict=True)
    total = left * right
    for left, right in rest:
        total.addcmul_(left, right)
    return total


def _sequences_last(x: Tensor, heads: int) -> Tensor:
    return x.flatten(1).T.contiguous().view(x.shape[1], heads, -1, len(x)).permute(2, 0, 1, 3)


def _sequences_first(x: Tensor) -> Tensor:
    return x.permute(3, 1, 2, 0).contiguous().flatten(2)


class _InChunks(torch.autograd.Function):
    """Matrix products on (sequences x heads, head width, length), a cache's worth of scores at a time.

    Softmax's division is applied to the narrow output, not to the scores.
    """

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, heads: int, barred: Tensor | None) -> Tensor:
        sequences = len(query)
        query, key, value = (_length_last(x, heads) for x in (query, key, value))
        ctx.heads, ctx.chunk = heads, max(1, _SCORES_IN_CACHE // (query.shape[2] * key.shape[2]))
        output, totals, odds = torch.empty_like(query), query.new_empty(len(query), 1, query.shape[2]), []
        for q, k, v, out, total in _chunks(ctx.chunk, query, key, value, output, totals):
            scores = k.mT.bmm(q) if barred is None else barred.baddbmm(k.mT, q)
            scores.sub_(scores.amax(1, keepdim=True)).exp_()
            torch.sum(scores, 1, keepdim=True, out=total)
            torch.bmm(v, scores, out=out)
            if any(ctx.needs_input_grad):
                odds.append(scores)
        ctx.save_for_backward(query, key, value, output.div_(totals), totals, *odds)
        return _length_first(output, sequences)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, output, totals, *odds = ctx.saved_tensors
        scaled = _length_last(gradients[0], ctx.heads) / totals
        means = (scaled * output).sum(1, keepdim=True)
        results = [torch.empty_like(x) for x in (query, key, value)]
        chunks = _chunks(ctx.chunk, query, key, value, scaled, means, *results)
        for weights, (q, k, v, g, mean, to_q, to_k, to_v) in zip(odds, chunks, strict=True):
            scores = v.mT.bmm(g).sub_(mean).mul_(weights)
            torch.bmm(k, scores, out=to_q)
            torch.bmm(q, scores.mT, out=to_k)
            torch.bmm(g, weights.mT, out=to_v)
        return *(_length_first(result, len(gradients[0])) for result in results), None, None


def _chunks(size: int, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    return list(zip(*(tensor.split(size) for tensor in tensors), strict=True))


def _length_last(x: Tensor, heads: int) -> Tensor:
    return x.mT.contiguous().view(len(x) * heads, -1, x.shape[1])


def _length_first(x: Tensor, sequences: int) -> Tensor:
    return x.view(sequences, -1, x.shape[2]).mT.contiguous()
