"""Synthetic tables to pretrain on."""

from collections.abc import Sequence

import torch

from tabpfn_mt.models.pfn.batch import Batch
from tabpfn_mt.models.pfn.prior.draw import Draw
from tabpfn_mt.models.pfn.prior.mixed import mixed_batch
from tabpfn_mt.models.pfn.prior.paper import paper_batch
from tabpfn_mt.models.pfn.recipe import Recipe


@torch.no_grad()
def sample_batch(recipe: Recipe, seed: Sequence[int], device: torch.device | str = "cpu") -> Batch:
    """A batch depends on its seed alone, so a resumed run needs no generator state."""
    draw, prior = Draw(seed, device), recipe.prior
    rows = draw.log_integer(*prior.rows)
    context = min(max(2, round(rows * draw.number(*prior.context_share))), rows - 1)
    features, targets = max(1, round(draw.tnlu(prior.features))), draw.integer(*prior.targets)
    build = paper_batch if prior.kind == "paper" else mixed_batch
    return build(draw, recipe, rows, context, features, targets)
