"""A Dask cluster. Data and models travel through the scheduler, so no file system needs to be shared."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker, get_worker
from distributed.worker import thread_state

from tabpfn_mt.benchmark import hardware
from tabpfn_mt.benchmark.engines.sandbox import Abandoned, SandboxPool
from tabpfn_mt.benchmark.engines.task import Engine, Job, Keep, Pack, Task
from tabpfn_mt.benchmark.records import Failure, Record
from tabpfn_mt.benchmark.terminal import console
from tabpfn_mt.datasets.errors import UserError

GPU = "GPU"
CONNECT_SECONDS = 10
CENSUS_SECONDS = 1
FETCH_SECONDS = 30
IDLE_SECONDS = 10
TASKS_PER_SLOT = 4


class ClusterEngine(Engine):
    """GPU work goes to workers started with `--resources GPU=N`, N tasks at a time, if there are any."""

    shares_files = False

    def __init__(self, scheduler: Any) -> None:
        try:
            self._client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        # Sent once and kept by the scheduler, which can therefore give it again after a worker is lost.
        self._share = lru_cache(maxsize=128)(lambda parcel: self._client.submit(bytes, parcel, key=_unique("parcel")))

    def _census(self) -> tuple[int, int]:
        if self._client.status != "running":
            raise UserError("the Dask scheduler is gone; finished results are kept, and the same command resumes")
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return sum(each["nthreads"] for each in workers), int(sum(each["resources"].get(GPU, 0) for each in workers))

    def slots(self) -> int:
        return max(1, self._census()[0])

    def describe(self) -> str:
        return "Dask cluster with {} thread(s), {} of them for GPU work, at the start".format(*self._census())

    def run(self, tasks: Sequence[Task], pack: Pack, keep: Keep) -> None:
        if not tasks:
            return
        waiting = {lane: deque(task for task in tasks if task.uses_gpu == lane) for lane in (True, False)}
        sent: dict[bool, dict[Future, Task]] = {True: {}, False: {}}
        ended: SimpleQueue[Future] = SimpleQueue()
        counted, (threads, gpu_slots) = time.monotonic(), self._census()
        if not threads:
            console(stderr=True).print("Waiting for the first Dask worker.")
        try:
            while any(waiting.values()) or any(sent.values()):
                if time.monotonic() > counted + CENSUS_SECONDS:
                    counted, (threads, gpu_slots) = time.monotonic(), self._census()
                while task := _next_task(waiting, sent, threads, gpu_slots):
                    future = self._submit(pack(task), on_gpu=task.uses_gpu and gpu_slots > 0)
                    sent[task.uses_gpu][future] = task
                    future.add_done_callback(ended.put)
                with suppress(Empty):
                    future = ended.get(timeout=CENSUS_SECONDS)
                    if not _collect(future, sent, keep):
                        future.add_done_callback(ended.put)
        except KeyboardInterrupt:
            for future in [*sent[True], *sent[False]]:
                _collect(future, sent, keep)
            raise

    def _submit(self, job: Job, on_gpu: bool) -> Future:
        parcels = self._share(job.dataset), self._share(job.model)
        bare = replace(job, dataset=b"", model=b"")
        # Without priority, queued trees would take all the threads of a GPU worker.
        placement = {"resources": {GPU: 1}, "priority": 1} if on_gpu else {}
        return self._client.submit(perform, bare, *parcels, on_gpu, key=_unique("cell"), **placement)

    def close(self) -> None:
        self._client.close()


def _unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex}"


def _next_task(
    waiting: dict[bool, deque[Task]], sent: dict[bool, dict[Future, Task]], threads: int, gpu_slots: int
) -> Task | None:
    """Only a few tasks per thread are out at a time, which bounds the memory of coordinator and scheduler."""
    if gpu_slots:
        room = {True: gpu_slots, False: threads}
        lanes = [lane for lane in waiting if len(sent[lane]) < TASKS_PER_SLOT * room[lane]]
    else:
        lanes = list(waiting) if sum(map(len, sent.values())) < TASKS_PER_SLOT * threads else []
    queues = [waiting[lane] for lane in lanes if waiting[lane]]
    return min(queues, key=lambda queue: queue[0].group).popleft() if queues else None


def _collect(future: Future, sent: dict[bool, dict[Future, Task]], keep: Keep) -> bool:
    """False if the records are not to be had yet: Dask computes again what was on a worker when it was lost."""
    if not future.done() or future.status == "lost":
        return False
    lane = sent[future in sent[True]]
    task = lane[future]
    try:
        records = future.result(timeout=FETCH_SECONDS)
    except KilledWorker as error:
        records = [Failure(fold, "the Dask workers that ran it were lost", str(error)) for fold in task.missing]
    except CancelledError:
        raise UserError("the Dask scheduler dropped the work; the same command resumes it") from None
    except Exception as error:
        if future.status != "error":
            return False
        records = [Failure(fold, f"Dask worker: {type(error).__name__}: {error}") for fold in task.missing]
    for record in records:
        keep(task, record)
    del lane[future]
    return True


class WorkerSandboxes:
    """A Dask worker outlives the run, so its children are ended once they have been idle for a while."""

    def __init__(self) -> None:
        self.pool = SandboxPool()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def postpone_closing(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(IDLE_SECONDS, self.pool.close_idle)
            self._timer.daemon = True
            self._timer.start()


SANDBOXES = WorkerSandboxes()


def perform(job: Job, dataset: bytes, model: bytes, on_gpu: bool) -> list[Record]:
    """Runs in a thread of a Dask worker."""
    state = get_worker().state.tasks[thread_state.key]
    devices = hardware.gpu_devices() if on_gpu else ["cpu"]
    if not devices:
        raise RuntimeError(f"it was started with the resource {GPU}, but torch finds no GPU there")
    job = replace(job, dataset=dataset, model=model)
    try:
        return list(SANDBOXES.pool.perform(job, devices, abandoned=lambda: state.state == "cancelled"))
    except Abandoned:
        return [Failure(fold, "cancelled by the Dask scheduler") for fold in job.missing]
    finally:
        SANDBOXES.postpone_closing()
