"""A Dask cluster of Slurm jobs that lasts for one run."""

import shutil
from contextlib import suppress
from typing import Any

from pydantic import Field

from tabpfn_mt.benchmark.engines.cluster import GPU, ClusterEngine
from tabpfn_mt.benchmark.engines.local import JOBS_PER_GPU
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

    def _census(self) -> tuple[int, int]:
        """Also submits the jobs, and a new one for each that has ended, which an adaptive cluster would not."""

        async def top_up() -> None:
            self._cluster.scale(jobs=self._settings.jobs)
            await self._cluster

        try:
            self._cluster.sync(top_up)
        except RuntimeError as error:
            raise UserError(f"Slurm refused a job: {str(error).strip().splitlines()[-1]}") from None
        return super()._census()

    def close(self) -> None:
        super().close()
        # After cancelling the jobs, Dask asserts that each was started, which one that Slurm refused was not.
        with suppress(AssertionError):
            self._cluster.close()
