"""What an architecture is to the trainer."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class Rows(NamedTuple):
    """(members, rows, columns) each. With a `context`, that many training rows come first; the rest are queries."""

    numeric: Tensor
    codes: Tensor
    context: int | None = None


class Network(nn.Module):
    """Built from a `Kit`, it maps `Rows` to (members, targets, outputs, rows).

    Every tensor of its `state_dict` has the members as its first axis.
    """

    attends_to_rows: ClassVar[bool] = False


def row_losses(outputs: Tensor, labels: Tensor, is_class: tuple[bool, ...]) -> Tensor:
    """Cross-entropy or squared error summed over targets: (members, rows). `labels` is (members, targets, rows)."""
    if all(is_class):
        return -outputs.log_softmax(2).gather(2, labels.long().unsqueeze(2)).sum((1, 2))
    if not any(is_class):
        return (outputs[:, :, 0] - labels).square().sum(1)
    losses = [row_losses(outputs[:, t : t + 1], labels[:, t : t + 1], (kind,)) for t, kind in enumerate(is_class)]
    return torch.stack(losses).sum(0)
