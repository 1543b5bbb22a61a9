"""Child processes with a time and a memory limit, so that whatever a model does costs only its own cell."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe

import psutil

from tabpfn_mt.benchmark.engines.task import Job
from tabpfn_mt.benchmark.records import Failure, Record

POLL_SECONDS = 0.2
THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
]


class Fault(Exception):
    """A job ended without records. Its arguments are the cause and the detail."""


class Raised(Fault):
    """The model raised an exception, and the child lives on."""


class Abandoned(Exception):
    """Nobody wants the job's records any more."""


class Sandbox:
    """One child, on one thread, that keeps its imports between jobs."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        self._scratch = tempfile.TemporaryDirectory(prefix="tabpfn-mt-", ignore_cleanup_errors=True)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        descriptors = (theirs.fileno(), lifeline)
        # The parent's import path finds the modules that a user's model refers to, and nothing else.
        environment = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": self._scratch.name}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tabpfn_mt.benchmark.engines.child", *map(str, descriptors)],
            env=os.environ | environment | dict.fromkeys(THREAD_VARIABLES, "1"),
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=descriptors,
            start_new_session=True,
        )
        theirs.close()
        os.close(lifeline)

    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job, abandoned: Callable[[], bool]) -> list[Record]:
        self._output.seek(0)
        self._output.truncate()
        try:
            self._connection.send((job, self.device))
            self._wait(job, abandoned)
            answer = self._connection.recv()
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            raise self._death() from None
        if isinstance(answer, tuple):
            raise Raised(*answer)
        return answer

    def _wait(self, job: Job, abandoned: Callable[[], bool]) -> None:
        minutes = job.limits.minutes * len(job.folds)
        deadline = time.monotonic() + 60 * minutes
        while not self._connection.poll(POLL_SECONDS):
            memory_gb = job.limits.memory_gb or 0.9 * psutil.virtual_memory().total / 1e9
            if abandoned():
                raise Abandoned
            if not self.alive():
                raise EOFError
            if time.monotonic() > deadline:
                raise Fault(f"timed out after {minutes:g} minutes (limits.minutes)", self._last_output())
            if psutil.Process(self._process.pid).memory_info().rss > memory_gb * 1e9:
                raise Fault(f"out of memory: over {memory_gb:.3g} GB (limits.memory_gb)", self._last_output())

    def _death(self) -> Fault:
        code = self._process.wait()
        if code == -signal.SIGKILL:
            cause = "killed by SIGKILL, which is how the system ends a process when memory runs out"
        else:
            cause = f"crashed: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}"
        return Fault(cause, self._last_output())

    def _last_output(self) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 4000))
        return self._output.read().decode(errors="replace")

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._connection.close()
        os.close(self._lifeline)
        self._output.close()
        self._scratch.cleanup()


class SandboxPool:
    """Lends sandboxes to any number of threads, and spreads GPU jobs over the devices."""

    def __init__(self) -> None:
        self._idle: dict[str, list[Sandbox]] = defaultdict(list)
        self._busy: Counter[str] = Counter()
        self._lock = threading.Lock()

    def perform(self, job: Job, devices: list[str], abandoned: Callable[[], bool]) -> Iterator[Record]:
        """A record for each missing fold. After a fault in a stack its folds run alone, so that only one pays."""
        try:
            records = self._attempt(job, devices, abandoned)
        except Fault as fault:
            records = [Failure(job.folds[0], *fault.args)] if len(job.folds) == 1 else []
        yield from (record for record in records if record.fold in job.missing)
        if not records:
            for fold in job.missing:
                yield from self.perform(replace(job, folds=(fold,), missing=(fold,)), devices, abandoned)

    def _attempt(self, job: Job, devices: list[str], abandoned: Callable[[], bool]) -> list[Record]:
        with self._lock:
            device = min(devices, key=self._busy.__getitem__)
            sandbox = self._take(device)
            self._busy[device] += 1
        healthy = False
        try:
            records = sandbox.run(job, abandoned)
            healthy = True
            return records
        except Raised:
            # On a GPU, an exception may have left the CUDA context broken.
            healthy = device == "cpu"
            raise
        finally:
            if not healthy:
                sandbox.close()
            with self._lock:
                self._busy[device] -= 1
                self._idle[device] += [sandbox] * healthy

    def _take(self, device: str) -> Sandbox:
        while self._idle[device]:
            sandbox = self._idle[device].pop()
            if sandbox.alive():
                return sandbox
            # It was killed between two jobs, which is no fault of the next one.
            sandbox.close()
        return Sandbox(device)

    def close_idle(self) -> None:
        with self._lock:
            for sandboxes in self._idle.values():
                while sandboxes:
                    sandboxes.pop().close()
