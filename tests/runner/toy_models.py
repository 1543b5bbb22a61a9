"""A plug-in of cheap models that log their fits and misbehave on request."""

import ctypes
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

from tabpfn_mt.models import register
from tabpfn_mt.models.problem import Outcome
from tabpfn_mt.models.spaces import log_uniform


def exhaust_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**33, resource.RLIM_INFINITY))
    np.ones(2**34, dtype=np.uint8)


def hog_memory():
    kept = np.ones(400_000_000, dtype=np.uint8)
    time.sleep(len(kept))


def hang(folder):
    helper = subprocess.Popen(["sleep", "600"])
    (folder / "pids").write_text(f"{os.getpid()} {helper.pid}")
    (folder / "pids").replace(folder / "hanging")
    # Holds the interpreter lock, as a stuck native library may.
    ctypes.PyDLL(None).sleep(600)


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


class Centroids:
    """Nearest centroids with a tunable sharpness. Like a real stack, its rounding depends on its company."""

    def __init__(self, model, problems, resources):
        self.options, self.problems, self.stacks = model.options, problems, model.stacks

    def run(self, params, members):
        sharpness = params.get("sharpness", 1.0) + 1e-9 * len(members) * self.stacks
        return [Outcome(self.predict(self.problems[member], sharpness), 0.25, 0.125) for member in members]

    def predict(self, problem, sharpness):
        spoil = self.misbehave(problem)
        train, test = problem.X_train.to_numpy(), problem.X_test.to_numpy()
        train, test = (train - train.mean(axis=0)) / train.std(axis=0), (test - train.mean(axis=0)) / train.std(axis=0)
        predictions = []
        for _, target in problem.Y_train.items():
            if target.dtype == float:
                slope = np.linalg.solve(train.T @ train + np.eye(train.shape[1]) / sharpness, train.T @ target)
                predictions.append(test @ slope + target.mean() + spoil)
                continue
            codes = target.array.codes
            centres = np.array([train[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
            distance = ((test[:, None] - centres) ** 2).sum(axis=2)
            weights = np.exp(-sharpness * (distance - distance.min(axis=1, keepdims=True)))
            predictions.append(weights / weights.sum(axis=1, keepdims=True) + spoil)
        return predictions

    def misbehave(self, problem):
        """The file `fault` in the model's folder holds a fault's name and the seed of the fit that suffers it."""
        if "folder" not in self.options:
            return 0
        folder = Path(self.options["folder"])
        with (folder / "fits").open("a") as log:
            print(problem.seed, os.environ.get("MKL_NUM_THREADS"), file=log)
        fault, seed = (folder / "fault").read_text().split() if (folder / "fault").exists() else ("", -1)
        if int(seed) != problem.seed:
            return 0
        return {
            "raise": lambda: 1 / 0,
            "nan": lambda: np.nan,
            "hang": lambda: hang(folder),
            "segfault": segfault,
            "exit": lambda: os._exit(3),
            "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
            "allocate": exhaust_memory,
            "hog": hog_memory,
        }[fault]()


SPACE = {"sharpness": log_uniform(1e-3, 1e1)}
WATCHED = {"folder": os.environ["TOY_FOLDER"]} if "TOY_FOLDER" in os.environ else {}

register("toy", fitted_by=Centroids, options=WATCHED)
register("toy-tuned", fitted_by=Centroids, space=SPACE)
register("toy-stacked", fitted_by=Centroids, space=SPACE, stacks=True, uses_gpu=True)
register("toy-joint", fitted_by=Centroids, space=SPACE, joint=True)
