"""The optimisers and the learning-rate schedule."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from tabpfn_mt.models.pfn.recipe import Training


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum, scaled to AdamW's step size.

    `torch.optim.Muon` always multiplies in bfloat16, which is 40 times slower than float32 on a CPU without it.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 0.05)
                update = _orthogonalise(matrix.grad.lerp(momentum, 0.95))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * 0.2 * math.sqrt(max(matrix.shape)))


def _orthogonalise(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def make_optimizers(network: nn.Module, training: Training) -> list[torch.optim.Optimizer]:
    rate, decay = training.learning_rate, training.weight_decay
    if training.optimizer == "adam":
        return [torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)]
    hidden = {p: None for name, p in network.named_parameters() if "blocks." in name and p.ndim == 2}
    others = [p for p in network.parameters() if p not in hidden]
    return [Muon(hidden, rate, decay), torch.optim.AdamW(others, rate, (0.9, 0.98), weight_decay=0, fused=True)]


def learning_rate(training: Training, progress: float) -> float:
    """Linear warm-up, then cosine decay, as `progress` goes from 0 to 1."""
    if progress < training.warmup_share:
        return training.learning_rate * progress / training.warmup_share
    decayed = min(1, (progress - training.warmup_share) / (1 - training.warmup_share))
    return training.learning_rate * (1 + math.cos(math.pi * decayed)) / 2
