"""TabPFN v1, run by its makers' 0.1.11 release beside today's `tabpfn`, torch and scikit-learn."""

import sys
import warnings
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Optional
from unittest.mock import patch

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_X_y

from tabpfn_mt.models.pretrained import sources


class TabPFNv1Classifier(ClassifierMixin, BaseEstimator):
    """32 ensemble members are what its paper reports; the package's default of 3 is weaker."""

    def __init__(self, model_path: str = "", n_estimators: int = 32, device: str = "cpu", random_state: int = 0):
        self.model_path, self.n_estimators = model_path, n_estimators
        self.device, self.random_state = device, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "TabPFNv1Classifier":
        # The release keeps loaded networks by `model_string`, which is all that it tells its loader.
        self.official_ = release()["scripts.transformer_prediction_interface"].TabPFNClassifier(
            device=self.device,
            model_string=self.model_path,
            N_ensemble_configurations=self.n_estimators,
            seed=self.random_state,
        )
        self.classes_ = self.official_.fit(X, y, overwrite_warning=True).classes_
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        # It reseeds torch and resets the warning filters, which other models in this process must not feel.
        devices = [self.device] if self.device.startswith("cuda") else []
        with warnings.catch_warnings(record=True), torch.random.fork_rng(devices):
            return self.official_.predict_proba(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


@cache
def release() -> dict[str, Any]:
    """The release's modules by their names within it. They hold the name `tabpfn` only while they load."""
    current = _take_modules()
    try:
        with (
            patch.object(sys, "path", [str(sources.V1_PACKAGE), *sys.path]),
            # It imports this name from a torch module that no longer has it.
            patch.object(torch.nn.modules.transformer, "Optional", Optional, create=True),
        ):
            import_module("tabpfn")
    finally:
        modules = {name.removeprefix("tabpfn."): module for name, module in _take_modules().items()}
        sys.modules.update(current)
    interface = modules["scripts.transformer_prediction_interface"]
    interface.check_X_y = partial(_with_renamed_argument, check_X_y)
    interface.check_array = partial(_with_renamed_argument, check_array)
    interface.load_model_workflow = partial(_load_without_download, interface.load_model_only_inference)
    return modules


def _take_modules() -> dict[str, Any]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "tabpfn"}


def _with_renamed_argument(check: Any, *arrays: np.ndarray, force_all_finite: bool) -> Any:
    return check(*arrays, ensure_all_finite=force_all_finite)


def _load_without_download(load: Any, *_: int, add_name: str, device: str, **__: Any) -> tuple[Any, Any, None]:
    network, config = load(Path(add_name).parent, Path(add_name).name, device)
    return network, config, None
