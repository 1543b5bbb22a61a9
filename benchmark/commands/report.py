from pathlib import Path
from typing import Annotated

from typer import Option

from tabpfn_mt.benchmark.commands import options as o
from tabpfn_mt.datasets.errors import UserError


def report(
    run: o.RunFolder = None,
    out: Annotated[Path | None, Option(help="Where to write. Default: RUN/report.", file_okay=False)] = None,
    models: o.Models = "",
    suites: Annotated[str, Option(help="Only these suites, separated by commas.", show_default=False)] = "",
    scores: Annotated[Path | None, Option(help="Rank a CSV of datasets (rows) by models (columns) instead.")] = None,
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="The --scores file holds losses.")] = False,
    decimal: Annotated[str | None, Option(help="The decimal mark of the --scores file, if it is unclear.")] = None,
    encoding: Annotated[str | None, Option(help="The encoding of the --scores file, if not UTF-8.")] = None,
) -> None:
    """Rebuild a run's tables and figures from its stored scores, or rank anyone's table of scores. Fits nothing."""
    from tabpfn_mt.benchmark.terminal import show_report

    if scores:
        if run or suites or not out:
            raise UserError("--scores needs --out DIR, and takes neither a run folder nor --suites")
        from tabpfn_mt.benchmark.score_file import report_score_file

        return show_report(report_score_file(scores, out, lower_is_better, o.names(models), decimal, encoding))
    if lower_is_better or decimal or encoding:
        raise UserError("--lower-is-better, --decimal and --encoding apply only to --scores")
    from tabpfn_mt.benchmark.status import latest_run, recover
    from tabpfn_mt.reports.report import write_report

    folder = run or latest_run(o.RESULTS)
    recover(folder)
    show_report(write_report(folder, out or folder / "report", o.names(models) or None, o.names(suites) or None))
