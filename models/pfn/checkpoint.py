"""Checkpoints: safetensors files that carry their recipe, progress and format version."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.pfn.kernel.network import KernelNetwork
from tabpfn_mt.models.pfn.paper_network import PaperNetwork
from tabpfn_mt.models.pfn.recipe import Recipe, recipe_from

FORMAT = 1
PriorFittedNetwork = PaperNetwork | KernelNetwork


@dataclass
class Progress:
    steps: int = 0
    tables_seen: int = 0
    seconds: float = 0.0
    budget_seconds: float | None = None
    hardware: str = ""
    # The recipe and progress of the checkpoint that this run started from.
    parent: dict[str, Any] | None = None


@dataclass
class Checkpoint:
    recipe: Recipe
    network: PriorFittedNetwork
    progress: Progress
    # Only in the file of an unfinished run.
    optimizer_state: dict[str, Tensor] = field(default_factory=dict)
    # Recipe keys that did not exist when the run began. It goes on without them, whatever its recipe says today.
    later_keys: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def untrained(cls, recipe: Recipe) -> "Checkpoint":
        # Loading a model must not disturb the user's random stream.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.training.seed)
            network = (PaperNetwork if recipe.network.kind == "paper" else KernelNetwork)(recipe.network)
        return cls(recipe, network, Progress())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            with safe_open(path, "pt") as file:
                header, names = file.metadata() or {}, file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise UserError(f"{path} is not a safetensors file: {error}") from error
        if header.get("format") != str(FORMAT) or "recipe" not in header:
            raise UserError(
                f"{path} is not a TabPFN-MT checkpoint of format {FORMAT}: it says {header.get('format')!r}"
            )
        recorded = json.loads(header["recipe"])
        checkpoint = cls.untrained(recipe_from(recorded))
        checkpoint.later_keys = frozenset(_keys(asdict(checkpoint.recipe)) - _keys(recorded))
        checkpoint.progress = Progress(**json.loads(header["progress"]))
        checkpoint.optimizer_state = {name: tensors.pop(name) for name in names if name.startswith("optimizer.")}
        checkpoint.network.load_state_dict(tensors)
        return checkpoint

    def follows(self, recipe: Recipe) -> bool:
        return self._record(recipe) == self._record(self.recipe)

    def _record(self, recipe: Recipe) -> dict[str, Any]:
        values = asdict(recipe)
        for section, key in self.later_keys:
            del values[section][key]
        return values

    def save(self, path: Path) -> None:
        tensors = {**self.network.state_dict(), **self.optimizer_state}
        header = {
            "format": str(FORMAT),
            "recipe": json.dumps(self._record(self.recipe)),
            "progress": json.dumps(asdict(self.progress)),
        }
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            file.write(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, header))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def _keys(recipe: dict[str, Any]) -> set[tuple[str, str]]:
    return {(section, key) for section, values in recipe.items() if isinstance(values, dict) for key in values}
