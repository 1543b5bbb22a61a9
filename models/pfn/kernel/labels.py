"""All targets as one matrix of centred channels: one per class, or a value and a rank for a numeric target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tabpfn_mt.models.pfn.batch import NUMERIC
from tabpfn_mt.models.pfn.scaling import Ranker, Scaler, soft_clip

RANK_SIZE = 1.7


@dataclass
class Labels:
    """A target's channels have a total variance of 1 and are 0 where its label is missing."""

    classes: tuple[int, ...]
    target_of: Tensor  # (channels,)
    code: Tensor  # (channels,) position within the target
    member: Tensor  # (channels, targets) indicator
    numeric: Tensor  # (targets,)
    observed: Tensor  # (tables, rows, targets) indicator
    scaler: Scaler
    ranker: Ranker
    # Set by `fit`:
    mean: Tensor  # (tables, 1, channels): a class's share
    spread: Tensor  # (tables, 1, channels)
    values: Tensor  # (tables, rows, channels)

    @classmethod
    def fit(cls, y: Tensor, classes: tuple[int, ...]) -> "Labels":
        pairs = [(target, code) for target, count in enumerate(classes) for code in range(count or 2)]
        target_of, code = torch.tensor(pairs, device=y.device).T
        member = torch.eye(len(classes), device=y.device)[target_of]
        numeric = torch.tensor(classes, device=y.device) == NUMERIC
        observed, zero = (~y.isnan()).float(), y.new_zeros(())
        labels = cls(
            classes, target_of, code, member, numeric, observed, Scaler.fit(y), Ranker.fit(y), zero, zero + 1, zero
        )
        labels.mean = labels(y).sum(1, keepdim=True) / labels.count[:, None, target_of]
        variance = (labels(y).square().sum(1) @ member) / labels.count
        labels.spread = variance.clamp(min=1e-4).sqrt()[:, None, target_of]
        labels.values = labels(y)
        return labels

    def __call__(self, y: Tensor) -> Tensor:
        value, rank = soft_clip(self.scaler(y), 4), RANK_SIZE * self.ranker(y)
        as_number = torch.where(self.code == 0, value[..., self.target_of], rank[..., self.target_of])
        wide = y[..., self.target_of]
        channels = torch.where(self.numeric[self.target_of], as_number, wide == self.code)
        return ((channels - self.mean) / self.spread).masked_fill(wide.isnan(), 0)

    @property
    def widths(self) -> list[int]:
        return [count or 2 for count in self.classes]

    @property
    def count(self) -> Tensor:
        """(tables, targets) labelled rows."""
        return self.observed.sum(1).clamp(min=1)

    @property
    def freedom(self) -> Tensor:
        """(tables, targets) effective number of independent channels."""
        covariance = self.values.mT @ self.values / self.count[:, None, self.target_of]
        return 1 / ((covariance.square() @ self.member) * self.member).sum(1).clamp(0.05, 1)

    def average(self, cells: Tensor) -> Tensor:
        """(tables, k, rows, channels) to (tables, k, targets): summed over channels, averaged over labelled rows."""
        return (cells * self.observed[:, None, :, self.target_of]).sum(2) @ self.member / self.count[:, None]

    def bounded(self, predictions: Tensor) -> Tensor:
        """(tables, k, rows, channels) with most of any overshoot past a probability of 0 or 1 removed."""
        room = 1e6 * self.numeric[self.target_of]
        low, high = -self.mean / self.spread - room, (1 - self.mean) / self.spread + room
        return predictions.lerp(predictions.clamp(low[:, None], high[:, None]), 0.75)

    def association(self) -> Tensor:
        """(tables, targets, targets): about the squared correlation of two targets' labels, beyond chance."""
        shared = (self.observed.mT @ self.observed).clamp(min=1)
        squares = self.member.T @ (self.values.mT @ self.values).square() @ self.member / shared.square()
        freedom = self.freedom
        return ((squares - 1 / shared) * (freedom[:, None] * freedom[..., None]).sqrt()).clamp(0, 1)

    def transfer_map(self) -> Tensor:
        """(tables, channels, channels): each target's labels regressed on the other targets' labels."""
        others = 1 - self.member.T  # (targets, channels)
        labelled = self.values[:, None] * self.observed.mT[..., None]
        products = labelled.mT @ self.values[:, None] * others[..., None]
        ridge = (3 + 0.01 * self.count)[..., None, None] * torch.eye(len(self.code), device=others.device)
        weights = torch.linalg.solve_ex(products * others[:, None] + ridge, products).result
        return (weights * self.member.T[:, None]).sum(1)

    def order_maps(self) -> Tensor:
        """(tables, 2, channels, channels): class shifts reduced to a trend along the class order, or trend and bend."""
        same = self.member @ self.member.T
        share = self.mean * ~self.numeric[self.target_of]

        def unit(curve: Tensor, *earlier: Tensor) -> Tensor:
            for other in earlier:
                curve = curve - other * ((curve * other * share) @ same)
            return curve / ((curve.square() * share) @ same + 1e-6).sqrt()

        flat = torch.ones_like(share)
        trend = unit(share @ same.triu() - share / 2, flat)
        curves = torch.stack([trend, unit(trend.square(), flat, trend)], 1)
        maps = (curves.mT * curves * share[:, None] * same).cumsum(1)
        return maps + torch.diag(self.numeric[self.target_of].float())
