"""The paper's prior: class targets and features that are nodes of the same causal graph."""

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.batch import NUMERIC, Batch, Layout
from tabpfn_mt.models.pfn.prior.columns import cut, pick, relabel
from tabpfn_mt.models.pfn.prior.draw import Draw
from tabpfn_mt.models.pfn.prior.scm import sample_scm
from tabpfn_mt.models.pfn.recipe import Recipe


def paper_batch(draw: Draw, recipe: Recipe, rows: int, context: int, features: int, targets: int) -> Batch:
    x, scores = _graphs(draw, recipe, rows, features, targets)
    tables, _, features = x.shape
    with_categories = draw.coin(tables, 1, 1, probability=recipe.prior.categorical_probability)
    categorical = with_categories & draw.coin(tables, 1, features, probability=draw.uniform(tables, 1, 1))
    levels = [draw.log_integer(2, 12)]
    x = torch.where(categorical, relabel(draw, cut(draw, x, levels), levels, 0.5), x)

    # As in TabPFN v1, half of the targets are binary and half keep their classes in order.
    classes = tuple(2 if draw.chance(0.5) else draw.integer(2, recipe.network.max_classes) for _ in range(targets))
    y = [relabel(draw, cut(draw, scores[..., [t]], [count]), [count], 0.5) for t, count in enumerate(classes)]
    return Batch(x, torch.cat(y, 2), Layout((NUMERIC,) * features, classes), context)


def _graphs(draw: Draw, recipe: Recipe, rows: int, features: int, targets: int) -> tuple[Tensor, Tensor]:
    """Appendix B's three structures: one shared graph, one per target, or a random number between."""
    prior, tables = recipe.prior, recipe.training.batch_size
    fewest, most = (min(bound, targets) for bound in prior.scm_count)
    count = {"shared": 1, "per-target": targets, "distributed": draw.integer(fewest, most)}[prior.scms]
    if count == 1:
        return sample_scm(draw, prior, tables, rows, features, targets)
    features = max(features, count)
    parts = [
        sample_scm(draw, prior, tables, rows, len(range(graph, features, count)), len(range(graph, targets, count)))
        for graph in range(count)
    ]
    x, y = (torch.cat(pieces, 2) for pieces in zip(*parts, strict=True))
    return pick(x, draw.orders(tables, features)), pick(y, draw.orders(tables, targets))
