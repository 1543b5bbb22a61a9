"""The models by name. The project's own are in entries.py; a user's file adds more with the same call."""

import hashlib
import inspect
import re
import sys
import traceback
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from optuna.distributions import BaseDistribution

from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.models.features import FORMS
from tabpfn_mt.models.model import PLAIN_FITTER, Model

ENTRIES = "tabpfn_mt.models.entries"
_MODELS: dict[str, Model] = {}
_PLUGINS: dict[Path, list[str]] = {}


def register(name: str, classifier: Any = None, regressor: Any = None, **settings: Any) -> Model:
    """Add a model. `settings` are the fields of `Model`, which docs/baselines.md lists."""
    caller = sys._getframe(1).f_globals
    if caller["__name__"] != ENTRIES:
        import_module(ENTRIES)
    if name in _MODELS:
        raise UserError(f"the model {name!r} is already registered")
    known = [field.name for field in fields(Model)]
    for setting in settings:
        if setting not in known:
            raise unknown(f"setting of {name!r}", setting, known)
    if "__file__" in caller and Path(caller["__file__"]).is_file():
        settings["sources"] = {caller["__name__"]: Path(caller["__file__"]).read_text("utf-8")}
    model = Model(name, classifier, regressor, **settings)
    _check(model)
    _MODELS[name] = model
    return model


def get(name: str) -> Model:
    if name not in names():
        raise unknown("model", name, _MODELS)
    return _MODELS[name]


def names() -> list[str]:
    import_module(ENTRIES)
    return list(_MODELS)


def load_plugin(path: Path | str) -> list[str]:
    """Run a user's file, once, and return the names that it registered."""
    path = Path(path).resolve()
    if path in _PLUGINS:
        return _PLUGINS[path]
    if not path.is_file():
        raise UserError(f"the plugin {path} is not a file")
    before = names()
    module = ModuleType(f"tabpfn_mt_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        # Compiled afresh, because cached bytecode can be stale and would litter the user's folder.
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except Exception as error:
        for name in names()[len(before) :]:
            del _MODELS[name]
        raise UserError(_plugin_failure(path, error)) from error
    if names() == before:
        raise UserError(f"the plugin {path} registers no model; call tabpfn_mt.models.register in it")
    # Its classes travel to workers whole, since those may not have the file.
    cloudpickle.register_pickle_by_value(module)
    _PLUGINS[path] = names()[len(before) :]
    return _PLUGINS[path]


def _plugin_failure(path: Path, error: Exception) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return f"the plugin {where}: {' '.join(cause.split())}"


def _check(model: Model) -> None:
    if not isinstance(model.name, str) or not re.fullmatch(r"\w[\w.+-]*", model.name):
        raise UserError(f"the model name {model.name!r} may have only letters, digits and . + - _")
    estimators = [item for item in (model.classifier, model.regressor, model.mixed) if item is not None]
    if not estimators and model.fitted_by == PLAIN_FITTER:
        raise UserError(f"the model {model.name!r} needs a classifier or a regressor")
    for estimator in estimators:
        if not (callable(estimator) or hasattr(estimator, "fit") or isinstance(estimator, str)):
            raise UserError(f"{estimator!r} of {model.name!r} is not an estimator, its class or its import path")
    if inspect.isclass(model.classifier) and not hasattr(model.classifier, "predict_proba"):
        raise UserError(f"the classifier of {model.name!r} has no predict_proba; wrap it in CalibratedClassifierCV")
    if model.features not in FORMS:
        raise unknown("form of features", model.features, FORMS)
    for parameter, distribution in model.space.items():
        if not isinstance(distribution, BaseDistribution):
            raise UserError(
                f"{parameter!r} in the space of {model.name!r} is not a distribution; "
                "use integer, uniform, log_uniform or choice from tabpfn_mt.models.spaces"
            )
        if parameter in model.options:
            raise UserError(f"{parameter!r} of {model.name!r} is both searched and fixed")
