import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tabpfn_mt.benchmark.commands import table_options as t
from tabpfn_mt.datasets.errors import UserError

if TYPE_CHECKING:
    import pandas as pd


def predict(
    train: Annotated[Path, Argument(help="Rows with known targets: a CSV, TSV, Parquet, ARFF or xlsx file.")],
    test: Annotated[Path, Argument(help="Rows to predict, with the same feature columns.")],
    targets: t.Targets,
    out: Annotated[Path | None, Option(help="The CSV to write. Default: standard output.", dir_okay=False)] = None,
    keep: Annotated[str, Option(help="Columns of TEST to copy to the output, such as an id.", show_default=False)] = "",
    interval: Annotated[float, Option(min=0.01, max=0.999, help="Coverage of a numeric target's interval.")] = 0.9,
    ignore: t.Ignore = "",
    categorical: t.Categorical = "",
    numeric: t.Numeric = "",
    sheet: t.Sheet = None,
    test_sheet: Annotated[str | None, Option(help="The sheet of TEST. Default: the one with the features.")] = None,
    decimal: t.Decimal = None,
    encoding: t.Encoding = None,
    checkpoint: Annotated[str | None, Option(help="A shipped name or a safetensors file.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Predict the targets of new rows with TabPFN-MT, with probabilities or intervals, as CSV."""
    if out is not None:
        _check_destination(out, [train, test])
    source = t.user_file(train, targets, ignore, categorical, numeric, sheet, decimal, encoding)
    table = source.read()
    features, kept = source.read_new_rows(test, table, t.column_names(keep), test_sheet)
    print(
        f"{len(table.frame):,} training rows, {len(features):,} to predict", *table.summary(), sep="\n", file=sys.stderr
    )

    from tabpfn_mt.models import TabPFNMT

    model = TabPFNMT(checkpoint=checkpoint, device=device).fit(table.frame[table.features], table.frame[table.targets])
    columns = [kept[name] for name in kept] + prediction_columns(model, features, table.targets, interval)
    text = as_csv(columns)
    if out is None:
        sys.stdout.write(text)
    else:
        out.write_text(text, encoding="utf-8")


def _check_destination(out: Path, inputs: list[Path]) -> None:
    if not out.parent.is_dir():
        raise UserError(f"cannot write {out}: the folder {out.parent} does not exist")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise UserError(f"--out {out} would overwrite an input; choose another file")
    if out.suffix.lower() in (".xlsx", ".parquet", ".arff", ".tsv", ".gz"):
        raise UserError(f"predictions are written as CSV, so --out should not end in {out.suffix}")


def prediction_columns(model: Any, X: "pd.DataFrame", targets: list[str], coverage: float) -> list["pd.Series"]:
    """Per target: the likeliest class and every class's probability, or the mean and the ends of a central interval."""
    import pandas as pd

    has_classes = [classes is not None for classes in model.classes_]
    levels = [(1 - coverage) / 2, (1 + coverage) / 2]
    probabilities = model.predict_proba(X) if any(has_classes) else []
    if not all(has_classes):
        means, quantiles = model.predict(X), model.predict_quantiles(X, levels)
    columns = []
    for position, (name, classes) in enumerate(zip(targets, model.classes_, strict=True)):
        if classes is None:
            values = {name: means[name].to_numpy()}
            values |= {f"{name} q{100 * level:g}": quantiles[:, position, end] for end, level in enumerate(levels)}
        else:
            values = {name: pd.Index(classes)[probabilities[position].argmax(axis=1)]}
            values |= {f"P({name}={level})": probabilities[position][:, k].round(6) for k, level in enumerate(classes)}
        columns += [pd.Series(column, name=header) for header, column in values.items()]
    return columns


def as_csv(columns: list["pd.Series"]) -> str:
    import pandas as pd

    from tabpfn_mt.reports.escaping import spreadsheet

    safe = [
        column if pd.api.types.is_float_dtype(column) else column.astype(object).map(spreadsheet, na_action="ignore")
        for column in columns
    ]
    header = [spreadsheet(str(column.name)) for column in columns]
    return pd.concat(safe, axis=1).to_csv(index=False, header=header, lineterminator="\n")
