"""The default prior: any mix of class and numeric targets, with categories, missing values and missing labels."""

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.batch import NUMERIC, Batch, Layout
from tabpfn_mt.models.pfn.prior.columns import cut, relabel, standardise
from tabpfn_mt.models.pfn.prior.draw import Draw
from tabpfn_mt.models.pfn.prior.functions import SCORES, sample_functions
from tabpfn_mt.models.pfn.prior.latents import sample_nodes
from tabpfn_mt.models.pfn.prior.observation import blank_features, distort, record_features, sample_levels
from tabpfn_mt.models.pfn.recipe import Recipe

ALWAYS_LABELLED = 6


def mixed_batch(draw: Draw, recipe: Recipe, rows: int, context: int, features: int, targets: int) -> Batch:
    tables = recipe.training.batch_size
    nodes, hidden = sample_nodes(draw, recipe.prior, tables, rows, features, targets * SCORES)
    noise = draw.normal(tables, rows, targets * SCORES)
    subjects = max(4, rows // draw.log_integer(2, 16))
    subject = draw.indices(subjects, tables, rows, 1)
    if repeats := draw.chance(0.14):
        nodes, hidden, noise = _repeat_subjects(draw, subject, nodes, hidden, noise)
    levels = sample_levels(draw, features, rows)
    coded = recipe.prior.coded_categories
    x, acting = record_features(draw, nodes, levels, rare_levels=coded and draw.chance(0.3))
    if repeats and draw.chance(0.5):
        x, levels = torch.cat([x, subject], 2), (*levels, subjects)
        nodes = torch.cat([nodes, noise[..., :1]], 2)
    scores = _scores(draw, sample_functions(draw, acting, targets, recipe.prior.surfaces), hidden, noise)

    numeric_share = draw.choice([0, 0.5, 1], [0.6, 0.25, 0.15])
    classes = tuple(NUMERIC if draw.chance(numeric_share) else _class_count(draw, recipe) for _ in range(targets))
    record = _record_target
    if recipe.prior.rare_events and draw.chance(0.22):
        scores, record = _with_common_cause(draw, scores), _record_event
    y = torch.cat([record(draw, *pair) for pair in zip(scores.split(SCORES, 2), classes, strict=True)], 2)
    if draw.chance(0.25):
        x = blank_features(draw, x, nodes, scores)
    if targets > 1 and draw.chance(0.25):
        rate = draw.uniform(tables, 1, targets, low=0.1, high=0.9) * draw.coin(tables, 1, targets, probability=0.4)
        unlabelled = draw.coin(tables, rows, targets, probability=rate)[:, ALWAYS_LABELLED:context]
        y[:, ALWAYS_LABELLED:context].masked_fill_(unlabelled, torch.nan)
    if coded and draw.chance(0.35):
        levels = (NUMERIC,) * len(levels)
    return Batch(x, y, Layout(levels, classes), context)


def _repeat_subjects(
    draw: Draw, subject: Tensor, nodes: Tensor, hidden: Tensor | None, noise: Tensor
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Several rows describe one subject: they share some columns, and part of what the columns leave unexplained."""
    tables = len(nodes)

    def repeated(values: Tensor, change: Tensor) -> Tensor:
        return standardise(values.gather(1, subject.expand_as(values)) + change * values.roll(1, 1))

    drift = draw.log_uniform(tables, 1, 1, low=0.05, high=1)
    varying = draw.coin(tables, 1, nodes.shape[2], probability=draw.uniform(tables, 1, 1, low=0.3, high=1.3))
    hidden = None if hidden is None else repeated(hidden, drift)
    return (
        repeated(nodes, drift * varying),
        hidden,
        repeated(noise, draw.log_uniform(tables, 1, noise.shape[2], low=0.05, high=3)),
    )


def _scores(draw: Draw, functions: Tensor, hidden: Tensor | None, noise: Tensor) -> Tensor:
    """A target is a hidden node or a noisy function of the features. Then targets are mixed with each other."""
    tables, _, width = functions.shape
    targets = width // SCORES

    def per_target(values: Tensor) -> Tensor:
        return values.repeat_interleave(SCORES, 2)

    level = draw.log_uniform(tables, 1, 1, low=0.15, high=2.5) * (0.5 * draw.normal(tables, 1, targets)).exp()
    level = level * torch.where(draw.coin(tables, 1, 1, probability=0.25), draw.uniform(tables, 1, 1) ** 3 * 0.2, 1)
    uneven = draw.coin(tables, 1, 1, probability=0.3) * draw.uniform(tables, 1, 1, high=0.7)
    noise = standardise(noise * (uneven * (functions.roll(1, 2).clamp(-3, 3) + draw.normal(*noise.shape))).exp())
    scores = functions + per_target(level) * noise
    if hidden is not None:
        natural = draw.coin(tables, 1, targets, probability=draw.uniform(tables, 1, 1, low=-0.3, high=1.6))
        blurred = hidden + per_target(level) * noise * draw.coin(tables, 1, 1, probability=0.45)
        scores = torch.where(per_target(natural), blurred, scores)

    by_target = standardise(scores).unflatten(2, (targets, SCORES))
    relatedness = draw.coin(tables, 1, 1, probability=0.6) * draw.log_uniform(tables, 1, 1, low=0.2, high=4)
    common = draw.normal(tables, targets, 1) * draw.normal(tables, 1, targets)
    pairwise = draw.normal(tables, targets, targets) * draw.coin(tables, targets, targets, probability=0.25)
    mixing = torch.eye(targets, device=draw.device) + relatedness * (common / targets**0.5 + 0.5 * pairwise)
    return standardise(torch.einsum("bnts,but->bnus", by_target, mixing).flatten(2))


def _with_common_cause(draw: Draw, scores: Tensor) -> Tensor:
    """The first target's score raises most of the others, as in sparse multi-label data, and lowers a few."""
    tables, _, width = scores.shape
    shared = (draw.uniform(tables, 1, 1, high=1.2) + 0.15 * draw.normal(tables, 1, width)).clamp(0, 0.97)
    sign = torch.where(draw.coin(tables, 1, width, probability=0.2), -1, 1)
    # What the features leave unexplained may be each target's own.
    own = torch.where(draw.coin(tables, 1, 1, probability=0.5), scores, scores.roll(1, 1))
    mixed = standardise(sign * shared.sqrt() * scores[..., :1] + (1 - shared).sqrt() * own)
    return torch.cat([scores[..., :1], mixed[..., 1:]], 2)


def _record_event(draw: Draw, scores: Tensor, classes: int) -> Tensor:
    """Most rows are in the lowest class, and each higher class is rarer. A number is a count."""
    tables, rows, _ = scores.shape
    tail = (scores[..., :1].argsort(1, descending=True).argsort(1) + 0.5) / rows
    rate = draw.log_uniform(tables, 1, 1, low=min(5 / rows, 0.1), high=0.6)
    decay = draw.uniform(tables, 1, 1, low=0.15, high=0.6 if classes else 0.9)
    counts = ((tail / rate).log() / decay.log()).ceil().clamp(min=0)
    return counts.clamp(max=classes - 1) if classes else counts


def _class_count(draw: Draw, recipe: Recipe) -> int:
    most = recipe.network.max_classes
    return min(most, draw.choice([2, draw.integer(3, 6), draw.integer(3, max(3, most))], [0.47, 0.43, 0.1]))


def _record_target(draw: Draw, scores: Tensor, classes: int) -> Tensor:
    """Classes are ranges of the first score, or the winners among random mixtures of all scores."""
    tables = len(scores)
    if classes == NUMERIC:
        return distort(draw, scores[..., :1])
    evenness = draw.uniform(tables, 1, 1, low=-0.2, high=1.3).clamp(0.03, 1)
    ranges = cut(draw, scores[..., :1], [classes], evenness)
    ranges = torch.where(draw.coin(tables, 1, 1, probability=0.25), _grades(draw, scores[..., :1], classes), ranges)
    ranges = relabel(draw, ranges, [classes], 0.3)
    directions = torch.nn.functional.normalize(draw.normal(tables, SCORES, classes), dim=1)
    winners = (scores @ directions + 0.3 * draw.normal(tables, 1, classes)).argmax(2, keepdim=True).float()
    return torch.where(draw.coin(tables, 1, 1, probability=0.25 if classes == 2 else 0.4), winners, ranges)


def _grades(draw: Draw, score: Tensor, classes: int) -> Tensor:
    """Ranges of equal width, like ratings or counts: the outer classes are rare, and with skew most rows are lowest."""
    value = (score.clamp(-3, 3) * draw.uniform(len(score), 1, 1, low=0.01, high=0.6 if classes == 2 else 1.3)).exp()
    value = value - value.amin(1, keepdim=True)
    return (value / (value.amax(1, keepdim=True) + 1e-9) * classes).floor().clamp(max=classes - 1)
