"""Downloads one table through the `openml` package, adding the timeouts that it lacks."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, partialmethod
from pathlib import Path
from typing import Any
from unittest.mock import patch

ATTEMPTS = 3
PAUSE_SECONDS = 1.0
# To connect, and to wait for the next byte. Three attempts at two addresses end within 30 s when packets are dropped.
TIMEOUT_SECONDS = (3.05, 60.0)
BUSY_SERVER_CODE = 107


class DownloadError(Exception):
    """This table could not be had; others may be."""


class Unreachable(DownloadError):
    """The server does not answer at all."""


@contextmanager
def _client_settings(scratch: Path) -> Iterator[None]:
    """The client's own cache is neither atomic nor checked, and a failed request deletes from it, so it is scratch."""
    import openml
    import requests

    settings: dict[str, Any] = {
        "server": os.environ.get("TABPFN_MT_OPENML_SERVER") or openml.config.server,
        "connection_n_retries": 1,
        "_root_cache_directory": scratch,
    }
    timed_request = partialmethod(requests.Session.request, timeout=TIMEOUT_SECONDS)
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(openml.config, **settings))
        stack.enter_context(patch.object(requests.Session, "request", timed_request))
        # The client takes Parquet over plain HTTP unchecked, but checks ARFF against the published MD5.
        stack.enter_context(patch.dict(os.environ, OPENML_SKIP_PARQUET="true"))
        # It warns of every uncompressed reply on the root logger.
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        yield


def _with_retries(request: Callable[[], Any], silence: type[DownloadError]) -> Any:
    import openml
    import requests

    for attempt in range(1, ATTEMPTS + 1):
        try:
            return request()
        except Exception as error:
            cause = error
        refused = isinstance(cause, openml.exceptions.OpenMLServerException) and cause.code != BUSY_SERVER_CODE
        if refused or attempt == ATTEMPTS:
            break
        time.sleep(PAUSE_SECONDS * attempt)
    if isinstance(cause, requests.ConnectionError | requests.Timeout):
        raise silence(f"no answer from {openml.config.server} ({type(cause).__name__})") from cause
    raise DownloadError(f"{type(cause).__name__}: {' '.join(str(cause).split())[:200]}") from cause


def _column_list(value: str | list[str] | None) -> list[str]:
    parts = [value] if isinstance(value, str) else value or []
    return [name.strip(" \"'") for part in parts for name in part.split(",")]


@contextmanager
def downloaded(openml_id: int) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The table's ARFF file, which lasts as long as the context, and what OpenML says about it."""
    import openml

    with tempfile.TemporaryDirectory() as scratch:
        with _client_settings(Path(scratch)):
            get = partial(openml.datasets.get_dataset, openml_id)
            _with_retries(partial(get, download_data=False), Unreachable)
            table = _with_retries(partial(get, download_data=True), DownloadError)
        creators = ", ".join(_column_list(table.creator))
        details = {
            "targets": _column_list(table.default_target_attribute),
            "ignore": _column_list(table.ignore_attribute) + _column_list(table.row_id_attribute),
            "credit": "; ".join(
                filter(None, [creators, f"OpenML {openml_id} ({table.name}, version {table.version})"])
            ),
            "licence": table.licence or "",
            "md5": table.md5_checksum,
        }
        yield Path(table.data_file), details
