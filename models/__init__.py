"""The TabPFN-MT estimators and the model registry. Names load on first use, because torch is slow to import."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tabpfn_mt.models.pfn.estimators import TabPFNMT, TabPFNMTClassifier, TabPFNMTRegressor
    from tabpfn_mt.models.registry import register

__all__ = ["TabPFNMT", "TabPFNMTClassifier", "TabPFNMTRegressor", "register"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "pfn.estimators" if name.startswith("TabPFNMT") else "registry"
    return getattr(import_module(f"{__name__}.{module}"), name)
