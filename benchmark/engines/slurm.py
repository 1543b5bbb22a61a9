"""A Dask cluster of Slurm jobs that lasts for one run."""

import shutil
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from tabpfn_mt.benchmark.engines.cluster import GPU, ClusterEngine
from tabpfn_mt.benchmark.engines.local import JOBS_PER_GPU
from tabpfn_mt.benchmark.engines.task import Keep, Pack, Task
from tabpfn_mt.benchmark.protocol import Settings
from tabpfn_mt.datasets.errors import UserError


class SlurmSettings(Settings):
    """`cores`, `memory` and `gpus` are per job. `jobqueue` goes to dask-jobqueue's `SLURMCluster` as it is."""

    jobs: int = Field(ge=1)
    cores: int = Field(ge=1)
    memory: str
    walltime: str = "24:00:00"
    gpus: int = Field(default=0, ge=0)
    jobs_per_gpu: int = Field(default=JOBS_PER_GPU, ge=1)
    jobqueue: dict[str, Any] = Field(default={})

    def cluster_arguments(self) -> dict[str, Any]:
        arguments = {"cores": self.cores, "memory": self.memory, "walltime": self.walltime, "processes": 1}
        extra = dict(self.jobqueue)
        if self.gpus:
            extra["job_extra_directives"] = [f"--gres=gpu:{self.gpus}", *extra.get("job_extra_directives", [])]
            resources = ["--resources", f"{GPU}={min(self.cores, self.gpus * self.jobs_per_gpu)}"]
            extra["worker_extra_args"] = [*resources, *extra.get("worker_extra_args", [])]
        return arguments | extra


class SlurmEngine(ClusterEngine):
    def __init__(self, settings: SlurmSettings) -> None:
        if not shutil.which("sbatch"):
            raise UserError("--slurm needs `sbatch`, which is not on this machine's PATH")
        from dask_jobqueue import SLURMCluster

        try:
            self._cluster = SLURMCluster(**settings.cluster_arguments())
        except (TypeError, ValueError) as error:
            raise UserError(f"dask-jobqueue refuses the Slurm settings: {error}") from None
        self._settings = settings
        super().__init__(self._cluster)

    def slots(self) -> int:
        return self._settings.jobs * self._settings.cores

    def describe(self) -> str:
        return "{jobs} Slurm job(s) of {cores} core(s) and {gpus} GPU(s)".format_map(self._settings.model_dump())

    def run(self, tasks: Sequence[Task], pack: Pack, keep: Keep) -> None:
        if tasks:
            # Unlike `scale`, this submits a new job for each one that reaches its wall time.
            self._cluster.adapt(minimum_jobs=self._settings.jobs, maximum_jobs=self._settings.jobs)
        super().run(tasks, pack, keep)

    def close(self) -> None:
        super().close()
        self._cluster.close()
