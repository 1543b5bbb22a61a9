"""From datasets, models and a protocol to keyed groups of cells, and to the order in which they run."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tabpfn_mt.benchmark.engines.task import Task
from tabpfn_mt.benchmark.estimate import cell_seconds
from tabpfn_mt.benchmark.protocol import Limits, Protocol
from tabpfn_mt.benchmark.search import trial_count
from tabpfn_mt.benchmark.splits import assign_folds
from tabpfn_mt.benchmark.store import FORMAT
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError

if TYPE_CHECKING:
    from tabpfn_mt.models.model import Model

# Raise this when a change to splitting, tuning or scoring makes stored results incomparable with new ones.
PROCEDURE = 1
TAIL_TASKS_PER_SLOT = 16


class Group(NamedTuple):
    """All outer folds of one dataset, model and seed. `seconds` estimates one of its cells."""

    dataset: Dataset
    model: "Model"
    seed: int
    assignment: np.ndarray
    folds_per_stack: int
    key: str
    seconds: float


@dataclass(frozen=True, eq=False)
class Plan:
    """`left_out` gives the reason for each dataset that was asked for but is not among `datasets`."""

    datasets: Sequence[Dataset]
    models: Sequence["Model"]
    protocol: Protocol
    limits: Limits = field(default_factory=Limits)
    name: str = "custom"
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    bundled: frozenset[str] = frozenset()
    left_out: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = {"dataset": [each.name for each in self.datasets], "model": [each.name for each in self.models]}
        for kind, listed in names.items():
            if repeated := [name for name, count in Counter(listed).items() if count > 1]:
                raise UserError(f"the {kind} {repeated[0]!r} is listed twice")
        folds, inner = self.protocol.folds, self.protocol.inner_folds if self.protocol.trials > 1 else 1
        for dataset in self.datasets:
            rows = len(dataset.X)
            if rows < folds or rows - math.ceil(rows / folds) < inner:
                raise UserError(f"dataset {dataset.name!r} has {rows} rows, too few for {folds} x {inner} nested folds")

    @cached_property
    def unavailable(self) -> dict[str, str]:
        return {model.name: reason for model in self.models if (reason := model.unavailable())}

    @cached_property
    def available_models(self) -> list["Model"]:
        return [model for model in self.models if model.name not in self.unavailable]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {model.name: model.fingerprint() for model in self.available_models}

    @cached_property
    def unsupported(self) -> list[tuple[str, str, str]]:
        pairs = []
        for dataset in self.datasets:
            largest_training_fold = dataset.X.iloc[len(dataset.X) // self.protocol.folds :]
            for model in self.available_models:
                if reason := model.unsupported(largest_training_fold, dataset.Y):
                    pairs.append((dataset.name, model.name, reason))
        return pairs

    @cached_property
    def groups(self) -> list[Group]:
        """Dataset by dataset, the suites mixed in proportion, so that any prefix makes a valid report."""
        skipped = {(dataset, model) for dataset, model, _ in self.unsupported}
        groups = []
        for dataset in _interleave_suites(self.datasets):
            models = [model for model in self.available_models if (dataset.name, model.name) not in skipped]
            seconds = {model.name: cell_seconds(dataset, model, self.protocol) for model in models}
            for seed in range(self.protocol.seeds):
                assignment = assign_folds(dataset.Y, self.protocol.folds, seed)
                for model in models:
                    stack = folds_per_stack(dataset, model, self.protocol)
                    key = self._key(dataset, model, seed, assignment, stack)
                    groups.append(Group(dataset, model, seed, assignment, stack, key, seconds[model.name]))
        return groups

    def _key(self, dataset: Dataset, model: "Model", seed: int, assignment: np.ndarray, stack: int) -> str:
        tuned = model.space and self.protocol.trials
        tuning = self.protocol.model_dump(exclude={"folds", "seeds", "stack_values"}) if tuned else None
        content = [FORMAT, PROCEDURE, dataset.content_hash, model.name, self.fingerprints[model.name], seed, stack]
        return hashlib.sha256(json.dumps([*content, tuning]).encode() + assignment.tobytes()).hexdigest()[:32]

    def tasks(self, finished: Mapping[str, Sequence[int]], slots: int) -> list[Task]:
        """What is missing. A stack is refitted whole, so that what is stored cannot change a score."""
        tasks = []
        for index, group in enumerate(self.groups):
            done = finished.get(group.key, ())
            for folds in _stacks(self.protocol.folds, group.folds_per_stack):
                if missing := tuple(fold for fold in folds if fold not in done) if done else folds:
                    tasks.append(Task(index, folds, missing, group.model.uses_gpu))
        # Longest first at the end, so that no core is left with a long task after the others have run out.
        tail = -TAIL_TASKS_PER_SLOT * slots
        tasks[tail:] = sorted(tasks[tail:], key=lambda task: -self.groups[task.group].seconds * len(task.folds))
        return tasks


def folds_per_stack(dataset: Dataset, model: "Model", protocol: Protocol) -> int:
    """How many outer folds a network trains at once: a function of the table's shape alone, never of the run.

    Small tables gain most from stacking. Large ones are cut up, which keeps the cores balanced.
    """
    if not model.stacks:
        return 1
    searches = 1 if model.joint else dataset.Y.shape[1]
    members = searches * (protocol.inner_folds if trial_count(model.space, protocol) else 1)
    most = max(1, protocol.stack_values // max(1, members * dataset.X.size))
    return math.ceil(protocol.folds / math.ceil(protocol.folds / most))


@cache
def _stacks(folds: int, size: int) -> list[tuple[int, ...]]:
    return [tuple(range(start, min(start + size, folds))) for start in range(0, folds, size)]


def _interleave_suites(datasets: Sequence[Dataset]) -> Iterator[Dataset]:
    sizes = Counter(dataset.suite for dataset in datasets)
    seen: Counter[str] = Counter()
    progress = {}
    for dataset in datasets:
        progress[dataset] = seen[dataset.suite] / sizes[dataset.suite]
        seen[dataset.suite] += 1
    return iter(sorted(datasets, key=progress.__getitem__))
