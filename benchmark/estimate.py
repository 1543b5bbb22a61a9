"""How many fits a cell makes and how long it takes, from measured rates."""

import csv
import time
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabpfn_mt.benchmark.protocol import Protocol
from tabpfn_mt.benchmark.search import trial_count
from tabpfn_mt.datasets.dataset import Dataset

if TYPE_CHECKING:
    from tabpfn_mt.models.model import Model

RATES_FILE = Path(__file__).with_name("rates.csv")
CELL_OVERHEAD_SECONDS = 0.005
REFERENCE_ROWS, REFERENCE_FEATURES = 200, 10
# What `machine_slowness` times, on the machine where the rates were measured.
REFERENCE_PROBE_SECONDS = 0.015


class Rate(NamedTuple):
    """Seconds per fit of one binary target on the reference shape, and the powers by which that grows."""

    default: float
    sampled: float
    rows: float
    features: float
    outputs: float


@cache
def rates() -> dict[str, Rate]:
    lines = RATES_FILE.read_text().splitlines()
    return {row.pop("model"): Rate(**{name: float(row[name]) for name in row}) for row in csv.DictReader(lines)}


def rate_of(model: "Model") -> Rate:
    """The rows "pretrained" and "custom" are guesses, for models that have not been measured."""
    return rates().get(model.name) or rates().get(model.family) or rates()["custom"]


def inner_fits_per_trial(protocol: Protocol) -> float:
    """Racing keeps about half of the trials after 1, 2, 4... inner folds, and more of the early ones."""
    if protocol.tuning == "random":
        return protocol.inner_folds
    return sum(0.5 ** fold.bit_length() for fold in range(protocol.inner_folds))


def cell_fits(dataset: Dataset, model: "Model", protocol: Protocol) -> int:
    """The most that one cell makes; racing makes fewer."""
    searches = 1 if model.joint else dataset.Y.shape[1]
    return searches * (1 + trial_count(model.space, protocol) * protocol.inner_folds)


@lru_cache(maxsize=1)
def _outputs(dataset: Dataset) -> list[int]:
    levels = [len(getattr(dtype, "categories", ())) for dtype in dataset.Y.dtypes]
    return [count if count > 2 else 1 for count in levels]


def size_factor(dataset: Dataset, joint: bool, rate: Rate, rows: float) -> float:
    """One configuration fitted to every target on `rows` training rows, relative to the reference shape."""
    outputs = [sum(_outputs(dataset))] if joint else _outputs(dataset)
    shape = (rows / REFERENCE_ROWS) ** rate.rows * (dataset.X.shape[1] / REFERENCE_FEATURES) ** rate.features
    return shape * sum(count**rate.outputs for count in outputs)


def cell_seconds(dataset: Dataset, model: "Model", protocol: Protocol) -> float:
    """On one core of the reference machine."""
    rate = rate_of(model)
    rows = len(dataset.X) * (1 - 1 / protocol.folds)
    trials = trial_count(model.space, protocol)
    defaults = int(protocol.default_first)
    if not trials:
        return CELL_OVERHEAD_SECONDS + rate.default * size_factor(dataset, model.joint, rate, rows)
    sampled = trials - defaults
    refit = (defaults * rate.default + sampled * rate.sampled) / trials
    tuning = defaults * protocol.inner_folds * rate.default + sampled * inner_fits_per_trial(protocol) * rate.sampled
    inner_size = size_factor(dataset, model.joint, rate, rows * (1 - 1 / protocol.inner_folds))
    return CELL_OVERHEAD_SECONDS + tuning * inner_size + refit * size_factor(dataset, model.joint, rate, rows)


@cache
def machine_slowness() -> float:
    """One core here against the reference machine, on a mix of interpreter work and sorting."""
    values = np.random.default_rng(0).random(50_000)
    timings = []
    for _ in range(5):
        start = time.thread_time()
        sorted(values.tolist())
        np.argsort(values, kind="stable")
        timings.append(time.thread_time() - start)
    return min(timings) / REFERENCE_PROBE_SECONDS
