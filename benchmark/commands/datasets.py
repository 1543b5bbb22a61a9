from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tabpfn_mt.benchmark.commands import options as o
from tabpfn_mt.datasets.errors import UserError

Names = list[str] | None


class Action(StrEnum):
    LIST = "list"
    DESCRIBE = "describe"
    FETCH = "fetch"
    IMPORT = "import"


def datasets(
    action: Annotated[Action, Argument(help="What to do.")] = Action.LIST,
    names: Annotated[Names, Argument(help="Dataset names or globs; for import, a table and a file.")] = None,
    collection: Annotated[
        str, Option(help="bundled, paper, mulan or lecture, separated by commas. Default: bundled; for fetch, paper.")
    ] = "",
    suite: Annotated[str, Option(help="Only these suites, separated by commas.")] = "",
) -> None:
    """List, describe or fetch datasets, or import one that you have downloaded."""
    selection = (o.names(collection) or None, o.names(suite) or None, names or None)
    if action is Action.IMPORT:
        _import(names or [])
    else:
        {Action.LIST: _list, Action.DESCRIBE: _describe, Action.FETCH: _fetch}[action](*selection)


def _list(collections: Names, suites: Names, names: Names) -> None:
    from tabpfn_mt.benchmark.terminal import say, show_table
    from tabpfn_mt.datasets import cache, catalog

    refs = catalog.select(collections, suites, names)
    if ready := [(r.name, r.suite, r.rows, r.features, r.targets) for r in refs if not r.unavailable]:
        show_table(["dataset", "suite", "rows", "features", "targets"], ready)
    for table, cause in {ref.table: ref.unavailable for ref in refs if ref.unavailable}.items():
        say(f"{table}: {cause}")
    if not names:
        counts = catalog.coverage(refs).astype(object).fillna("")
        show_table(["suite", "available", "in the paper"], counts.itertuples(index=False))
        say(f"Collections (--collection): {', '.join(catalog.COLLECTIONS)}. Cache: {cache.folder()}")


def _describe(collections: Names, suites: Names, names: Names) -> None:
    from tabpfn_mt.benchmark.terminal import say
    from tabpfn_mt.datasets import catalog

    if not names:
        raise UserError("name a dataset to describe; `tabpfn-mt datasets` lists them")
    for ref in catalog.select(collections, suites, names):
        dataset = ref.load()
        facts = {
            "suite": f"{dataset.suite}, from the table {dataset.source}",
            "size": f"{ref.rows:,} rows, {ref.features} features, {dataset.X.isna().sum().sum():,} missing cells",
        }
        for name, values in dataset.Y.items():
            if dataset.target_kinds[str(name)] == "numeric":
                facts[f"target {name}"] = f"{values.min():g} to {values.max():g}"
            else:
                facts[f"target {name}"] = ", ".join(f"{k} ({n})" for k, n in values.value_counts(sort=False).items())
        for kind in ("numeric", "categorical"):
            facts[kind] = ", ".join(name for name, its_kind in dataset.feature_kinds.items() if its_kind == kind)
        facts |= {"note": dataset.note, "credit": dataset.credit, "licence": dataset.licence}
        facts["content hash"] = dataset.content_hash
        say("\n".join([dataset.name, *(f"  {key}: {value}" for key, value in facts.items() if value)]))


def _fetch(collections: Names, suites: Names, names: Names) -> None:
    from tabpfn_mt.benchmark.terminal import say
    from tabpfn_mt.datasets import cache, catalog

    collections = collections or (None if names else ["paper"])
    # Refuses a misspelt name before anything is downloaded.
    catalog.select(collections, suites, names)
    failures = catalog.fetch(collections, suites, names)
    for table, cause in failures.items():
        say(f"{table}: {cause}")
    ready = sum(not ref.unavailable for ref in catalog.select(collections, suites, names))
    say(f"{ready} datasets are ready in {cache.folder()}")
    if failures:
        raise UserError(f"still missing: {', '.join(failures)}")


def _import(arguments: list[str]) -> None:
    from tabpfn_mt.benchmark.terminal import say
    from tabpfn_mt.datasets import cache, catalog

    if len(arguments) != 2:
        raise UserError("import takes a table and a file, as in `datasets import aliexpress AliExpress_NL.zip`")
    table, file = arguments
    catalog.import_file(table, Path(file))
    ready = [ref for ref in catalog.select(names=[f"{table}*"]) if ref.table == table]
    say(f"{len(ready)} datasets from {table} are ready in {cache.folder()}")
