"""The unit of work that engines move about, and what the runner expects of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    import numpy as np

    from tabpfn_mt.benchmark.protocol import Limits, Protocol
    from tabpfn_mt.benchmark.records import Record


@dataclass(frozen=True, eq=False)
class Job:
    """Some outer folds of one dataset, model and seed. The two parcels are pickles, which only the child opens."""

    dataset: bytes
    model: bytes
    fingerprint: str
    protocol: "Protocol"
    seed: int
    assignment: "np.ndarray"
    folds: tuple[int, ...]
    missing: tuple[int, ...]
    limits: "Limits"


class Task(NamedTuple):
    """A job before its dataset is loaded. `group` indexes the plan's groups; only `missing` of `folds` are kept."""

    group: int
    folds: tuple[int, ...]
    missing: tuple[int, ...]
    uses_gpu: bool


Pack = Callable[[Task], Job]
Keep = Callable[[Task, "Record"], None]


class Engine(ABC):
    """A context manager. Both callbacks of `run` may be called from several threads."""

    # Whether workers can open this machine's files.
    shares_files = True

    @abstractmethod
    def slots(self) -> int:
        """How many tasks run at once."""

    @abstractmethod
    def describe(self) -> str:
        """One line for the plan and the run folder."""

    @abstractmethod
    def run(self, tasks: Sequence[Task], pack: Pack, keep: Keep) -> None:
        """Start the tasks in order, and call `keep` once for each of their missing folds, as soon as it ends."""

    @abstractmethod
    def close(self) -> None:
        """Stop every process that the engine started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
