from tabpfn_mt.benchmark.commands import options as o


def status(run: o.RunFolder = None) -> None:
    """Show the progress and the failures of a run, live or ended."""
    from tabpfn_mt.benchmark.status import latest_run, show_status

    show_status(run or latest_run(o.RESULTS))
