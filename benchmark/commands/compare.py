from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tabpfn_mt.benchmark.commands import options as o
from tabpfn_mt.benchmark.commands import table_options as t
from tabpfn_mt.datasets.errors import UserError

if TYPE_CHECKING:
    from tabpfn_mt.benchmark.comparison import TargetScores
    from tabpfn_mt.datasets.dataset import Dataset
    from tabpfn_mt.models.model import Model

# CatBoost is left to --models: its default 1,000 rounds take longer than all of these together.
DEFAULT_MODELS = "tabpfn-mt,random-forest,random-forest-multi,xgboost,lightgbm,linear"
FLOOR = "majority"
ROWS_PER_FOLD = 2


class ClassMetric(StrEnum):
    ROC_AUC = "roc_auc"
    LOG_LOSS = "log_loss"
    ACCURACY = "accuracy"
    F1 = "f1"


def compare(
    file: Annotated[Path, Argument(help="A CSV, TSV, Parquet, ARFF or xlsx file.")],
    targets: t.Targets,
    models: Annotated[str, Option(help="The models to compare, separated by commas.")] = DEFAULT_MODELS,
    metric: Annotated[ClassMetric, Option(help="For class targets; numeric ones get R2.")] = ClassMetric.ROC_AUC,
    folds: Annotated[int, Option(min=2, max=100, help="Cross-validation folds.")] = 5,
    seeds: Annotated[int, Option(min=1, max=100, help="Repeats with new folds.")] = 1,
    trials: Annotated[int, Option(min=0, max=10_000, help="Tuning trials per model; 0 uses its defaults.")] = 0,
    ignore: t.Ignore = "",
    categorical: t.Categorical = "",
    numeric: t.Numeric = "",
    sheet: t.Sheet = None,
    decimal: t.Decimal = None,
    encoding: t.Encoding = None,
    out: Annotated[Path | None, Option(help="Keep the results in this run folder.", file_okay=False)] = None,
    jobs: o.Jobs = None,
    plugin: o.Plugins = None,
) -> None:
    """Find the best model for each target of your table, and whether joint prediction beats separate."""
    from tabpfn_mt.benchmark import comparison
    from tabpfn_mt.benchmark.protocol import Protocol
    from tabpfn_mt.benchmark.runner import evaluate
    from tabpfn_mt.benchmark.terminal import say
    from tabpfn_mt.models import registry

    for path in plugin or []:
        registry.load_plugin(path)
    asked = [registry.get(name) for name in dict.fromkeys([*o.names(models), FLOOR])]
    source = t.user_file(file, targets, ignore, categorical, numeric, sheet, decimal, encoding)
    table = source.read()
    dataset = source.dataset(table)
    say("\n".join([f"{file}: {len(dataset.X):,} rows. {dataset.note}".strip(), *table.summary()]))
    _check_learnable(dataset, folds)

    runnable = _runnable(asked, dataset)
    everyone, pairs = comparison.with_separate_forms(runnable) if dataset.Y.shape[1] > 1 else (runnable, {})
    results = evaluate([dataset], everyone, Protocol(folds=folds, seeds=seeds, trials=trials), out=out, jobs=jobs)
    for model, cause in results.failures.groupby("model")["cause"].first().items():
        say(f"{model} failed and is left out: {cause}")
    scores = results.scores[~results.scores["model"].isin(results.failures["model"])]
    if set(scores["model"]) <= {FLOOR}:
        raise UserError("no model finished")

    compared = []
    for target, kind in dataset.target_kinds.items():
        metrics = [metric.value, "accuracy"] if kind == "categorical" else ["r2", "rmse"]
        if found := comparison.target_scores(scores, target, metrics, folds):
            compared.append(found)
            _show_target(found)
    _show_gains(compared, pairs)
    tuning = f"{trials} tuning trials" if trials else "default settings"
    say(f"{folds} folds x {seeds} seeds, {tuning}. ± is a 95% interval, widened because folds share training rows.")
    say("Verdicts allow for the number of comparisons, so they are stricter than the intervals. More --seeds help.")


def _check_learnable(dataset: "Dataset", folds: int) -> None:
    if len(dataset.Y) < ROWS_PER_FOLD * folds:
        raise UserError(f"{folds} folds need {ROWS_PER_FOLD * folds} rows with every target, not {len(dataset.Y)}")
    for name, values in dataset.Y.items():
        if values.nunique() < 2:
            raise UserError(f"target {name!r} has one value only, so there is nothing to compare")


def _runnable(models: list["Model"], dataset: "Dataset") -> list["Model"]:
    from tabpfn_mt.benchmark.terminal import say

    reasons = {model.name: model.unavailable() or model.unsupported(dataset.X, dataset.Y) for model in models}
    for name, reason in reasons.items():
        if reason:
            say(f"{name} is left out: {reason}")
    return [model for model in models if not reasons[model.name]]


def _show_target(scores: "TargetScores") -> None:
    from tabpfn_mt.benchmark.terminal import say, show_table

    best, behind = scores.table.columns[0], scores.clearly_behind()
    verdict = f"best is {best}" if FLOOR in behind else "no model clearly beats a constant prediction"
    say(f"\n{scores.target}: {verdict}")
    rows = []
    for model in scores.table:
        score, gap = scores.score(model), scores.lead(best, model)
        against = ["", "best"] if model == best else [f"{gap.mean:.3f} ± {gap.margin:.3f}", "within noise"]
        if model in behind:
            against[1] = "worse"
        rows.append([model, f"{score.mean:.3f} ± {score.margin:.3f}", *against])
    show_table(["model", scores.metric, "behind the best", ""], rows)


def _show_gains(compared: list["TargetScores"], pairs: dict[str, str]) -> None:
    from tabpfn_mt.benchmark.comparison import joint_gains
    from tabpfn_mt.benchmark.terminal import say, show_table

    if gains := joint_gains(compared, pairs):
        say("Does joint beat separate? Each model against itself, fitted to one target at a time:")
        rows = [(target, model, f"{gain.mean:+.3f} ± {gain.margin:.3f}", told) for target, model, gain, told in gains]
        show_table(["target", "model", "gain from joint", ""], rows)
