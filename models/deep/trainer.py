"""The one training loop: AdamW on a stack, with early stopping for each member."""

import numpy as np
import torch
from torch import Tensor, nn

from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.network import Network
from tabpfn_mt.models.deep.settings import PATIENCE, Settings
from tabpfn_mt.models.deep.stack import Stack


class AdamW:
    """torch's fused kernel with its default constants, on state from which members can be removed."""

    def __init__(self, network: Network, settings: Settings, device: torch.device) -> None:
        self._settings = settings
        self._weights = _weights(network)
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights]
        self._step = torch.zeros((), device=device)

    def step(self, loss: Tensor) -> None:
        # The kernel walks all tensors in memory order, so gradients must be laid out as the weights are.
        gradients = [g.contiguous() for g in torch.autograd.grad(loss, self._weights, materialize_grads=True)]
        self._step += 1
        with torch.no_grad():
            torch._fused_adamw_(
                self._weights,
                gradients,
                self._means,
                self._squares,
                [],
                [self._step] * len(gradients),
                lr=self._settings.learning_rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=self._settings.weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

    def keep(self, network: Network, positions: Tensor) -> None:
        self._weights = _weights(network)
        self._means = [mean.index_select(0, positions) for mean in self._means]
        self._squares = [square.index_select(0, positions) for square in self._squares]


def train(network: Network, kit: Kit, stack: Stack) -> np.ndarray:
    """Leave each member at its best epoch's weights, and return how many epochs each ran.

    A member whose validation loss was never finite is left as NaN.
    """
    members = len(stack.members)
    optimiser = AdamW(network, kit.settings, stack.device)
    state = network.state_dict()
    best_state = {name: torch.full_like(tensor, torch.nan) for name, tensor in state.items()}
    best, current = _by_member(best_state), _by_member(state)
    best_loss, best_epoch, epochs = np.full(members, np.inf), np.zeros(members, int), np.zeros(members, int)

    for epoch in range(1, kit.settings.max_epochs + 1):
        network.train()
        for batch in stack.shuffled_batches():
            optimiser.step(stack.training_loss(network, batch))
        active, losses = stack.active, stack.validation_losses(network)
        epochs[active] = epoch
        for position in np.flatnonzero(losses < best_loss[active]):
            member = active[position]
            best_loss[member], best_epoch[member] = losses[position], epoch
            torch._foreach_copy_(best[member], current[position])

        continuing = np.flatnonzero(epoch - best_epoch[active] < PATIENCE)
        if not len(continuing):
            break
        if len(continuing) < len(active):
            positions = torch.as_tensor(continuing, device=stack.device)
            state = {name: tensor.index_select(0, positions) for name, tensor in state.items()}
            _replace_state(network, state)
            current = _by_member(state)
            optimiser.keep(network, positions)
            kit.masks.keep(continuing)
            stack.activate(active[continuing])

    _replace_state(network, best_state)
    stack.activate(np.arange(members))
    return epochs


def _weights(network: Network) -> list[Tensor]:
    return [weight for weight in network.parameters() if weight.numel()]


def _by_member(state: dict[str, Tensor]) -> list[tuple[Tensor, ...]]:
    return list(zip(*(tensor.unbind() for tensor in state.values()), strict=True))


def _replace_state(network: Network, state: dict[str, Tensor]) -> None:
    """Like `load_state_dict(assign=True)`, but the number of members may change."""
    for name, tensor in state.items():
        path, _, attribute = name.rpartition(".")
        module = network.get_submodule(path)
        is_weight = isinstance(getattr(module, attribute), nn.Parameter)
        setattr(module, attribute, nn.Parameter(tensor) if is_weight else tensor)
