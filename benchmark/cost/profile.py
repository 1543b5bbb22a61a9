"""The cost profiles of a run folder: the paper's Figure 3 (flops), Figure 7 and Table 11 (times), Figure 6 (gains).

Measurements run one at a time in this process, on one CPU thread, so that no model's time depends on another's.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from rich.progress import track
from threadpoolctl import threadpool_limits

from tabpfn_mt.benchmark import hardware
from tabpfn_mt.benchmark.cost.bench import Bench
from tabpfn_mt.benchmark.cost.ledger import Ledger, open_ledger
from tabpfn_mt.benchmark.cost.sizes import CORRELATIONS, SIZES, TARGETS, Size
from tabpfn_mt.benchmark.run_folder import write_csv, write_json
from tabpfn_mt.benchmark.terminal import console, say
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import registry
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Resources
from tabpfn_mt.reports.gain import BASELINE, multitask_gain

Rows = Iterator[tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class Profiler:
    """Each profile's method yields one model's rows, and measures only what the ledger lacks."""

    ledger: Ledger
    size: Size
    device: str
    baseline: Model
    fingerprint: Callable[[Model], str] = field(default_factory=lambda: cache(Model.fingerprint))

    def _bench(self, model: Model, **table: Any) -> Bench:
        return Bench.build(self.size, Resources(self.device if model.uses_gpu else "cpu", threads=1), **table)

    def _measured(self, model: Model, bench: Bench, point: object, measure: Callable[[], Any]) -> Any:
        protocol = self.size.protocol.model_dump()
        key = [self.fingerprint(model), bench.table.content_hash, protocol, bench.resources.device, point]
        if key not in self.ledger:
            self.ledger[key] = measure()
        return self.ledger[key]

    def _by_part(self, model: Model, bench: Bench, targets: int, measure: Callable[..., Any]) -> list[Any]:
        """One value for a joint model, or one for each target from a model fitted to it alone."""
        parts = [(0, targets)] if model.joint else [(target, target + 1) for target in range(targets)]
        return [
            self._measured(model, bench, [measure.__name__, part], partial(measure, bench, model, slice(*part)))
            for part in parts
        ]

    def flops(self, model: Model) -> Rows:
        bench = self._bench(model)
        for targets in TARGETS:
            yield model.name, model.joint, targets, sum(self._by_part(model, bench, targets, Bench.flops))

    def times(self, model: Model) -> Rows:
        bench = self._bench(model)
        warm_up = cache(partial(bench.warm_up, model))

        def measure(targets: int) -> list[float]:
            warm_up()
            return bench.seconds(model, targets)

        # Repeats go round the numbers of targets, so that a slow spell of the machine cannot hit one of them thrice.
        for repeat, targets in product(range(self.size.repeats), TARGETS):
            point = ["seconds", hardware.describe(), targets, repeat]
            seconds = self._measured(model, bench, point, partial(measure, targets))
            yield model.name, model.joint, targets, repeat, *seconds

    def gains(self, model: Model) -> Rows:
        for correlation, seed in product(CORRELATIONS, range(self.size.repeats)):
            benches = {each: self._bench(each, correlation=correlation, seed=seed) for each in (model, self.baseline)}
            for targets in TARGETS:
                scores = {
                    each.name: [auc for part in self._by_part(each, bench, targets, Bench.roc_auc) for auc in part]
                    for each, bench in benches.items()
                }
                table = pd.DataFrame(scores, pd.MultiIndex.from_product([["table"], range(targets)]))
                yield model.name, targets, correlation, seed, multitask_gain(table, BASELINE)[model.name].mean()


COLUMNS = {
    "flops": ["model", "joint", "targets", "flops"],
    "times": ["model", "joint", "targets", "repeat", "tune_seconds", "fit_seconds", "predict_seconds"],
    "gains": ["model", "targets", "correlation", "seed", "gain"],
}
# Only PyTorch models can be counted, and those are the ones that can use a GPU.
APPLIES: dict[str, Callable[[Model], bool]] = {
    "flops": lambda model: model.uses_gpu,
    "times": lambda model: True,
    "gains": lambda model: model.family == "tabpfn-mt",
}


def profile(
    run_folder: Path, models: Sequence[Model | str], size: str | Mapping[str, Size] = "laptop", device: str = "cpu"
) -> None:
    """Write `run_folder`/cost. `size` is a name, or the `Size` of each profile that is to run."""
    chosen = [registry.get(model) if isinstance(model, str) else model for model in models]
    baseline = next((model for model in chosen if model.name == BASELINE), registry.get(BASELINE))
    folder = run_folder / "cost"
    with open_ledger(folder) as ledger, _one_thread(), tempfile.TemporaryDirectory(prefix="tabpfn-mt-") as scratch:
        runnable = [_or_stand_in(model, Path(scratch)) for model in chosen if model.ranked]
        for name, own_size in (SIZES[size] if isinstance(size, str) else size).items():
            profiler = Profiler(ledger, own_size, device, baseline)
            _write_profile(folder, name, profiler, [model for model in runnable if APPLIES[name](model)])


def _write_profile(folder: Path, name: str, profiler: Profiler, models: Sequence[Model]) -> None:
    rows: list[tuple[Any, ...]] = []
    left_out: dict[str, str] = {}
    processor = hardware.gpu_names()[0] if profiler.device != "cpu" else "no GPU"
    about = {
        "description": f"{profiler.size.describe()}; one CPU thread, {processor}.",
        "size": asdict(profiler.size),
        "hardware": hardware.describe(),
        "models": {model.name: profiler.fingerprint(model) for model in models if not model.unavailable()},
        "left_out": left_out,
    }

    def export() -> None:
        write_csv(folder / f"{name}.csv", COLUMNS[name], rows)
        write_json(folder / f"{name}.json", about)

    export()
    # No thread redraws the bar while a model is being timed.
    for model in track(models, f"Profiling {name}", auto_refresh=False, console=console(stderr=True)):
        if cause := model.unavailable() or model.unsupported(*_shape(profiler.size)):
            left_out[model.name] = cause
        else:
            try:
                rows += list(getattr(profiler, name)(model))
            except OSError:
                raise
            except Exception as error:
                left_out[model.name] = " ".join(f"failed: {type(error).__name__}: {error}".split())
                say(f"Profile {name} of {model.name} {left_out[model.name]}")
        export()


def _shape(size: Size) -> tuple[pd.DataFrame, pd.DataFrame]:
    bench = Bench.build(size, Resources())
    return bench.table.X[bench.assignment != 0], bench.table.Y


def _or_stand_in(model: Model, folder: Path) -> Model:
    """A pretrained model that has no weights here costs what its architecture does."""
    if model.family == "pretrained" and model.unavailable():
        from tabpfn_mt.models.pretrained.random_weights import cost_stand_in

        with suppress(UserError):
            return cost_stand_in(model.name, folder)
    return model


@contextmanager
def _one_thread() -> Iterator[None]:
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
