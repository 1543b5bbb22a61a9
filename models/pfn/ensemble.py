"""An encoded training table, seen in several ways (appendix C), ready to answer any number of test rows."""

import itertools
import math
from copy import deepcopy
from dataclasses import dataclass, field, fields, is_dataclass, replace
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
from tabpfn_mt.models.pfn.kernel.decoder import QUANTILE_SCORES

DEFAULT_MEMBERS = {"paper": 32, "kernel": 1}
# The default network answers test rows in float64, so that rounding does not tie a row to its place in the batch.
ANSWER_DTYPES = {"paper": torch.float32, "kernel": torch.float64}
CHUNK_ROWS = 512
# Members of the paper's network share a forward pass while they have at most this many context rows together.
ROWS_PER_PASS = 8192


@dataclass(frozen=True)
class Loaded:
    """One network at two precisions."""

    encoder: PriorFittedNetwork
    answerer: PriorFittedNetwork


def load_network(path: Path, device: torch.device) -> Loaded:
    status = path.stat()
    return _load_network(path.resolve(), (status.st_mtime_ns, status.st_ino), device)


@lru_cache(maxsize=4)
def _load_network(path: Path, version: tuple[int, int], device: torch.device) -> Loaded:
    network = Checkpoint.load(path).network.to(device).requires_grad_(False).eval()
    dtype = ANSWER_DTYPES[network.config.kind]
    return Loaded(network, network if dtype == torch.float32 else deepcopy(network).to(dtype))


@dataclass(frozen=True)
class View:
    feature_shift: int = 0
    class_shift: int = 0
    power: bool = False
    # The paper's network reads a category's code as a number, so each of its members codes the levels in its own order.
    coding_seed: int | None = field(default=None, compare=False)

    def features(self, x: np.ndarray, layout: Layout) -> np.ndarray:
        if self.coding_seed is not None:
            x, rng = x.copy(), np.random.default_rng(self.coding_seed)
            for column, levels in zip(x.T, layout.levels, strict=True):
                if levels > 2:
                    known = column >= 0
                    column[known] = rng.permutation(levels)[column[known].astype(int)]
        return np.roll(x, self.feature_shift, 1)


def choose_views(kind: str, layout: Layout, rows: int, wanted: int | None, rng: np.random.Generator) -> list[View]:
    """No more views than can differ: 2kj for the paper's network, with k features and j classes."""
    wanted = wanted or DEFAULT_MEMBERS[kind]
    if kind == "kernel":
        # It ignores the order of columns and uses that of classes. On long tables, members differ in their anchors.
        return [View(power=bool(member % 2)) for member in range(wanted if rows > ANCHORS else min(wanted, 2))]
    shifts = list(itertools.product(range(len(layout.levels)), range(max(layout.classes))))
    chosen = list(itertools.product(rng.permutation(shifts).tolist(), (False, True)))[:wanted]
    return [View(feature, label, power, int(rng.integers(2**32))) for (feature, label), power in chosen]


@dataclass(frozen=True)
class Pass:
    views: list[View]
    targets: np.ndarray
    context: Any


class Ensemble:
    """Targets beyond the network's limit are split into even groups, with one pass each."""

    def __init__(
        self,
        loaded: Loaded,
        x: np.ndarray,
        y: np.ndarray,
        layout: Layout,
        members: int | None,
        rng: np.random.Generator,
    ) -> None:
        network, kind = loaded.encoder, loaded.encoder.config.kind
        self.network, self.layout, self.dtype = loaded.answerer, layout, ANSWER_DTYPES[kind]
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
                    context = network.encode(features, labels, Layout(layout.levels, classes))
                self.passes.append(Pass(views, targets, _cast(context, self.dtype)))

    def predict(self, x: np.ndarray) -> list[np.ndarray]:
        """Per target, the members' mean of: class probabilities, or the mean and the quantiles as z-scores."""
        # Allocated first: a small result kept from each chunk can pin that chunk's freed megabytes in the heap.
        outputs = [np.empty((len(x), count or 1 + len(QUANTILE_SCORES))) for count in self.layout.classes]
        for start in range(0, len(x), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            for output, answer in zip(outputs, self._predict_chunk(x[rows]), strict=True):
                output[rows] = answer
        return outputs

    @torch.no_grad()
    def _predict_chunk(self, x: np.ndarray) -> list[np.ndarray]:
        powered = self._powered(x)
        answers: list[list[Tensor]] = [[] for _ in self.layout.classes]
        for one in self.passes:
            outputs = self.network.decode(one.context, self._features(x, powered, one.views).to(self.dtype))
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
        return self._tensor(np.stack([view.features(powered if view.power else x, self.layout) for view in views]))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=next(self.network.parameters()).device)


def _shifted(y: np.ndarray, classes: tuple[int, ...], view: View) -> np.ndarray:
    return (y + view.class_shift) % classes if view.class_shift else y


def _cast(value: Any, dtype: torch.dtype) -> Any:
    """A context with all its floating-point tensors converted."""
    if isinstance(value, Tensor) and value.is_floating_point():
        return value.to(dtype)
    if isinstance(value, list):
        return [_cast(item, dtype) for item in value]
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{part.name: _cast(getattr(value, part.name), dtype) for part in fields(value)})
    return value
