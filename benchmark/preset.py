"""Presets: validated TOML files that name the datasets, the models and the protocol of a run."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError

from tabpfn_mt.benchmark.plan import Plan
from tabpfn_mt.benchmark.protocol import Limits, Protocol, Settings
from tabpfn_mt.datasets import catalog
from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.datasets.readers import stem_of
from tabpfn_mt.datasets.user_files import UserFile
from tabpfn_mt.models import registry

SHIPPED = Path(__file__).with_name("presets")
Schema = TypeVar("Schema", bound=BaseModel)


class Selection(Settings):
    collections: list[str] | None = Field(default=None, min_length=1)
    suites: list[str] | None = Field(default=None, min_length=1)
    names: list[str] | None = Field(default=None, min_length=1)


class Preset(Settings):
    """`pretrain` and `cost` are the optional stages of `tabpfn-mt benchmark`: a recipe, and the profiles' size."""

    models: list[str] = Field(min_length=1)
    datasets: Selection = Selection()
    files: list[UserFile] = Field(default=[])
    protocol: Protocol = Protocol()
    limits: Limits = Limits()
    options: dict[str, dict[str, Any]] = Field(default={})
    pretrain: str | None = None
    cost: Literal["quick", "laptop", "paper"] | None = None


def preset_name(argument: str) -> str:
    """A user's file keeps its suffix, so that a `paper.toml` of their own cannot pass for the shipped preset."""
    return Path(argument).name


def load_preset(argument: str) -> Preset:
    shipped = {path.stem: path for path in SHIPPED.glob("*.toml")}
    if argument not in shipped and not argument.endswith(".toml"):
        raise unknown("preset", argument, shipped)
    path = shipped.get(argument, Path(argument))
    preset = read_settings(path, Preset)
    files, chosen = [file.relative_to(path.parent) for file in preset.files], preset.datasets
    # The filters choose among the catalogue's datasets; a file that the preset lists always takes part.
    names = chosen.names and [*chosen.names, *(file.name or stem_of(file.path) for file in files)]
    suites = chosen.suites and [*chosen.suites, *(file.suite for file in files)]
    selection = Selection(collections=chosen.collections, suites=suites, names=names)
    return preset.model_copy(update={"files": files, "datasets": selection})


def read_settings(path: Path, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise UserError(f"{path}: {_explain(error, schema)}") from None


def _explain(error: ValidationError, schema: type[BaseModel]) -> str:
    # A misspelt key also leaves a required one missing; the misspelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    keys = [part for part in problem["loc"] if isinstance(part, str)]
    if problem["type"] == "extra_forbidden":
        for key in keys[:-1]:
            annotation: Any = schema.model_fields[key].annotation
            schema = (get_args(annotation) or [annotation])[0]
        table = f" (in [{keys[-2]}])" if len(keys) > 1 else ""
        return f"{unknown('key', keys[-1], schema.model_fields)}{table}"
    given = "" if problem["type"] == "missing" else f" = {problem['input']!r}"
    return f"{'.'.join(keys)}{given}: {problem['msg']}"


def narrow(preset: Preset, models: Sequence[str], datasets: Sequence[str], plugins: Sequence[Path]) -> Preset:
    """Apply the command line. A plug-in's models join the preset's unless `models` says which to run."""
    added = [name for plugin in plugins for name in registry.load_plugin(plugin)]
    names = list(dict.fromkeys(models or [*preset.models, *added]))
    for name in [*names, *preset.options]:
        registry.get(name)
    selection = preset.datasets
    if datasets:
        # A glob stays within the preset's collections, so that it cannot start unexpected downloads.
        globbed = any(set(name) & set("*?[") for name in datasets)
        selection = Selection(names=list(datasets), collections=selection.collections if globbed else None)
    return preset.model_copy(update={"models": names, "datasets": selection})


def select_datasets(preset: Preset) -> list[catalog.DatasetRef]:
    return catalog.select(**preset.datasets.model_dump(), files=preset.files)


def make_plan(preset: Preset, name: str) -> Plan:
    refs = select_datasets(preset)
    options = {model: preset.options[model] for model in preset.models if model in preset.options}
    return Plan(
        datasets=[ref.load() for ref in refs if not ref.unavailable],
        models=[registry.get(model).with_options(**options.get(model, {})) for model in preset.models],
        protocol=preset.protocol,
        limits=preset.limits,
        name=name,
        options=options,
        bundled=frozenset(ref.name for ref in refs if ref.bundled),
        left_out={ref.name: ref.unavailable for ref in refs if ref.unavailable},
    )
