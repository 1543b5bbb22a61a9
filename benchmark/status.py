"""Looking at a run from outside, without disturbing it."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tabpfn_mt.benchmark.store import FORMAT, STORE_FILE, FolderInUse, hold, open_store
from tabpfn_mt.benchmark.terminal import duration, say, show_table
from tabpfn_mt.datasets.errors import UserError

STATUS_FILE = "status.json"


def describe_failure(failure: dict[str, Any]) -> str:
    return "failed: {model} on {dataset}, seed {seed}, fold {fold}: {cause}".format_map(failure)


def latest_run(results: Path) -> Path:
    """The user's own latest run comes before a folder that only has scores, such as the reference run."""
    files = list(results.glob(f"*/{STATUS_FILE}")) or list(results.glob("*/scores.csv"))
    if not files:
        raise UserError(f"there is no run under {results}/; name a run folder, or start one with `make quick`")
    return max(files, key=lambda file: (file.with_name(STORE_FILE).exists(), file.stat().st_mtime)).parent


def read_status(folder: Path) -> dict[str, Any]:
    """A run that says it is running but does not hold its folder was killed."""
    path = folder / STATUS_FILE
    if not path.exists():
        raise UserError(f"{folder} is not a run folder: it has no {STATUS_FILE}")
    status = json.loads(path.read_text(encoding="utf-8"))
    if status["format"] != FORMAT:
        raise UserError(f"{path} has format {status['format']}, and this version reads format {FORMAT}")
    if status["state"] == "running":
        with suppress(FolderInUse), hold(folder, patience=0):
            status["state"] = "killed"
    return status


def recover(folder: Path) -> None:
    """Bring the CSV files of a killed run up to date with its store."""
    if (folder / STATUS_FILE).exists() and (folder / STORE_FILE).exists() and read_status(folder)["state"] == "killed":
        from tabpfn_mt.benchmark.run_folder import export_results

        with open_store(folder) as store:
            export_results(folder, store)


def show_status(folder: Path) -> None:
    status = read_status(folder)
    columns = ["finished", "failed", "total"]
    rows = [[name, *(counts[column] for column in columns)] for name, counts in status["models"].items()]
    finished, failed, total = (sum(counts[column] for counts in status["models"].values()) for column in columns)
    say(f"{folder} ({status['preset']}): {status['state']}, {finished:,} of {total:,} cells finished, {failed} failed")
    age = duration(max(0, time.time() - status["updated"]))
    if status["state"] == "running":
        say(f"About {duration(status['seconds_left'])} left on {status['host']}, as of {age} ago.")
    elif finished < total:
        say(f"Last active {age} ago. The same command resumes it and retries the failures.")
    show_table(["model", *columns], rows)
    for failure in status["failures"]:
        say(describe_failure(failure))
    if failed:
        say(f"All failures, with tracebacks: {folder / 'failures.csv'}")
