"""Stacked MLP layers. Activations are (members, branches, units, rows), so all branches share one matrix product."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep.encoding import UNSEEN
from tabpfn_mt.models.deep.network import Rows
from tabpfn_mt.models.deep.products import product
from tabpfn_mt.models.deep.tokens import Table

if TYPE_CHECKING:
    from tabpfn_mt.models.deep.kit import Kit

_EPSILON = 1e-5


class Flat(NamedTuple):
    """The flattened embedding, as factors that are never multiplied out.

    A numeric column is its value times its direction. With `vectors`, `categorical` is one-hot over each column's
    levels; without, it is already embedded.
    """

    values: Tensor
    directions: Tensor
    categorical: Tensor
    vectors: Tensor | None


class FlatEmbedding(nn.Module):
    def __init__(self, kit: "Kit") -> None:
        super().__init__()
        width = kit.settings.embedding_dim
        self.directions = kit.uniform(kit.columns.numeric, width, fan_in=width)
        self.table = Table(kit)
        self.one_hot = kit.levels - 1 <= width // 2

    def forward(self, rows: Rows) -> Flat:
        if not self.one_hot:
            return Flat(rows.numeric, self.directions, self.table(rows.codes).flatten(2), None)
        seen = torch.arange(UNSEEN + 1, self.table.weight.shape[1], device=rows.codes.device)
        one_hot = (rows.codes.unsqueeze(-1) == seen).flatten(2).to(rows.numeric.dtype)
        return Flat(rows.numeric, self.directions, one_hot, self.table.weight[:, UNSEEN + 1 :].transpose(1, 2))


class _Fold(torch.autograd.Function):
    """Contract (..., width) with (..., width, outputs). BLAS is slow at the outer product that autograd asks for."""

    @staticmethod
    def forward(ctx: Any, directions: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(directions, weight)
        return (directions.unsqueeze(-2) @ weight).squeeze(-2)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        directions, weight = ctx.saved_tensors
        gradient = gradients[0].contiguous().unsqueeze(-2)
        return (gradient @ weight.mT).squeeze(-2), directions.unsqueeze(-1) * gradient


class Projection(nn.Module):
    """Folds the embedding into the weights first, so a row costs one product per value or level, not one per unit."""

    def __init__(self, kit: "Kit", outputs: int) -> None:
        super().__init__()
        columns, width = kit.columns, kit.settings.embedding_dim
        self.numeric = kit.uniform(columns.numeric, width, outputs, fan_in=columns.features * width)
        self.categorical = kit.uniform(columns.categorical, width, outputs, fan_in=columns.features * width)

    def forward(self, flat: Flat) -> Tensor:
        terms = []
        if self.numeric.shape[1]:
            terms.append((_Fold.apply(flat.directions, self.numeric), flat.values))
        if self.categorical.shape[1]:
            weight = self.categorical if flat.vectors is None else flat.vectors @ self.categorical
            terms.append((weight.flatten(1, 2), flat.categorical))
        weight, inputs = terms[0]
        total = product(weight.mT, inputs.mT)
        for weight, inputs in terms[1:]:
            total = product(weight.mT, inputs.mT, total)
        return total


class Activation(nn.Module):
    """Batch normalisation (or only a bias), ReLU and dropout."""

    mean: Tensor
    variance: Tensor

    def __init__(self, kit: "Kit", branches: int, units: int, batch_norm: bool = True) -> None:
        super().__init__()
        self.masks, self.momentum, self.batch_norm = kit.masks, kit.momentum, batch_norm
        self.bias = nn.Parameter(kit.constant(branches, units, 1))
        if batch_norm:
            self.gain = nn.Parameter(kit.constant(branches, units, 1, value=1.0))
            self.register_buffer("mean", kit.constant(branches, units, 1))
            self.register_buffer("variance", kit.constant(branches, units, 1, value=1.0))
        kit.activations_per_row += 2 * branches * units

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            if not self.batch_norm:
                return (x + self.bias).relu_()
            gain = self.gain * (self.variance + _EPSILON).rsqrt()
            return (x * gain).add_(self.bias - self.mean * gain).relu_()
        # ReLU commutes with dropout's rescaling, and passes no gradient where the mask left a zero. So the mask can be
        # applied behind autograd's back, and is neither stored nor used again.
        x = self._normalise(x, self.masks.scale) if self.batch_norm else (x + self.bias) * self.masks.scale
        if self.masks.rate:
            x.detach().mul_(self.masks.draw(self.bias.shape[:3] + x.shape[-1:], 1.0, 0.0).view_as(x))
        return x.relu_().view(*self.bias.shape[:3], -1)

    def _normalise(self, x: Tensor, scale: float) -> Tensor:
        # With one group per unit, group norm is batch norm, and its CPU kernel is the faster one for this layout.
        units, rows = self.bias.numel(), x.shape[-1]
        gain, bias = self.gain.view(-1) * scale, self.bias.view(-1) * scale
        x, mean, precision = torch.native_group_norm(
            x.reshape(1, units, rows), gain, bias, 1, units, rows, units, _EPSILON
        )
        with torch.no_grad():
            variance = precision.pow(-2).sub_(_EPSILON).clamp_(min=0).mul_(rows / (rows - 1))
            self.mean.lerp_(mean.view_as(self.mean), self.momentum)
            self.variance.lerp_(variance.view_as(self.variance), self.momentum)
        return x


class Layer(nn.Module):
    def __init__(self, kit: "Kit", branches: int, inputs: int, units: int, batch_norm: bool = True) -> None:
        super().__init__()
        self.weight = kit.uniform(branches, units, inputs, fan_in=inputs)
        self.activation = Activation(kit, branches, units, batch_norm)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(product(self.weight, x))


class Experts(nn.Module):
    def __init__(self, kit: "Kit", count: int) -> None:
        super().__init__()
        hidden = kit.settings.hidden_dim
        self.shape = (count, hidden)
        self.projection = Projection(kit, count * hidden)
        self.activation = Activation(kit, count, hidden)
        self.layers = nn.Sequential(*(Layer(kit, count, hidden, hidden) for _ in range(kit.settings.layers - 1)))

    def forward(self, flat: Flat) -> Tensor:
        return self.layers(self.activation(self.projection(flat).unflatten(1, self.shape)))


class Towers(nn.Module):
    """The output layer starts at zero, so that training starts from the class prior and not from noise."""

    def __init__(self, kit: "Kit", inputs: int, hidden: int | None, batch_norm: bool) -> None:
        super().__init__()
        targets = kit.columns.targets
        self.hidden = Layer(kit, targets, inputs, hidden, batch_norm) if hidden else nn.Identity()
        self.weight = nn.Parameter(kit.constant(targets, kit.outputs, hidden or inputs))
        self.bias = nn.Parameter(kit.constant(targets, kit.outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight @ self.hidden(x) + self.bias
