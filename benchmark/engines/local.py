"""Every core of this machine: joblib threads that each keep one single-threaded child busy."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import joblib

from tabpfn_mt.benchmark import hardware
from tabpfn_mt.benchmark.engines.sandbox import Abandoned, SandboxPool
from tabpfn_mt.benchmark.engines.task import Engine, Keep, Pack, Task

JOBS_PER_GPU = 4


class LocalEngine(Engine):
    """Up to `jobs_per_gpu` of the `jobs` slots feed each GPU, and turn to CPU work when the GPU work is done."""

    def __init__(self, jobs: int | None = None, jobs_per_gpu: int = JOBS_PER_GPU) -> None:
        self.jobs = jobs or joblib.cpu_count()
        self.gpus = hardware.gpu_devices() if jobs_per_gpu else []
        # One slot is left to the trees, so that whole datasets finish while the GPUs are busy.
        self.gpu_slots = min(jobs_per_gpu * len(self.gpus), max(1, self.jobs - 1))
        self._pool = SandboxPool()

    def slots(self) -> int:
        return self.jobs

    def describe(self) -> str:
        gpus = f", {self.gpu_slots} of them on {len(self.gpus)} GPU(s)" if self.gpus else ", no GPU"
        return f"{self.jobs} job(s) on one machine{gpus}"

    def run(self, tasks: Sequence[Task], pack: Pack, keep: Keep) -> None:
        queue = TaskQueue(tasks, self.gpu_slots)
        stopped = threading.Event()
        slots = [threading.Lock() for _ in range(self.jobs)]

        def work(slot: "threading.Lock") -> None:
            with slot, suppress(Abandoned):
                while not stopped.is_set() and (task := queue.take()):
                    devices = self.gpus if queue.on_gpu(task) else ["cpu"]
                    for record in self._pool.perform(pack(task), devices, stopped.is_set):
                        keep(task, record)
                    queue.release(task)

        try:
            # Never one job: joblib would run it in this thread, where Ctrl-C could cut the storing of a result.
            joblib.Parallel(max(2, self.jobs), backend="threading")(map(joblib.delayed(work), slots))
        finally:
            stopped.set()
            for slot in slots:
                with slot:
                    pass

    def close(self) -> None:
        self._pool.close_idle()


class TaskQueue:
    """GPU tasks go first while a GPU has room. A slot that finds nothing it may run is not needed any more."""

    def __init__(self, tasks: Sequence[Task], gpu_slots: int) -> None:
        self._has_gpu = gpu_slots > 0
        self._room = threading.Semaphore(gpu_slots)
        self._gpu = deque(task for task in tasks if self.on_gpu(task))
        self._cpu = deque(task for task in tasks if not self.on_gpu(task))
        self._lock = threading.Lock()

    def on_gpu(self, task: Task) -> bool:
        return self._has_gpu and task.uses_gpu

    def take(self) -> Task | None:
        with self._lock:
            if self._gpu and self._room.acquire(blocking=False):
                return self._gpu.popleft()
            return self._cpu.popleft() if self._cpu else None

    def release(self, task: Task) -> None:
        if self.on_gpu(task):
            self._room.release()
