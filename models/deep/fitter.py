"""Trains one configuration on many problems, as few stacks as memory allows."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from tabpfn_mt.datasets.errors import unknown
from tabpfn_mt.models.deep.architectures import ARCHITECTURES
from tabpfn_mt.models.deep.cpu import cpu_settings
from tabpfn_mt.models.deep.encoding import Columns, Encoded, encode
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.settings import Settings
from tabpfn_mt.models.deep.stack import EVALUATION_ROWS, Batches, Stack
from tabpfn_mt.models.deep.trainer import train
from tabpfn_mt.models.problem import Outcome, Params, Problem, Resources

# Floats that one stack may hold. A CPU gains nothing once a stack leaves its cache; several workers share a GPU.
CPU_STACK_FLOATS = 6_000_000
GPU_STACK_FLOATS = 400_000_000
# The weight, its gradient, Adam's two moments and the best epoch's copy.
_FLOATS_PER_WEIGHT = 5
# Each row of each member is one sequence to attention, whose CUDA kernels index sequences by a grid axis this long.
_CUDA_GRID = 65_535


class DeepFitter:
    def __init__(self, architecture_name: str, problems: Sequence[Problem], resources: Resources) -> None:
        if architecture_name not in ARCHITECTURES:
            raise unknown("architecture", architecture_name, ARCHITECTURES)
        self._architecture = ARCHITECTURES[architecture_name]
        self._problems = problems
        self._device = torch.device(resources.device)
        self._threads = resources.threads
        self._encoded: dict[int, Encoded] = {}

    def run(self, params: Params, members: Sequence[int]) -> list[Outcome]:
        settings = Settings.from_params(params)
        alike: dict[tuple[Columns, Batches], list[int]] = defaultdict(list)
        encoding_seconds = {}
        for member in dict.fromkeys(members):
            started = time.perf_counter()
            if member not in self._encoded:
                self._encoded[member] = encode(self._problems[member])
            encoding_seconds[member] = time.perf_counter() - started
            encoded = self._encoded[member]
            alike[encoded.columns, Batches.of(len(encoded.fit), settings.batch_size)].append(member)

        outcomes: dict[int, Outcome] = {}
        with cpu_settings(self._threads), torch.enable_grad():
            for (_, batches), group in alike.items():
                limit = self._stack_limit([self._encoded[member] for member in group], settings, batches)
                for part in np.array_split(group, math.ceil(len(group) / limit)):
                    stack = Stack([self._encoded[member] for member in part], batches, self._device)
                    spent = [encoding_seconds[member] for member in part]
                    outcomes.update(zip(part, self._fit_and_predict(stack, settings, spent), strict=True))
        return [outcomes[member] for member in members]

    def _stack_limit(self, members: Sequence[Encoded], settings: Settings, batches: Batches) -> int:
        if len(members) == 1:
            return 1
        kit = Kit(members, settings, self._device, empty=True)
        weights = sum(math.prod(weight.shape[1:]) for weight in self._architecture(kit).parameters())
        floats = _FLOATS_PER_WEIGHT * weights + batches.rows * kit.activations_per_row
        if self._device.type == "cpu":
            return max(1, CPU_STACK_FLOATS // floats)
        return max(1, min(GPU_STACK_FLOATS // floats, _CUDA_GRID // (batches.rows + EVALUATION_ROWS)))

    def _fit_and_predict(self, stack: Stack, settings: Settings, spent: Sequence[float]) -> list[Outcome]:
        # Both stages end by reading results back from the device, so the clock needs no other synchronisation.
        started = time.perf_counter()
        kit = Kit(stack.members, settings, self._device)
        network = self._architecture(kit).to(self._device)
        epochs = train(network, kit, stack)
        trained = time.perf_counter()
        predictions = stack.predict(network)
        predict_seconds = (time.perf_counter() - trained) / len(predictions)
        fit_seconds = (trained - started) * epochs / epochs.sum() + spent
        return [Outcome(own, float(fit), predict_seconds) for own, fit in zip(predictions, fit_seconds, strict=True)]
