"""The process in which models run: `python -m tabpfn_mt.benchmark.engines.child SOCKET LIFELINE`."""

import faulthandler
import fcntl
import os
import pickle
import select
import signal
import sys
import traceback
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from tabpfn_mt.benchmark.engines.task import Job

if TYPE_CHECKING:
    from tabpfn_mt.benchmark.records import Record
    from tabpfn_mt.models.model import Model


def _die_with_parent(lifeline: int) -> None:
    """When the parent's end of the pipe closes, Linux ends this whole process group, even inside a hung C call."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        sys.exit("the parent ended while this process was starting")


@lru_cache(maxsize=64)
def _open_model(parcel: bytes, fingerprint: str) -> "Model":
    from tabpfn_mt.benchmark.engines.parcel import unpack_model

    model = unpack_model(parcel)
    if reason := model.unavailable():
        raise RuntimeError(f"unavailable on this worker: {reason}")
    if model.fingerprint() != fingerprint:
        raise RuntimeError("this worker's code, libraries or weights for the model differ from those of the run")
    return model


_open_dataset = lru_cache(maxsize=2)(pickle.loads)


def _perform(job: Job, device: str) -> "list[Record]":
    from tabpfn_mt.benchmark.tuning import fit_folds
    from tabpfn_mt.models.problem import Resources

    dataset, model = _open_dataset(job.dataset), _open_model(job.model, job.fingerprint)
    return fit_folds(dataset, model, job.protocol, job.seed, job.assignment, job.folds, Resources(device))


def serve(connection: Connection) -> None:
    """Answer each job with its records, or with the cause and traceback of an exception."""
    while True:
        job, device = connection.recv()
        try:
            connection.send(_perform(job, device))
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            cause = "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {first_line}"
            connection.send((cause[:500], traceback.format_exc()))


if __name__ == "__main__":
    _die_with_parent(int(sys.argv[2]))
    faulthandler.enable()
    with suppress(OSError):
        # When the machine runs out of memory, Linux should take this process and not the coordinator.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
