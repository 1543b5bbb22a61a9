"""The `tabpfn-mt` command. Each sub-command is the function of its name in `commands/NAME.py`."""

import sys
from importlib import import_module

import typer

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.reports.errors import ReportError

COMMANDS = [
    "run",
    "benchmark",
    "plan",
    "status",
    "report",
    "cost",
    "speed",
    "pretrain",
    "study",
    "xgboost_study",
    "models",
    "weights",
    "datasets",
    "compare",
    "predict",
]


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Benchmark models on tables with several targets, and predict them with TabPFN-MT.")(lambda: None)
    for name in COMMANDS:
        app.command()(getattr(import_module(f"tabpfn_mt.benchmark.commands.{name}"), name))
    return app


def main() -> None:
    try:
        build_app()(prog_name="tabpfn-mt")
    except (UserError, ReportError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")


if __name__ == "__main__":
    main()
