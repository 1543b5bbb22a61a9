"""One entry of the registry."""

import hashlib
import inspect
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tabpfn_mt.datasets.dataset import kind_of
from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.models.common_rules import CommonRules
from tabpfn_mt.models.fingerprint import Fingerprinter, file_checksum
from tabpfn_mt.models.problem import Fitter, Params, Problem, Resources
from tabpfn_mt.models.spaces import Space

Role = Literal["classifier", "regressor", "mixed"]
PLAIN_FITTER = "tabpfn_mt.models.estimator_fitter:EstimatorFitter"


@dataclass(frozen=True)
class Limits:
    """The largest problem a model takes. `joint_classes` applies to each target when there are several."""

    rows: int | None = None
    features: int | None = None
    classes: int | None = None
    joint_classes: int | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """docs/baselines.md describes the fields. Code may be named as "module:name", to be imported on first use."""

    name: str
    classifier: Any = None
    regressor: Any = None
    mixed: Any = None
    space: Space = field(default_factory=dict)
    joint: bool = False
    features: str = "scaled"
    options: Params = field(default_factory=dict)
    limits: Limits = Limits()
    family: str = "custom"
    uses_gpu: bool = False
    ranked: bool = True
    stacks: bool = False
    fitted_by: Any = PLAIN_FITTER
    imports: Sequence[str] = ()
    weights_from: Any = None
    checkpoint: str | None = None
    # The text of the file that registered it, which a worker on another machine cannot read.
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)

    def supports(self, Y: pd.DataFrame) -> bool:
        return self._unsupported_targets(Y) is None

    def unsupported(self, X: pd.DataFrame, Y: pd.DataFrame) -> str | None:
        """Why the model cannot be trained on these rows, if it cannot."""
        for what, size, limit in (("rows", len(X), self.limits.rows), ("features", X.shape[1], self.limits.features)):
            if limit is not None and size > limit:
                return f"{self.name} takes at most {limit:,} {what}, not {size:,}"
        return self._unsupported_targets(Y)

    def _unsupported_targets(self, Y: pd.DataFrame) -> str | None:
        wanted = {"classifier": "class", "regressor": "numeric", "mixed": "a mix of class and numeric"}
        for role in roles(Y, self.joint):
            if self._estimators() and role not in self._estimators():
                return f"{self.name} does not predict {wanted[role]} targets"
        several = self.joint and Y.shape[1] > 1
        limit = (self.limits.joint_classes if several else None) or self.limits.classes
        for name, column in Y.items():
            if limit is not None and kind_of(column) == "categorical" and column.nunique() > limit:
                beside = " beside other targets" if several else ""
                return f"{self.name} takes at most {limit} classes{beside}, and {name!r} has {column.nunique()}"
        return None

    def unavailable(self) -> str | None:
        """Why the model cannot run here, with the step that fixes it. It never touches the network."""
        for code in self._estimators().values():
            if isinstance(code, str) and not find_spec(package := code.replace(":", ".").partition(".")[0]):
                return f"the package {package} is not installed; install it with pip"
        try:
            self._weight_files()
        except UserError as error:
            # Reports print it and get published.
            return str(error).replace(f"{Path.home()}{os.sep}", f"~{os.sep}")
        return None

    def fetch_weights(self) -> None:
        """Download pretrained weights that are missing."""
        if self.weights_from is not None:
            load(self.weights_from).fetch(self.checkpoint)

    def weights(self) -> str | None:
        """The SHA-256 of its weights, or of their checksums if there are several files."""
        checksums = [file_checksum(path) for path in dict.fromkeys(self._weight_files().values())]
        if len(checksums) > 1:
            return hashlib.sha256("".join(checksums).encode()).hexdigest()
        return checksums[0] if checksums else None

    def _weight_files(self) -> Mapping[str, Path]:
        return {} if self.weights_from is None else load(self.weights_from).files(self.checkpoint)

    def fingerprint(self) -> str:
        """Changes with whatever can change a prediction: settings, space, code, library versions and weights."""
        code: dict[str, Any] = {"fitter": self.fitted_by, "rules": f"{CommonRules.__module__}:CommonRules"}
        code.update(self._estimators().items())
        # A list, because the order of a space decides which values a seeded search draws.
        settings = [list(self.space.items()), self.joint, self.features, self.options, self.weights()]
        return Fingerprinter(self.sources).digest(code, self.imports, settings)

    def with_options(self, **options: Any) -> "Model":
        """A copy with these settings fixed. They leave the search space."""
        checkpoint = options.pop("checkpoint", self.checkpoint) if self.weights_from else self.checkpoint
        if unfamiliar := [name for name in options if name not in self.space and name not in self.options]:
            known = {*self.space, *self.options, *self._parameter_names()}
            for name in unfamiliar:
                if name not in known:
                    raise unknown(f"option of {self.name}", name, known)
        return replace(
            self,
            options={**self.options, **options},
            space={name: distribution for name, distribution in self.space.items() if name not in options},
            checkpoint=None if checkpoint is None else str(checkpoint),
        )

    def _parameter_names(self) -> set[str]:
        names: set[str] = set()
        for role in self._estimators():
            factory = self.factory(role)
            estimator = factory(**self.options)
            names.update(inspect.signature(factory).parameters, inspect.signature(type(estimator)).parameters)
            names.update(estimator.get_params() if hasattr(estimator, "get_params") else ())
        return names

    def plain(self) -> "Model":
        """The same model through its estimator's own `fit` and `predict`, with no fast path."""
        return replace(self, fitted_by=PLAIN_FITTER) if self._estimators() else self

    def fitter(self, problems: Sequence[Problem], resources: Resources) -> Fitter:
        if not self.joint and any(problem.Y_train.shape[1] > 1 for problem in problems):
            raise ValueError(f"{self.name} is a per-target model: give it one problem per target")
        return CommonRules(problems, lambda learnable: load(self.fitted_by)(self, learnable, resources))

    def factory(self, role: Role) -> Callable[..., Any]:
        template = load(self._estimators()[role])
        if not hasattr(template, "fit") or inspect.isclass(template):
            return template
        from sklearn.base import clone

        return lambda **params: clone(template).set_params(**params)

    def estimator(
        self, role: Role, params: Params, seed: int, resources: Resources, categorical: Sequence[int] = ()
    ) -> Any:
        """An unfitted estimator, given the seed, threads, device and categorical columns that it has parameters for."""
        settings = {**params, **self.options}
        if self.weights_from is not None:
            settings |= load(self.weights_from).arguments(self.checkpoint, role)
        estimator = self.factory(role)(**settings)
        if not hasattr(estimator, "get_params"):
            return estimator
        context = {
            "random_state": seed,
            "n_jobs": resources.threads,
            "thread_count": resources.threads,
            "cat_features": list(categorical),
            "categorical_features_indices": list(categorical),
            **({"device": resources.device} if self.uses_gpu else {}),
        }
        wanted = {name: last for name in estimator.get_params() if (last := name.rpartition("__")[2]) in context}
        estimator.set_params(**{name: context[last] for name, last in wanted.items()})
        return estimator

    def _estimators(self) -> dict[Role, Any]:
        given: dict[Role, Any] = {"classifier": self.classifier, "regressor": self.regressor, "mixed": self.mixed}
        return {role: estimator for role, estimator in given.items() if estimator is not None}


def roles(Y: pd.DataFrame, joint: bool) -> list[Role]:
    """The estimators that these targets need."""
    classes = [isinstance(dtype, pd.CategoricalDtype) for dtype in Y.dtypes]
    if all(classes) or not any(classes):
        return ["classifier" if all(classes) else "regressor"]
    return ["mixed"] if joint else ["classifier", "regressor"]


def load(code: Any) -> Any:
    return pkgutil.resolve_name(code) if isinstance(code, str) else code
