"""From blended predictions to class logits, or to a mean and quantiles. One small network serves every channel."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabpfn_mt.models.pfn.batch import NUMERIC
from tabpfn_mt.models.pfn.kernel.labels import Labels
from tabpfn_mt.models.pfn.kernel.mixer import MEASURES, TARGET_TRAITS, measure
from tabpfn_mt.models.pfn.layers import mlp, zeroed
from tabpfn_mt.models.pfn.recipe import Network
from tabpfn_mt.models.pfn.scaling import soft_clip

BLENDS = 3
# Quantiles are predicted at these normal scores, which reach from 0.1% to 99.9%.
QUANTILE_SCORES = torch.linspace(-3.1, 3.1, 33)
QUANTILE_LEVELS = torch.special.ndtr(QUANTILE_SCORES)
CELL_INPUTS, TERMS = BLENDS + 13, BLENDS + 4


@dataclass(frozen=True)
class Calibration:
    """The context as the decoder sees it."""

    labels: Labels
    state: Tensor  # (tables, targets, width)
    keys: Tensor  # (tables, rows, channels) held-out blend
    ballots: Tensor  # (tables, rows, 2 * channels) held-out errors, with and without their sign
    error: Tensor  # (tables, 1, channels) the target's root mean squared error
    size: Tensor  # (tables, 1, channels) the target's root mean squared prediction


class Decoder(nn.Module):
    def __init__(self, config: Network) -> None:
        super().__init__()
        width = config.width // 2
        self.votes = "vote" not in config.without
        self.read_target = mlp(width + MEASURES + TARGET_TRAITS, 2 * width, width)
        self.target_dials = zeroed(nn.Linear(width, 1 + TERMS))
        self.read_cell = nn.Linear(CELL_INPUTS, width)
        self.blocks = nn.ModuleList([mlp(width, width, width), mlp(2 * width, 2 * width, width)])
        self.to_logit = zeroed(nn.Linear(width, 1 + TERMS))
        self.to_distribution = mlp(2 * width, 2 * width, 4 + TERMS + len(QUANTILE_SCORES) - 1, start_at_zero=True)

    def calibrate(self, blends: Tensor, labels: Labels, summary: Tensor, traits: Tensor) -> Calibration:
        keys = blends.detach().mean(1, keepdim=True)
        residuals = labels.values[:, None] - keys
        state = self.read_target(torch.cat([summary, measure(keys, labels)[:, :, 0], traits], 2))
        error, size = (
            (labels.average(part.square()) + 1e-5).sqrt()[..., labels.target_of] for part in (residuals, keys)
        )
        return Calibration(labels, state, keys[:, 0], torch.cat([residuals, residuals.abs()], 3)[:, 0], error, size)

    def vote(self, calibration: Calibration, blend: Tensor, sharpness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Among context rows that were predicted alike: the mean label, the mean error and the mean absolute error."""
        labels, keys = calibration.labels, calibration.keys / calibration.size
        weights = labels.member.T[:, None] * (1.5 + sharpness.clamp(-4, 4)).exp()[..., None]  # (tables, targets, 1, L)
        closeness = (2 * (blend / calibration.size)[:, None] * weights) @ keys.mT[:, None]
        bias = 1e4 * (labels.observed.mT[:, :, None] - 1) - weights @ keys.square().mT[:, None]
        # Far rows get a weight of e^-30, not a denormal number, on which CPUs are slow.
        closeness = closeness + bias
        closeness = (closeness - closeness.detach().amax(3, keepdim=True)).clamp(min=-30)
        polled = closeness.softmax(3) @ torch.cat([labels.values, calibration.ballots], 2)[:, None]
        return (polled * labels.member.T.repeat(1, 3)[:, None]).sum(1).mul(self.votes).chunk(3, 2)  # type: ignore[return-value]

    def forward(self, calibration: Calibration, blends: Tensor, disagreement: Tensor) -> list[Tensor]:
        """Per target: (tables, rows, classes) logits, or the mean and the quantiles in z-scores of the labels."""
        labels, error = calibration.labels, calibration.error
        blend, dials = blends.mean(1), self.target_dials(calibration.state)
        vote, drift, scatter = self.vote(calibration, blend.detach(), dials[..., :1])
        share, numeric = labels.mean.clamp(min=1e-4), labels.numeric[labels.target_of]
        probability = share + labels.spread * blend
        log_share, log_blend = share.log().expand_as(blend), _soft_log(probability, share)
        log_vote = _soft_log(share + labels.spread * vote, share)
        differences = (blends - blend[:, None]).movedim(1, 3)

        classes_only = [log_share / 2, log_blend / 2, log_vote / 2, 2 * probability]
        inputs = [
            blend,
            blend / calibration.size,
            vote,
            2 * drift / error,
            scatter / error,
            (scatter / error + 0.05).log(),
        ]
        inputs += [3 * disagreement / error, (labels.code * numeric).expand_as(blend), blend.abs()]
        cells = torch.stack([*inputs, *(part * ~numeric for part in classes_only)], 3)
        cells = soft_clip(torch.cat([cells, 5 * differences / error[..., None]], 3), 4)
        hidden = self.read_cell(cells) + calibration.state[:, None, labels.target_of]
        hidden = hidden + self.blocks[0](hidden)
        # Classes hear of each other in proportion to their probability.
        voice = torch.where(numeric, 1, log_blend.detach().exp())[..., None]
        pooled = (labels.member.T @ (hidden * voice)) / (labels.member.T @ voice)
        hidden = hidden + self.blocks[1](torch.cat([hidden, pooled.index_select(2, labels.target_of)], 3))

        sharp = (blend / (error.square() + 0.15)).clamp(-20, 20)
        terms = torch.cat(
            [torch.stack([log_blend - log_share, log_vote - log_share, sharp, log_share], 3), differences], 3
        )
        own, coefficients = self.to_logit(hidden).split([1, TERMS], 3)
        coefficients = 0.3 * coefficients + dials[:, None, labels.target_of, 1:]
        logits = 0.7 * log_blend + 0.3 * (log_share + sharp) + own[..., 0] + (terms * coefficients).sum(3)
        logits = logits.masked_fill(labels.mean <= 0, -1e4)

        first = (labels.code == 0).nonzero()[:, 0]
        terms = torch.stack([vote - blend, drift, blend * error, blend[..., (first + 1)[labels.target_of]] * error], 3)
        terms = torch.cat([terms, differences], 3)[:, :, first]
        outputs = self.to_distribution(torch.cat([hidden[:, :, first], hidden[:, :, first + 1]], 3))
        numbers = _distribution(outputs, blend[..., first, None], error[..., first, None], terms)
        numbers = numbers * labels.spread[..., first, None] + labels.mean[..., first, None]
        per_target = logits.split(labels.widths, 2)
        return [numbers[:, :, t] if count == NUMERIC else per_target[t] for t, count in enumerate(labels.classes)]


def _soft_log(probability: Tensor, share: Tensor) -> Tensor:
    """A log that stays finite and increasing where a linear prediction of a probability falls below 0."""
    return ((probability + (probability.square() + (0.15 * share).square() + 1e-5).sqrt()) / 2 + 1e-5).log()


def _distribution(outputs: Tensor, centre: Tensor, error: Tensor, terms: Tensor) -> Tensor:
    """The mean, then quantiles that cannot cross: a median with positive gaps on both sides."""
    shifts, scale, coefficients, gaps = outputs.split([3, 1, TERMS, len(QUANTILE_SCORES) - 1], 3)
    width = error * (3 * (scale / 3).tanh()).exp()
    centre = centre + (terms * coefficients).sum(3, keepdim=True) + error * shifts[..., :1]
    step = float(QUANTILE_SCORES[1] - QUANTILE_SCORES[0])
    offsets = functional.pad(step * (4 * (gaps / 4).tanh()).exp(), (1, 0)).cumsum(3)
    offsets = offsets - offsets[..., len(QUANTILE_SCORES) // 2, None]
    return torch.cat([centre + width * shifts[..., 1:2], centre + width * (shifts[..., 2:] + 0.8 * offsets)], 3)
