"""Operations on (tables, rows, columns) tensors that both priors use."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.prior.draw import Draw


def standardise(x: Tensor) -> Tensor:
    centred = x - x.mean(1, keepdim=True)
    return centred / (centred.square().mean(1, keepdim=True).sqrt() + 1e-8)


def pick(x: Tensor, columns: Tensor) -> Tensor:
    """Each table's own choice of columns; `columns` is (tables, chosen)."""
    return x.gather(2, columns[:, None].expand(-1, x.shape[1], -1))


def cut(draw: Draw, x: Tensor, levels: Sequence[int], evenness: float | Tensor = 0, skew: float = 1) -> Tensor:
    """Codes in value order, cut at quantiles that are random (evenness 0) or equally spaced (1).

    A `skew` above 1 makes random levels more unequal.
    """
    tables, rows, columns = x.shape
    exists = _existing(levels, x.device)
    sizes = draw.exponential(tables, columns, max(levels)) ** skew
    shares = ((evenness + (1 - evenness) * sizes) * exists).cumsum(-1)
    positions = (shares[..., :-1] / shares[..., -1:] * (rows - 2)).long()
    by_column = x.mT.contiguous()
    edges = by_column.sort().values.gather(2, positions).masked_fill(~exists[:, 1:], torch.inf)
    return torch.searchsorted(edges, by_column).mT.float()


def relabel(draw: Draw, codes: Tensor, levels: Sequence[int], probability: float | Tensor) -> Tensor:
    """Shuffle the codes of some columns, so that their order means nothing."""
    tables, _, columns = codes.shape
    order = (draw.uniform(tables, columns, max(levels)) + ~_existing(levels, codes.device)).argsort(-1)
    shuffled = order.mT.gather(1, codes.long()).float()
    return torch.where(draw.coin(tables, 1, columns, probability=probability), shuffled, codes)


def _existing(levels: Sequence[int], device: torch.device) -> Tensor:
    return torch.arange(max(levels), device=device) < torch.tensor(levels, device=device)[:, None]
