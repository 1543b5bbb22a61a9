"""What the context says about each column and head, as inputs for the column transformer.

For each part of a kernel there is a pair: how much of the labels' fit it carries, and how much it would carry by
chance. Their difference is the slope of the Gaussian marginal likelihood in that part's log weight.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.kernel.attention import ExactFit
from tabpfn_mt.models.pfn.kernel.basis import KINDS
from tabpfn_mt.models.pfn.kernel.labels import Labels

MARGINAL, PER_GROUP, PER_HEAD = 4, 7, 14


@dataclass(frozen=True)
class Grid:
    """Maps basis functions to their (column, kind) cell and back."""

    groups: Tensor
    columns: int

    def total(self, values: Tensor) -> Tensor:
        sums = values.new_zeros(*values.shape[:-1], self.columns * KINDS).index_add(-1, self.groups, values)
        return sums.unflatten(-1, (self.columns, KINDS))

    def spread(self, cells: Tensor) -> Tensor:
        return cells.flatten(-2).index_select(-1, self.groups)


@torch.no_grad()
def marginal_evidence(x: Tensor, values: Tensor, labelled: Tensor, labels: Labels, grid: Grid) -> Tensor:
    """(tables, targets, columns, KINDS, MARGINAL): each cell's relation to each target, taken alone."""
    count = labelled.sum(1).clamp(min=1)[..., None, None]
    squares = grid.total(labelled.mT @ x.square())
    explained = grid.total(labels.member.T @ (values.mT @ x).square()) / (squares + 1e-6)
    exists = squares > 1e-4
    surprise = (explained - 1) * (labels.freedom[..., None, None] * grid.total(torch.ones_like(x[0, 0]))).sqrt()
    parts = [exists, (squares / count).sqrt(), surprise.asinh() / 2, 2 * (explained / count).sqrt()]
    return torch.stack(parts, -1) * exists[..., None]


@torch.no_grad()
def fit_evidence(
    fit: ExactFit, x: Tensor, values: Tensor, labelled: Tensor, own: Tensor, freedom: Tensor, grid: Grid
) -> tuple[Tensor, Tensor]:
    """(tables, heads, columns, KINDS, PER_GROUP) and (tables, heads, PER_HEAD), for the target that a head serves.

    `own` is (heads, 1, channels) and marks that target's channels; `freedom` is (tables, heads).
    """
    kernels, inverse, count = fit.solution.kernels, fit.inverse, labelled.sum(2).clamp(min=1)
    coefficients = fit.solution.coefficients * own
    scale = (coefficients * values[:, None]).sum((2, 3)).clamp(min=1e-6) / count
    coefficients = coefficients * scale.rsqrt()[..., None, None]
    excess = coefficients @ coefficients.mT - inverse

    def quadratic(matrix: Tensor) -> Tensor:
        return ((matrix.flatten(1, 2) @ x).unflatten(1, matrix.shape[1:3]) * x[:, None]).sum(2)

    def by_difference(matrix: Tensor) -> Tensor:
        return grid.total(quadratic(matrix) - matrix.sum(3) @ x.square()) * (1 + 2 * kernels.smoothness)

    linear_fit, linear_chance = (
        grid.total((x.mT[:, None] @ coefficients).square().sum(3)),
        grid.total(quadratic(inverse)),
    )
    radial_excess, radial_chance = by_difference(excess * fit.decay), by_difference(inverse * fit.decay)

    sizes = grid.total(torch.ones_like(x[0, 0])).clamp(min=1)
    linear, radial = grid.total(kernels.linear[:, :, 0]) / sizes, grid.total(kernels.radial[:, :, 0]) / sizes
    weight = freedom[..., None, None]
    typical = radial_excess.square().sum((2, 3), keepdim=True).div(grid.columns).sqrt() + 1e-8
    per_group = [
        ((linear_fit + 1e-6) / (linear_chance + 1e-6).clamp(min=1e-6) - 1) * (weight * sizes).sqrt(),
        3 * weight * linear * (linear_fit - linear_chance),
        5 * linear * linear_chance,
        2 * radial_excess / (radial_chance.abs() + 0.02 * typical),
        3 * radial_excess / typical,
        3 * weight * radial * radial_excess,
        3 * radial * radial_chance,
    ]

    def head_total(cells: Tensor) -> Tensor:
        return cells.sum((2, 3))

    noise = kernels.noise[:, :, 0, : x.shape[1]] * labelled
    residual_freedom = (noise * inverse.diagonal(dim1=2, dim2=3)).sum(2).clamp(min=1e-3)
    errors = ((fit.held_out - values[:, None]).square() * own).sum(3) * labelled
    error = errors.sum(2) / count
    rougher = fit.radial * (fit.distance - kernels.smoothness).square()
    pairs = [
        (head_total(linear * (linear_fit - linear_chance)), head_total(linear * linear_chance)),
        (head_total(radial * radial_excess), head_total(radial * radial_chance)),
        (head_total(excess * fit.radial), head_total(inverse * fit.radial)),
        (head_total(noise[..., None] * coefficients.square()) - residual_freedom, residual_freedom),
        (head_total(excess * rougher), head_total(inverse * rougher)),
    ]
    per_head = [part for gap, chance in pairs for part in (gap * freedom, 5 * gap / (chance.abs() + 0.1))]
    per_head += [
        2 * (error + 1e-4).log(),
        (1 - error) * count.sqrt(),
        count - residual_freedom,
        (errors.square().sum(2) / count / (error.square() + 1e-8)).log1p(),
    ]
    return torch.stack(per_group, -1).asinh() / 2, torch.stack(per_head, -1).asinh() / 2
