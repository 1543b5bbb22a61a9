"""The synthetic generator of MultiTab (Sinodinos et al. 2026): polynomial targets with a chosen correlation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabpfn_mt.datasets.builders import quantile_classes
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError


def task_weights(features: int, targets: int, correlation: float, rng: np.random.Generator) -> np.ndarray:
    """(targets, features) unit rows, every pair of which has the dot product `correlation`."""
    if not 1 <= targets <= features:
        raise UserError(f"the generator makes 1 to {features} targets from {features} features, not {targets}")
    lowest = -1 / max(targets - 1, 1)
    if not lowest <= correlation <= 1:
        raise UserError(f"{targets} targets can share a correlation from {lowest:.3g} to 1, not {correlation}")
    wanted = np.where(np.eye(targets, dtype=bool), 1.0, correlation)
    eigenvalues, eigenvectors = np.linalg.eigh(wanted)
    # The symmetric root is unique, whereas the eigenvectors of the repeated eigenvalue vary with the LAPACK build.
    root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
    orthonormal, _ = np.linalg.qr(rng.standard_normal((features, targets)))
    return root @ orthonormal.T


def multitab(
    rows: int = 1000,
    features: int = 50,
    targets: int = 2,
    correlation: float = 0.4,
    *,
    noise: float = 0.01,
    degrees: Sequence[int] | None = None,
    classes: int | None = 2,
    seed: int = 0,
) -> Dataset:
    """Target t is z + z^2 + ... + z^degrees[t] plus noise, where z = w_t . x and `correlation` holds between the z.

    Degrees default to 1, 2, 3 in turn. Each target is cut into `classes` quantile bins, or left numeric with None.
    """
    degrees = [1 + target % 3 for target in range(targets)] if degrees is None else degrees
    if len(degrees) != targets or any(degree < 1 for degree in degrees):
        raise UserError(f"{targets} targets need {targets} degrees of at least 1, not {list(degrees)}")
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((rows, features))
    projections = inputs @ task_weights(features, targets, correlation, rng).T
    Y = pd.DataFrame(index=pd.RangeIndex(rows))
    for target, (z, degree) in enumerate(zip(projections.T, degrees, strict=True)):
        values = pd.Series(sum(z**power for power in range(1, degree + 1)) + noise * rng.standard_normal(rows))
        Y[f"y{target}"] = values if classes is None else quantile_classes(values, classes)
    name = f"multitab-n{rows}-d{features}-t{targets}-c{correlation:g}-s{seed}"
    X = pd.DataFrame(inputs).add_prefix("x")
    return Dataset(name, "synthetic", X, Y, name, credit="Generator of Sinodinos et al. 2026", note="Synthetic data.")
