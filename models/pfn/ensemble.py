"""An encoded training table, seen in several ways (appendix C), ready to answer any number of test rows."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import PowerTransformer
from torch import Tensor

from tabpfn_mt.models.pfn.batch import NUMERIC, Layout
from tabpfn_mt.models.pfn.checkpoint import Checkpoint, PriorFittedNetwork
from tabpfn_mt.models.pfn.kernel.attention import ANCHORS

DEFAULT_MEMBERS = {"paper": 32, "kernel": 1}
# Test rows go through in padded chunks of one size, so that not even rounding depends on a row's neighbours.
CHUNK_ROWS = {"cpu": 128, "cuda": 2048}
# Members of the paper's network share a forward pass while they have at most this many context rows together.
ROWS_PER_PASS = 8192


def load_network(path: Path, device: torch.device) -> PriorFittedNetwork:
    status = path.stat()
    return _load_network(path.resolve(), (status.st_mtime_ns, status.st_ino), device)


@lru_cache(maxsize=4)
def _load_network(path: Path, version: tuple[int, int], device: torch.device) -> PriorFittedNetwork:
    return Checkpoint.load(path).network.to(device).requires_grad_(False).eval()


@dataclass(frozen=True)
class View:
    feature_shift: int = 0
    class_shift: int = 0
    power: bool = False


def choose_views(kind: str, layout: Layout, rows: int, wanted: int | None, rng: np.random.Generator) -> list[View]:
    """No more views than can differ: 2kj for the paper's network, with k features and j classes."""
    wanted = wanted or DEFAULT_MEMBERS[kind]
    if kind == "kernel":
        # It ignores the order of columns and uses that of classes. On long tables, members differ in their anchors.
        return [View(power=bool(member % 2)) for member in range(wanted if rows > ANCHORS else min(wanted, 2))]
    shifts = list(itertools.product(range(len(layout.levels)), range(max(layout.classes))))
    return [View(*shifts[index], power) for index in rng.permutation(len(shifts)) for power in (False, True)][:wanted]


@dataclass(frozen=True)
class Pass:
    views: list[View]
    targets: np.ndarray
    context: Any


class Ensemble:
    """Targets beyond the network's limit are split into even groups, with one pass each."""

    def __init__(
        self,
        network: PriorFittedNetwork,
        x: np.ndarray,
        y: np.ndarray,
        layout: Layout,
        members: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.layout, kind = network, layout, network.config.kind
        self.views = choose_views(kind, layout, len(x), members, rng)
        self.skewable = np.flatnonzero([levels == NUMERIC for levels in layout.levels] & (np.nanstd(x, axis=0) > 0))
        self.power = None
        if len(self.skewable) and any(view.power for view in self.views):
            self.power = PowerTransformer(standardize=False).fit(x[:, self.skewable].astype(np.float64))
        groups = np.array_split(np.arange(y.shape[1]), math.ceil(y.shape[1] / network.config.max_targets))
        together = max(1, ROWS_PER_PASS // len(x)) if kind == "paper" else 1
        self.passes = []
        for start in range(0, len(self.views), together):
            views = self.views[start : start + together]
            rows = rng.permutation(len(x)) if len(x) > ANCHORS else np.arange(len(x))
            features = self._features(x[rows], self._powered(x[rows]), views)
            for targets in groups:
                classes = tuple(layout.classes[target] for target in targets)
                labels = self._tensor(np.stack([_shifted(y[rows][:, targets], classes, view) for view in views]))
                with torch.no_grad():
                    self.passes.append(
                        Pass(views, targets, network.encode(features, labels, Layout(layout.levels, classes)))
                    )

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def predict(self, x: np.ndarray) -> list[np.ndarray]:
        """Per target, the members' mean of: class probabilities, or the mean and the quantiles as z-scores."""
        size = CHUNK_ROWS.get(self.device.type, CHUNK_ROWS["cpu"])
        outputs: list[np.ndarray] = []
        for start in range(0, len(x), size):
            chunk = x[start : start + size]
            parts = self._predict_chunk(np.pad(chunk, ((0, size - len(chunk)), (0, 0))))
            outputs = outputs or [np.empty((len(x), part.shape[1])) for part in parts]
            for output, part in zip(outputs, parts, strict=True):
                output[start : start + size] = part[: len(chunk)]
        return outputs

    @torch.no_grad()
    def _predict_chunk(self, x: np.ndarray) -> list[np.ndarray]:
        powered = self._powered(x)
        answers: list[list[Tensor]] = [[] for _ in self.layout.classes]
        for one in self.passes:
            outputs = self.network.decode(one.context, self._features(x, powered, one.views))
            for target, output in zip(one.targets, outputs, strict=True):
                for view, answer in zip(one.views, output.double(), strict=True):
                    numeric = self.layout.classes[target] == NUMERIC
                    answers[target].append(answer if numeric else answer.softmax(1).roll(-view.class_shift, 1))
        return [torch.stack(members).mean(0).cpu().numpy() for members in answers]

    def _powered(self, x: np.ndarray) -> np.ndarray:
        powered = x.copy()
        if self.power is not None:
            powered[:, self.skewable] = self.power.transform(x[:, self.skewable].astype(np.float64)).clip(-1e6, 1e6)
        return powered

    def _features(self, x: np.ndarray, powered: np.ndarray, views: list[View]) -> Tensor:
        return self._tensor(np.stack([np.roll(powered if view.power else x, view.feature_shift, 1) for view in views]))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)


def _shifted(y: np.ndarray, classes: tuple[int, ...], view: View) -> np.ndarray:
    return (y + view.class_shift) % classes if view.class_shift else y
