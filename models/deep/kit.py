"""The parts that architectures are built from, for a whole stack of members at once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep import attention_kernels, branches, mixing, tokens
from tabpfn_mt.models.deep.encoding import Encoded
from tabpfn_mt.models.deep.masks import Masks
from tabpfn_mt.models.deep.settings import Settings
from tabpfn_mt.models.deep.stack import Batches, output_offsets

TOWER_WIDTH = 64


class Kit:
    """Makes layers whose weights have one slice per member, drawn from that member's seed alone.

    `levels` and `outputs` are the largest in the stack; a member never reads the padding. The speed benchmark
    overrides the layer methods with `torch.nn`'s, and so runs the same architectures.
    """

    attend = staticmethod(attention_kernels.attend)
    mix = staticmethod(mixing.mix)

    def __init__(
        self, members: Sequence[Encoded], settings: Settings, device: torch.device, empty: bool = False
    ) -> None:
        """An `empty` kit gives the shapes that these members need, with a member axis of length zero."""
        seeds = [] if empty else [member.seed for member in members]
        self.columns = members[0].columns
        self.settings = settings
        self.levels = max(member.levels for member in members)
        self.outputs = output_offsets(members).shape[2]
        # Running statistics that span about one epoch: at torch's 0.1 they would lag a small table by the patience.
        self.momentum = max(0.1, 1 / Batches.of(len(members[0].fit), settings.batch_size).steps)
        self.masks = Masks([np.random.default_rng([seed, 1]) for seed in seeds], settings.dropout, device)
        self.activations_per_row = 0
        self._generators = [np.random.default_rng([seed, 2]) for seed in seeds]

    def uniform(self, *shape: int, fan_in: int) -> nn.Parameter:
        """`nn.Linear`'s initial distribution. Padding the first axis of `shape` changes no other value."""
        values = np.empty((len(self._generators), *shape), np.float32)
        for member, rng in zip(values, self._generators, strict=True):
            np.random.default_rng(rng.integers(2**63)).random(dtype=np.float32, out=member)
        return nn.Parameter(torch.from_numpy(values).sub_(0.5).mul_(2 / fan_in**0.5))

    def constant(self, *shape: int, value: float = 0.0) -> Tensor:
        return torch.full((len(self._generators), *shape), value)

    def flat_embedding(self) -> nn.Module:
        """Rows to the flattened embedding, in whatever form `projection` and `experts` read it."""
        return branches.FlatEmbedding(self)

    def projection(self, outputs: int) -> nn.Module:
        """A linear map of the flattened embedding to (members, outputs, rows)."""
        return branches.Projection(self, outputs)

    def experts(self, count: int) -> nn.Module:
        """`count` MLPs on the flattened embedding, giving (members, count, hidden, rows)."""
        return branches.Experts(self, count)

    def towers(self, inputs: int, hidden: int | None = TOWER_WIDTH, batch_norm: bool = True) -> nn.Module:
        """One head per target, from (members, targets or 1, inputs, rows) to (members, targets, outputs, rows)."""
        return branches.Towers(self, inputs, hidden, batch_norm)

    def linear(self, inputs: int, outputs: int) -> nn.Module:
        return tokens.Linear(self, inputs, outputs)

    def dropout(self) -> nn.Module:
        return tokens.Dropout(self)

    def feed_forward(self, width: int, hidden: int) -> nn.Module:
        """Linear, GELU, dropout, linear, over the last axis."""
        return tokens.FeedForward(self, width, hidden)
