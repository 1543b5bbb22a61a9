"""Attention over context rows that solves for its values: kernel ridge regression as a layer.

A head's kernel is linear plus radial, over weighted basis functions. Every head predicts every target.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

# The exact solve is cubic in its rows. Rows past this many enter through a low-rank solve, which is linear in them.
ANCHORS = 1536
UNLABELLED_NOISE = 1e3


@dataclass(frozen=True)
class Kernels:
    linear: Tensor  # (tables, heads, 1, functions) weights of products
    radial: Tensor  # (tables, heads, 1, functions) weights of squared differences
    height: Tensor  # (tables, heads, 1, 1) of the radial part
    smoothness: Tensor  # (tables, heads, 1, 1): near 0 the radial part is exp(-d), for large values exp(-d^2)
    noise: Tensor  # (tables, heads, 1, rows)

    def head(self, index: int) -> "Kernels":
        return Kernels(*(getattr(self, field.name)[:, index : index + 1] for field in fields(self)))

    def linear_part(self, x: Tensor, anchors: Tensor) -> Tensor:
        return _products(x, self.linear, anchors)

    def radial_part(self, x: Tensor, anchors: Tensor, anchor_norms: Tensor) -> tuple[Tensor, Tensor]:
        """(tables, heads, rows, anchors) similarities, and the softened distances behind them."""
        stretch = 1 + 2 * self.smoothness
        offset = stretch * self.norms(x).mT + self.smoothness.square()
        squared = _products(x, -2 * stretch * self.radial, anchors) + offset + stretch * anchor_norms
        distance = squared.clamp(1e-4, 3600).sqrt()
        return (self.smoothness + self.height.log() - distance).exp(), distance

    def norms(self, x: Tensor) -> Tensor:
        return (self.radial[:, :, 0] @ x.square().mT)[:, :, None]


def _products(x: Tensor, weights: Tensor, anchors: Tensor) -> Tensor:
    return ((x[:, None] * weights).flatten(1, 2) @ anchors.mT).unflatten(1, (weights.shape[1], -1))


@dataclass(frozen=True)
class Solution:
    """All that query rows need from the context, besides the anchors."""

    kernels: Kernels
    anchor_norms: Tensor
    coefficients: Tensor  # (tables, heads, anchors, channels)
    slopes: Tensor  # (tables, heads, functions, channels): the linear part, summed over anchors

    @classmethod
    def of(cls, kernels: Kernels, anchors: Tensor, coefficients: Tensor) -> "Solution":
        return cls(
            kernels, kernels.norms(anchors), coefficients, kernels.linear.mT * (anchors.mT[:, None] @ coefficients)
        )

    def predict(self, x: Tensor, anchors: Tensor) -> Tensor:
        return self.kernels.radial_part(x, anchors, self.anchor_norms)[0] @ self.coefficients + x[:, None] @ self.slopes


@dataclass(frozen=True)
class ExactFit:
    solution: Solution
    held_out: Tensor  # (tables, heads, rows, channels): each row predicted without its own label
    inverse: Tensor
    radial: Tensor
    distance: Tensor

    @cached_property
    def decay(self) -> Tensor:
        """How fast each similarity falls with the squared distance, up to a factor per head."""
        decay = self.radial / self.distance
        decay.diagonal(dim1=2, dim2=3).zero_()
        return decay


class _Solve(torch.autograd.Function):
    """`inverse @ labels`, differentiated without going back through the factorisation."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, inverse: Tensor, labels: Tensor) -> Tensor:
        solved = inverse @ labels
        ctx.save_for_backward(inverse, solved)
        return solved

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        inverse, solved = ctx.saved_tensors
        return (inverse @ -gradient) @ solved.mT, None, None


def fit_exact(kernels: Kernels, x: Tensor, labels: Tensor, labelled: Tensor) -> ExactFit:
    """`labelled` is (tables, heads, rows): a head ignores the rows where the target that it serves is missing."""
    radial, distance = kernels.radial_part(x, x, kernels.norms(x))
    matrix, noise = kernels.linear_part(x, x) + radial, _row_noise(kernels, labelled)
    with torch.no_grad():
        # Unseen by autograd, which would copy the matrix; the noise gets its gradient below.
        matrix.diagonal(dim1=2, dim2=3).add_(noise)
        inverse = _invert(matrix)
    coefficients = _Solve.apply(matrix, inverse, labels[:, None])
    if torch.is_grad_enabled():
        coefficients = coefficients - inverse @ ((noise - noise.detach())[..., None] * coefficients.detach())
    held_out = labels[:, None] - coefficients.detach() / inverse.diagonal(dim1=2, dim2=3)[..., None]
    return ExactFit(Solution.of(kernels, x, coefficients), held_out, inverse, radial.detach(), distance.detach())


def _row_noise(kernels: Kernels, labelled: Tensor) -> Tensor:
    return kernels.noise[:, :, 0, : labelled.shape[2]] + UNLABELLED_NOISE * (1 - labelled)


def _invert(matrix: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed.any():
        # Rounding made a nearly singular matrix indefinite.
        diagonal = matrix.diagonal(dim1=2, dim2=3)
        factor = torch.linalg.cholesky_ex(matrix + torch.diag_embed(0.01 * diagonal * (failed > 0)[..., None])).L
    return torch.cholesky_inverse(factor).mT


def fit_low_rank(kernels: Kernels, x: Tensor, labels: Tensor, labelled: Tensor) -> tuple[Solution, Tensor]:
    """All rows, seen through the first `ANCHORS`. What those cannot express counts as noise, as in FITC."""
    anchors, targets = x[:, :ANCHORS], labels[:, None].double()
    identity = torch.eye(ANCHORS, dtype=torch.float64, device=x.device)
    coefficients, held_out = [], []
    for index in range(labelled.shape[1]):
        head = kernels.head(index)
        cross = (head.linear_part(x, anchors) + head.radial_part(x, anchors, head.norms(anchors))[0]).double()
        own = head.height + x.square()[:, None] @ head.linear.mT
        factor = torch.linalg.cholesky(cross[:, :, :ANCHORS] + identity * (2e-3 * own.mean(2, keepdim=True)))
        features = torch.linalg.solve_triangular(factor, cross.mT, upper=False).mT
        unexplained = (own - features.square().sum(3, keepdim=True)).clamp(min=0)
        precision = (_row_noise(head, labelled[:, index : index + 1])[..., None] + unexplained).rsqrt()
        features *= precision
        inner = torch.linalg.cholesky(features.mT @ features + identity)
        weights = torch.cholesky_solve(features.mT @ (targets * precision), inner)
        leverage = torch.linalg.solve_triangular(inner, features.mT, upper=False).square().sum(2)[..., None]
        held_out.append(targets - (targets - features @ weights / precision) / (1 - leverage))
        coefficients.append(torch.linalg.solve_triangular(factor.mT, weights, upper=True))
    return Solution.of(kernels, anchors, torch.cat(coefficients, 1).float()), torch.cat(held_out, 1).float()
