"""Seeded randomness for the priors: Python numbers for shapes, tensors on the device for contents."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from tabpfn_mt.models.pfn.recipe import Tnlu

Option = TypeVar("Option")


class Draw:
    def __init__(self, seed: Sequence[int], device: torch.device | str = "cpu") -> None:
        self.numbers = np.random.default_rng(seed)
        self.device = torch.device(device)
        self.generator = torch.Generator(self.device).manual_seed(int(self.numbers.integers(2**62)))

    def chance(self, probability: float) -> bool:
        return bool(self.numbers.random() < probability)

    def choice(self, options: Sequence[Option], weights: Sequence[float] | None = None) -> Option:
        return options[self.numbers.choice(len(options), p=weights)]

    def number(self, low: float, high: float) -> float:
        return float(self.numbers.uniform(low, high))

    def integer(self, low: int, high: int) -> int:
        return int(self.numbers.integers(low, high + 1))

    def log_integer(self, low: int, high: int) -> int:
        return min(high, int(math.exp(self.number(math.log(low), math.log(high + 1))) + 1e-9))

    def tnlu(self, spec: Tnlu) -> float:
        mean = math.exp(self.number(math.log(spec.low), math.log(spec.high)))
        std = mean * 10 ** self.number(-2, 0)
        while (value := self.numbers.normal(mean, std)) < 0:
            pass
        return min(spec.min + value, spec.max)

    def per_table(self, values: Sequence[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device).view(-1, 1, 1)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def uniform(self, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=self.generator, device=self.device)

    def log_uniform(self, *shape: int, low: float, high: float) -> Tensor:
        return self.uniform(*shape, low=math.log(low), high=math.log(high)).exp()

    def coin(self, *shape: int, probability: float | Tensor) -> Tensor:
        return self.uniform(*shape) < probability

    def exponential(self, *shape: int) -> Tensor:
        return -self.uniform(*shape, low=1e-7, high=1 - 1e-7).log()

    def indices(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, generator=self.generator, device=self.device)

    def orders(self, *shape: int) -> Tensor:
        """Random permutations along the last axis."""
        return self.uniform(*shape).argsort(-1)
