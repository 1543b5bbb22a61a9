"""The paper's network (section 3.3): one token per row, all targets in and out of that token."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabpfn_mt.models.pfn.batch import Batch, Layout
from tabpfn_mt.models.pfn.layers import Block, Memory, mlp
from tabpfn_mt.models.pfn.recipe import Network
from tabpfn_mt.models.pfn.scaling import Scaler, soft_clip


@dataclass(frozen=True)
class PaperContext:
    scaler: Scaler
    memories: list[Memory]
    classes: tuple[int, ...]


class PaperNetwork(nn.Module):
    def __init__(self, config: Network) -> None:
        super().__init__()
        self.config = config
        self.x_encoder = nn.Linear(config.max_features, config.width)
        self.y_encoder = nn.Linear(config.max_targets, config.width)
        self.blocks = nn.ModuleList(Block(config.width, config.heads) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)
        self.decoder = mlp(config.width, 2 * config.width, config.max_targets * config.max_classes)
        # Features start out undistorted, and not drowned by labels, which reach 45 after scaling.
        nn.init.orthogonal_(self.x_encoder.weight)
        nn.init.normal_(self.y_encoder.weight, std=0.1)
        nn.init.zeros_(self.y_encoder.bias)

    def embed_features(self, x: Tensor, scaler: Scaler) -> Tensor:
        features, most = x.shape[2], self.config.max_features
        z = soft_clip(scaler(x), 3) * math.sqrt(most / features)
        return self.x_encoder(functional.pad(z, (0, most - features)))

    def embed_labels(self, y: Tensor) -> Tensor:
        """Section 3.3.1: scale by Tmax / T, pad with zeros to Tmax, project."""
        targets, most = y.shape[2], self.config.max_targets
        return self.y_encoder(functional.pad(y * (most / targets), (0, most - targets)))

    def encode(self, x: Tensor, y: Tensor, layout: Layout) -> PaperContext:
        """Context rows attend to each other. Query rows need only each layer's keys and values."""
        scaler = Scaler.fit(x)
        rows = self.embed_features(x, scaler) + self.embed_labels(y)  # (tables, rows, width)
        memories = []
        for block in self.blocks:
            memories.append(block.remember(rows))  # type: ignore[operator]
            if block is not self.blocks[-1]:
                rows = block(rows, memories[-1])
        return PaperContext(scaler, memories, layout.classes)

    def decode(self, context: PaperContext, x: Tensor) -> list[Tensor]:
        """Per target, (tables, rows, classes) logits: slices of the shared decoder's output (section 3.3.2)."""
        rows = self.embed_features(x, context.scaler)
        for block, memory in zip(self.blocks, context.memories, strict=True):
            rows = block(rows, memory)
        logits = self.decoder(self.norm(rows)).float().unflatten(2, (self.config.max_targets, -1))
        return [logits[:, :, target, :count] for target, count in enumerate(context.classes)]

    def forward(self, batch: Batch) -> Tensor:
        """Equation 2: the query rows' cross-entropy, averaged over the targets."""
        split = batch.context
        context = self.encode(batch.x[:, :split], batch.y[:, :split], batch.layout)
        outputs = zip(self.decode(context, batch.x[:, split:]), batch.y[:, split:].long().unbind(2), strict=True)
        return torch.stack([functional.cross_entropy(logits.mT, truth) for logits, truth in outputs]).mean()
