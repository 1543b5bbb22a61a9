"""Oblique directions along which a target bends. Weights per column cannot express them, so they become columns."""

import torch
from torch import Tensor
from torch.nn import functional

from tabpfn_mt.models.pfn.kernel.attention import ExactFit
from tabpfn_mt.models.pfn.kernel.labels import Labels

PER_TARGET = 4


@torch.no_grad()
def find_directions(fit: ExactFit, rows: Tensor, whitening: Tensor, labels: Labels) -> Tensor:
    """(tables, features, targets * PER_TARGET): the main axes of the radial part's gradients over the rows.

    Head t serves target t, and the first functions in `rows` are the features' z-scores.
    """
    z = rows[..., : whitening.shape[1]]
    # How each function moves with the z-scores, on average.
    slopes = whitening @ whitening @ (z.mT @ rows) / rows.shape[1]
    scatters = []
    for target, own in enumerate(fit.solution.coefficients.split(labels.widths, 3)):
        decay, coefficients = fit.decay[:, target], own[:, target]
        pulls = (decay @ (coefficients[..., None] * z[:, :, None]).flatten(2)).unflatten(2, (-1, z.shape[2]))
        pulls = pulls - (decay @ coefficients)[..., None] * z[:, :, None]
        metric = (slopes * fit.solution.kernels.radial[:, target]) @ slopes.mT
        gradients = (pulls - pulls.mean(1, keepdim=True)).flatten(1, 2) @ metric
        scatters.append(gradients.mT @ gradients)
    scatter = functional.pad(torch.stack(scatters, 1), (0, PER_TARGET, 0, PER_TARGET))
    strengths, axes = torch.linalg.eigh(scatter.double())
    # Measured from the first axis left out, so that a near tie at the cut-off changes nothing.
    sizes = (strengths[..., -PER_TARGET:] - strengths[..., -PER_TARGET - 1, None]).sqrt()
    directions = (axes[..., : z.shape[2], -PER_TARGET:] * sizes[:, :, None]).float()
    variance = (z[:, None] @ directions).square().mean(2, keepdim=True).sum(3, keepdim=True)
    return (directions * (2 / (variance + 1e-12)).sqrt()).transpose(1, 2).flatten(2)
