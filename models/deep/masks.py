"""Dropout masks cut from one ring of random numbers, because drawing them afresh costs more than the layers do."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

# A prime, so that a mask longer than the ring never repeats on the same units.
RING = 65_521
_STARTS_PER_DRAW = 512


@cache
def _ring() -> Tensor:
    # Evenly spaced values, shuffled: the share below any rate is that rate.
    return torch.from_numpy((np.random.default_rng(0).permutation(RING) + 0.5) / RING).float()


class Masks:
    """Each mask of each member starts at a point of the ring that the member's own generator picks."""

    def __init__(self, generators: Sequence[np.random.Generator], rate: float, device: torch.device) -> None:
        self.rate = rate
        self.scale = 1 / (1 - rate)
        self._generators = list(generators)
        self._device = device
        self._starts = torch.empty(0, len(generators), dtype=torch.long, device=device)
        self._unrolled: dict[tuple[float, float], Tensor] = {}

    def draw(self, shape: Sequence[int], kept: float, dropped: float) -> Tensor:
        """A new tensor of `shape`, whose first axis is the members, filled with the two values."""
        size = int(np.prod(shape[1:]))
        unrolled = self._unrolled.get((kept, dropped))
        if unrolled is None or len(unrolled) < RING + size:
            ring = torch.where(_ring() < self.rate, dropped, kept).to(self._device)
            unrolled = self._unrolled[kept, dropped] = ring.repeat(size // RING + 2)
        return unrolled.unfold(0, size, 1).index_select(0, self._next_starts()).view(*shape)

    def keep(self, positions: np.ndarray) -> None:
        self._generators = [self._generators[position] for position in positions]
        self._starts = self._starts[:, positions]

    def _next_starts(self) -> Tensor:
        if not len(self._starts):
            starts = np.column_stack([rng.integers(RING, size=_STARTS_PER_DRAW) for rng in self._generators])
            self._starts = torch.as_tensor(starts, device=self._device)
        current, self._starts = self._starts[0], self._starts[1:]
        return current
