"""The encoded problems of one stack, as tensors that stay on the device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tabpfn_mt.models.deep.encoding import ClassTarget, Encoded
from tabpfn_mt.models.deep.network import Network, Rows, row_losses

_ROW_MULTIPLE = 4
EVALUATION_ROWS = 512


class Batches(NamedTuple):
    steps: int
    rows: int

    @classmethod
    def of(cls, fit_rows: int, batch_size: int) -> "Batches":
        """As many steps as a `DataLoader` takes, but of equal size, so that none is a remainder of a row or two.

        The size is rounded up, so that folds which differ by a row can share a stack; a few rows then come twice.
        """
        steps = math.ceil(fit_rows / batch_size)
        return cls(steps, math.ceil(fit_rows / (steps * _ROW_MULTIPLE)) * _ROW_MULTIPLE)


def output_offsets(members: Sequence[Encoded]) -> Tensor:
    """(members, targets, outputs, 1), added to the outputs: the log prior of each class, and -inf for padding."""
    priors = [
        [target.log_prior if isinstance(target, ClassTarget) else np.zeros(1) for target in member.targets]
        for member in members
    ]
    width = max(len(prior) for member in priors for prior in member)
    offsets = np.full((len(members), len(priors[0]), width, 1), -np.inf, np.float32)
    for position, member in enumerate(priors):
        for target, prior in enumerate(member):
            offsets[position, target, : len(prior), 0] = prior
    return torch.from_numpy(offsets)


class Stack:
    """All members' rows in one table. Methods work on the `active` members, in that order."""

    def __init__(self, members: Sequence[Encoded], batches: Batches, device: torch.device) -> None:
        self.members, self.batches, self.device = members, batches, device
        self._numeric = self._place(np.concatenate([member.numeric for member in members]))
        self._codes = self._place(np.concatenate([member.codes for member in members]))
        self._labels = self._place(np.concatenate([member.labels for member in members]))
        self._starts = np.cumsum([0] + [len(member.labels) for member in members[:-1]])
        self._all_offsets = output_offsets(members).to(device)
        self._is_class = members[0].columns.is_class
        self._shufflers = [np.random.default_rng([member.seed, 3]) for member in members]
        self.activate(np.arange(len(members)))

    def activate(self, active: np.ndarray) -> None:
        self.active = active
        members = [self.members[position] for position in active]
        self._offsets = self._all_offsets[active]
        self._context = self._index([member.fit for member in members], self.batches.rows)
        sizes = np.array([[len(member.validation)] for member in members])
        self._validation = self._index([member.validation for member in members], sizes.max())
        self._validation_weights = self._place(((np.arange(sizes.max()) < sizes) / sizes).astype(np.float32))

    def shuffled_batches(self) -> tuple[Tensor, ...]:
        orders = [self._shufflers[position].permutation(self.members[position].fit) for position in self.active]
        return self._index(orders, self.batches.steps * self.batches.rows).split(self.batches.rows, 1)

    def training_loss(self, network: Network, batch: Tensor) -> Tensor:
        """The sum of the members' mean losses, whose gradient for each member is that of its own loss."""
        return self._losses(self._outputs(network, batch), batch).sum() / self.batches.rows

    def validation_losses(self, network: Network) -> np.ndarray:
        losses = self._losses(self._evaluate(network, self._validation), self._validation)
        return (losses * self._validation_weights).sum(1).cpu().numpy()

    def predict(self, network: Network) -> list[list[np.ndarray]]:
        members = [self.members[position] for position in self.active]
        index = self._index([member.test for member in members], max(1, *(len(member.test) for member in members)))
        outputs = self._evaluate(network, index).cpu().numpy()
        return [member.decode(own[..., : len(member.test)]) for member, own in zip(members, outputs, strict=True)]

    def _place(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def _index(self, rows: Sequence[np.ndarray], length: int) -> Tensor:
        """(members, length) rows of the shared table; each member's list is cut or repeated to fit."""
        return self._place(np.stack([np.resize(own, length) for own in rows]) + self._starts[self.active, None])

    def _outputs(self, network: Network, index: Tensor, context: int | None = None) -> Tensor:
        return network(Rows(_take(self._numeric, index), _take(self._codes, index), context)) + self._offsets

    def _losses(self, outputs: Tensor, index: Tensor) -> Tensor:
        return row_losses(outputs, _take(self._labels, index).mT, self._is_class)

    @torch.no_grad()
    def _evaluate(self, network: Network, index: Tensor) -> Tensor:
        network.eval()
        context = self._context if network.attends_to_rows else self._context[:, :0]
        size = context.shape[1]
        chunks = [torch.cat([context, chunk], 1) for chunk in index.split(EVALUATION_ROWS, 1)]
        return torch.cat([self._outputs(network, chunk, size)[..., size:] for chunk in chunks], -1)


def _take(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(*index.shape, table.shape[1])
