"""What `tabpfn-mt plan` prints: the size of a run, its estimated time, and what it has to leave out."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pandas as pd

from tabpfn_mt.benchmark import hardware
from tabpfn_mt.benchmark.engines.task import Engine
from tabpfn_mt.benchmark.estimate import cell_fits, machine_slowness
from tabpfn_mt.benchmark.plan import Plan
from tabpfn_mt.benchmark.store import STORE_FILE, FolderInUse, open_store
from tabpfn_mt.benchmark.terminal import duration, say, show_table
from tabpfn_mt.datasets import catalog

NAMES_SHOWN = 4


def show_plan(plan: Plan, folder: Path, engine: Engine) -> None:
    protocol = plan.protocol
    tuning = f"{protocol.trials} trials x {protocol.inner_folds} inner folds ({protocol.tuning})"
    say(f"{plan.name}: {protocol.folds} folds x {protocol.seeds} seed(s), {tuning if protocol.trials else 'defaults'}")
    refs = [catalog.DatasetRef(each.name, each.suite, each.source, "", dataset=each) for each in plan.datasets]
    counts = catalog.coverage(refs).itertuples(index=False)
    rows = [(suite, int(ours), "" if pd.isna(paper) else int(paper)) for suite, ours, paper in counts]
    show_table(["suite", "datasets at hand", "in the paper"], rows)
    if plan.groups:
        _show_work(plan, _finished(folder), engine)
    else:
        say(f"Models: {', '.join(model.name for model in plan.models)}")
        say("Fits and time can be estimated once a dataset and a model are at hand.")
    show_left_out(plan)


def _finished(folder: Path) -> dict[str, list[int]]:
    if (folder / STORE_FILE).exists():
        with suppress(FolderInUse), open_store(folder) as store:
            return store.finished()
        say(f"A run is using {folder}, so its finished cells are not deducted; `tabpfn-mt status` has them.")
    return {}


def _show_work(plan: Plan, finished: dict[str, list[int]], engine: Engine) -> None:
    folds, work = plan.protocol.folds, []
    for group in plan.groups:
        missing = folds - len(finished.get(group.key, ()))
        fits, seconds = cell_fits(group.dataset, group.model, plan.protocol), group.seconds * machine_slowness()
        work.append((group.model.name, folds, missing, missing * fits, missing * seconds))
    totals = pd.DataFrame(work).groupby(0, sort=False).sum()
    totals.loc["(all)"] = totals.sum()
    rows = [(name, *map(int, counts), duration(seconds)) for name, *counts, seconds in totals.itertuples()]
    show_table(["model", "cells", "to run", "fits at most", "core time"], rows)
    caveat = " CPU rates are used, so a GPU's gain is not counted." if hardware.gpu_names() else ""
    estimate = duration(totals.iloc[-1, -1] / engine.slots())
    say(f"Estimated time to tune and score: {estimate} with {engine.describe()}.{caveat}")


def show_left_out(plan: Plan) -> None:
    for name, reason in plan.unavailable.items():
        say(f"Unavailable model {name}: {reason}")
    by_reason = defaultdict(list)
    for name, reason in plan.left_out.items():
        # Dozens of tables that only need fetching make one line.
        by_reason[re.sub(r"fetch \S+`", "fetch TABLE`, or let `tabpfn-mt benchmark` fetch them", reason)].append(name)
    for reason, names in by_reason.items():
        rest = f" and up to {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
        say(f"Unavailable dataset(s) {', '.join(names[:NAMES_SHOWN])}{rest}: {reason}")
    for model, count in Counter(model for _, model, _ in plan.unsupported).items():
        dataset, reason = next((dataset, reason) for dataset, name, reason in plan.unsupported if name == model)
        say(f"{model} does not apply to {count} dataset(s), such as {dataset}: {reason}")
