"""A live run's counts and remaining time, shown in the terminal and written to `status.json`."""

import socket
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from tabpfn_mt.benchmark.engines.task import Task
from tabpfn_mt.benchmark.estimate import CELL_OVERHEAD_SECONDS, machine_slowness
from tabpfn_mt.benchmark.plan import Group, Plan
from tabpfn_mt.benchmark.records import Failure, Record
from tabpfn_mt.benchmark.run_folder import write_json
from tabpfn_mt.benchmark.status import STATUS_FILE, describe_failure
from tabpfn_mt.benchmark.store import FORMAT
from tabpfn_mt.benchmark.terminal import console, duration

STATUS_SECONDS = 1
LOG_LINE_SECONDS = 30
FAILURES_SHOWN = 20


@dataclass
class Tally:
    """One model's cells. The three times are in seconds: estimated and ahead, estimated and done, really spent."""

    total: int = 0
    finished: int = 0
    failed: int = 0
    ahead: float = 0
    done: float = 0
    spent: float = 0

    def seconds_left(self) -> float:
        return max(0, self.ahead) * (self.spent / self.done if self.done else machine_slowness())


class Progress:
    def __init__(self, folder: Path, plan: Plan, tasks: Sequence[Task], slots: int, visible: bool) -> None:
        self.tallies = {model.name: Tally() for model in plan.available_models}
        for group in plan.groups:
            self.tallies[group.model.name].total += plan.protocol.folds
            self.tallies[group.model.name].finished += plan.protocol.folds
        for task in tasks:
            group = plan.groups[task.group]
            self.tallies[group.model.name].finished -= len(task.missing)
            self.tallies[group.model.name].ahead += len(task.missing) * group.seconds
        self.reused = self.count("finished")
        self._path, self._preset, self._slots = folder / STATUS_FILE, plan.name, slots
        self._failures: deque[dict[str, Any]] = deque(maxlen=FAILURES_SHOWN)
        self._written = self._logged = time.monotonic()
        self._console = console(stderr=True, quiet=not visible)
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
        drawn = visible and bool(tasks) and self._console.is_terminal
        self.bar = Bar(*columns, console=self._console, disable=not drawn, transient=True)
        self._line = self.bar.add_task("", total=self.count("total"))

    def count(self, what: str) -> int:
        return sum(getattr(tally, what) for tally in self.tallies.values())

    def advance(self, group: Group, record: Record) -> None:
        tally = self.tallies[group.model.name]
        tally.ahead -= group.seconds
        if isinstance(record, Failure):
            tally.failed += 1
            cell = {"dataset": group.dataset.name, "model": group.model.name, "seed": group.seed, "fold": record.fold}
            self._failures.append(cell | {"cause": record.cause})
            if self.count("failed") <= FAILURES_SHOWN:
                self._console.print(describe_failure(self._failures[-1]), soft_wrap=True)
        else:
            tally.finished += 1
            tally.done += group.seconds
            tally.spent += CELL_OVERHEAD_SECONDS + record.tune_seconds + record.fit_seconds + record.predict_seconds
        if isinstance(record, Failure) or time.monotonic() > self._written + STATUS_SECONDS:
            self.publish("running")

    def publish(self, state: str) -> None:
        self._written = time.monotonic()
        left = sum(tally.seconds_left() for tally in self.tallies.values()) / self._slots
        ended, failed = self.count("finished") + self.count("failed"), self.count("failed")
        summary = f"{failed} failed, about {duration(left)} left" if failed else f"about {duration(left)} left"
        self.bar.update(self._line, completed=ended, description=summary)
        if self.bar.disable and state == "running" and self._written > self._logged + LOG_LINE_SECONDS:
            self._logged = self._written
            self._console.print(f"{ended} of {self.count('total')} cells, {summary}")
        status = {
            "format": FORMAT,
            "preset": self._preset,
            "state": state,
            "host": socket.gethostname(),
            "updated": time.time(),
            "seconds_left": left,
            "models": {
                name: {"total": tally.total, "finished": tally.finished, "failed": tally.failed}
                for name, tally in self.tallies.items()
            },
            "failures": list(self._failures),
        }
        write_json(self._path, status)
