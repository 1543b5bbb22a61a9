import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tabpfn_mt.benchmark.commands import options as o
from tabpfn_mt.datasets.errors import UserError

if TYPE_CHECKING:
    from tabpfn_mt.datasets.dataset import Dataset


def xgboost_study(
    tables: Annotated[
        list[str] | None, Argument(help="Regression datasets, or Mulan .arff files. Default: jura, enb and atp1d.")
    ] = None,
    preset: Annotated[Path | None, Option(metavar="FILE.toml", help="Another grid than the report's.")] = None,
    nested: Annotated[bool, Option(help="Also select on inner folds, which takes three times the fits.")] = True,
    out: Annotated[Path, Option(help="The study's folder.", file_okay=False)] = o.RESULTS / "xgboost-study",
    jobs: o.Jobs = None,
) -> None:
    """Single-task against multi-output XGBoost on the multi-task XGBoost report's grid. A rerun resumes."""
    import joblib

    from tabpfn_mt.benchmark.cost.ledger import open_ledger
    from tabpfn_mt.benchmark.preset import read_settings
    from tabpfn_mt.benchmark.stages import resumable
    from tabpfn_mt.benchmark.studies.xgboost_grid import PRESET, Study, run_study
    from tabpfn_mt.benchmark.terminal import show_report
    from tabpfn_mt.reports.xgboost_study import write_study_report

    study = read_settings(preset or PRESET, Study)
    with resumable():
        datasets = {dataset.name: dataset for table in tables or study.datasets for dataset in _load(table)}
        with open_ledger(out) as ledger:
            scores = run_study(list(datasets.values()), study, ledger, nested, jobs or joblib.cpu_count())
            scores.to_csv(out / "chosen.csv", index=False)
    show_report(write_study_report(scores, study.describe(), out / "report"))


def _load(table: str) -> list["Dataset"]:
    from tabpfn_mt.datasets import catalog
    from tabpfn_mt.datasets.user_files import load_mulan

    if table.lower().removesuffix(".gz").endswith(".arff"):
        return [load_mulan(table)]
    if any(ref.unavailable for ref in catalog.select(names=[table])):
        for name, cause in catalog.fetch(names=[table]).items():
            raise UserError(f"could not fetch {name}: {cause}")
    # Without OpenML's id, a table has the same name as when it comes from its file.
    return [replace(ref.load(), name=re.sub(r"-[0-9]+$", "", ref.name)) for ref in catalog.select(names=[table])]
