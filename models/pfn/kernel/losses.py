"""Pretraining losses per (table, target). Numeric errors enter by their log, as they would in a likelihood."""

import torch
from torch import Tensor
from torch.nn import functional

from tabpfn_mt.models.pfn.kernel.decoder import QUANTILE_LEVELS


def class_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Rows of a class that the context lacks are left out: no model can name it."""
    losses = functional.cross_entropy(logits.mT, truth.long(), reduction="none")
    nameable = logits.gather(2, truth.long()[..., None])[..., 0] > -9e3
    return (losses * nameable).sum(1) / nameable.sum(1).clamp(min=1)


def numeric_loss(output: Tensor, truth: Tensor) -> Tensor:
    """The pinball loss of the quantiles, and the squared error of the mean."""
    gaps = truth.clamp(-12, 12)[..., None] - output
    levels = QUANTILE_LEVELS.to(output.device)
    # Tail quantiles have small pinball losses and would otherwise be slow to learn.
    pinball = torch.maximum(levels * gaps[..., 1:], (levels - 1) * gaps[..., 1:]) / (levels * (1 - levels)).sqrt()
    return 0.4 * (pinball.mean((1, 2)) + 0.02).log() + 0.2 * (gaps[..., 0].square().mean(1) + 0.02).log()


def blend_loss(blend: Tensor, truth: Tensor, member: Tensor) -> Tensor:
    return 0.5 * ((blend - truth).square().mean(1) @ member + 0.05).log()
