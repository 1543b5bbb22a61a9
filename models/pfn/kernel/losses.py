"""Pretraining losses per (table, target). Numeric errors enter by their log, as they would in a likelihood."""

import torch
from torch import Tensor
from torch.nn import functional

from tabpfn_mt.models.pfn.kernel.decoder import QUANTILE_LEVELS


def class_loss(logits: Tensor, truth: Tensor, shares: Tensor, balance: float) -> Tensor:
    """Cross-entropy in which a class weighs its (tables, 1, classes) share of the context to the power `-balance`.

    The logits are shifted by the same weights, so the true probabilities remain the best answer.
    Rows of a class that the context lacks are left out: no model can name it.
    """
    weights = shares.clamp(min=1e-3) ** -balance
    weights = weights / (weights * shares).sum(2, keepdim=True).clamp(min=1)
    losses = functional.cross_entropy((logits + weights.log()).mT, truth.long(), reduction="none")
    losses = losses * weights[:, 0].gather(1, truth.long())
    nameable = logits.gather(2, truth.long()[..., None])[..., 0] > -9e3
    return (losses * nameable).sum(1) / nameable.sum(1).clamp(min=1)


def ranking_loss(logits: Tensor, truth: Tensor, shares: Tensor) -> Tensor:
    """One minus the correlation of a class's probability with its indicator, averaged over the classes.

    Where the signal is weak, probabilities barely vary and cross-entropy hardly cares how they order the rows.
    This does care, and the true probabilities are its best answer too.
    """
    probabilities, variance = logits.softmax(2), shares * (1 - shares)
    centred = probabilities - probabilities.mean(1, keepdim=True)
    hits = truth[..., None] == torch.arange(logits.shape[2], device=logits.device)
    size = (centred.square().mean(1, keepdim=True) + (0.05 * variance).square()) * variance
    correlation = (centred * hits).mean(1, keepdim=True) / (size + 1e-14).sqrt()
    present = variance > 1e-6
    return ((1 - correlation) * present).sum((1, 2)) / present.sum((1, 2)).clamp(min=1)


def numeric_loss(output: Tensor, truth: Tensor) -> Tensor:
    """The pinball loss of the quantiles, and the squared error of the mean."""
    gaps = truth.clamp(-12, 12)[..., None] - output
    levels = QUANTILE_LEVELS.to(output.device)
    # Tail quantiles have small pinball losses and would otherwise be slow to learn.
    pinball = torch.maximum(levels * gaps[..., 1:], (levels - 1) * gaps[..., 1:]) / (levels * (1 - levels)).sqrt()
    return 0.4 * (pinball.mean((1, 2)) + 0.02).log() + 0.2 * (gaps[..., 0].square().mean(1) + 0.02).log()


def blend_loss(blend: Tensor, truth: Tensor, member: Tensor) -> Tensor:
    return 0.5 * ((blend - truth).square().mean(1) @ member + 0.05).log()
