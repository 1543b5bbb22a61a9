"""The plain files of a run folder, from which reports are made. Each is replaced whole or not at all."""

import csv
import json
import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tabpfn_mt.benchmark import hardware, results
from tabpfn_mt.benchmark.search import trial_count
from tabpfn_mt.benchmark.store import FORMAT, Store

if TYPE_CHECKING:
    from tabpfn_mt.benchmark.plan import Plan

LIBRARIES = {
    "tabpfn-mt",
    "catboost",
    "dask",
    "lightgbm",
    "numpy",
    "optuna",
    "pandas",
    "scikit-learn",
    "scipy",
    "tabicl",
    "tabpfn",
    "torch",
    "xgboost",
    "xgboost-cpu",
}


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=2, default=str) + "\n")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(rows)


def export_results(folder: Path, store: Store) -> None:
    for name in ("failures", "timings", "calibration", "scores"):
        write_csv(folder / f"{name}.csv", *results.table(store, name))


def discard_report(report: Path) -> None:
    """Delete the files that the report wrote, and none that the user put beside them."""
    from tabpfn_mt.reports.page import MANIFEST

    if (report / MANIFEST).exists():
        written = {"index.html", "ranks.csv", *(report / MANIFEST).read_text(encoding="utf-8").splitlines()}
        for path in list(report.rglob("*")):
            if path.relative_to(report).as_posix() in written:
                path.unlink()


def describe_plan(folder: Path, plan: "Plan", engine: str) -> None:
    from tabpfn_mt.models.spaces import describe

    protocol = plan.protocol
    write_csv(
        folder / "datasets.csv",
        ["dataset", "suite", "source", "rows", "features", "targets", "credit", "licence", "note", "bundled"],
        (
            (d.name, d.suite, d.source, *d.X.shape, d.Y.shape[1], d.credit, d.licence, d.note, d.name in plan.bundled)
            for d in plan.datasets
        ),
    )
    write_csv(
        folder / "models.csv",
        ["model", "family", "joint", "ranked", "tuned", "unavailable"],
        (
            (m.name, m.family, m.joint, m.ranked, trial_count(m.space, protocol) > 0, plan.unavailable.get(m.name))
            for m in plan.models
        ),
    )
    write_csv(
        folder / "spaces.csv",
        ["model", "parameter", "distribution", "range"],
        ((model.name, *row) for model in plan.models for row in describe(model.space)),
    )
    write_csv(folder / "unsupported.csv", ["dataset", "model", "reason"], plan.unsupported)
    _describe_prior(folder / "prior.csv", plan)
    checksums = {model.name: model.weights() for model in plan.available_models}
    config = {
        "format": FORMAT,
        "preset": plan.name,
        "protocol": protocol.model_dump(),
        "limits": plan.limits.model_dump(),
        "options": plan.options,
        "models": plan.fingerprints,
        "weights": {name: checksum for name, checksum in checksums.items() if checksum},
        "left_out": plan.left_out | plan.unavailable,
        "versions": _versions(),
        "hardware": hardware.describe() | {"engine": engine},
    }
    write_json(folder / "config.json", config)


def _describe_prior(path: Path, plan: "Plan") -> None:
    if not any(model.family == "tabpfn-mt" for model in plan.available_models):
        path.unlink(missing_ok=True)
        return
    from tabpfn_mt.models.pfn.recipe import load_recipe, prior_table

    prior = prior_table(load_recipe("paper"))
    write_csv(path, list(prior), prior.itertuples(index=False))


def _versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in sorted(LIBRARIES)}
    return {"python": platform.python_version()} | {name: each.version for name, each in found.items() if each}
