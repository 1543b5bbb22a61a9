"""Fills the cache. A table that fails costs only itself."""

from collections.abc import Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from tabpfn_mt.datasets import cache
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.openml_client import DownloadError, Unreachable
from tabpfn_mt.datasets.source import Source


def download_missing(sources: Sequence[Source]) -> dict[str, str]:
    """The cause for each table still missing. Raises if the server is silent and there is nothing to work on."""
    failures = {source.name: cause for source in sources if (cause := source.missing())}
    wanted = [(source, source.download) for source in sources if source.name in failures and source.download]
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), disable=not wanted) as progress:
        task = progress.add_task("fetching", total=len(wanted))
        for position, (source, download) in enumerate(wanted):
            progress.update(task, description=f"fetching {source.name}")
            try:
                # Two entries may share one download.
                if source.missing():
                    download()
                del failures[source.name]
            except Unreachable as error:
                if len(failures) == len(sources):
                    raise UserError(
                        f"{error}, and {cache.folder()} holds none of these tables; copy that folder from a machine "
                        "that has run `tabpfn-mt datasets fetch`, or run `make quick`, which needs no network"
                    ) from error
                failures |= {untried.name: str(error) for untried, _ in wanted[position:]}
                break
            except (DownloadError, UserError) as error:
                failures[source.name] = str(error)
            progress.advance(task)
    return failures
