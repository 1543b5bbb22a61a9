"""What the three estimators share: checking the input, encoding it, and asking the ensemble."""

from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.pfn.batch import NUMERIC, Layout
from tabpfn_mt.models.pfn.ensemble import Ensemble, load_network
from tabpfn_mt.models.pfn.features import FeatureEncoder, as_floats
from tabpfn_mt.models.pfn.hardware import choose_device
from tabpfn_mt.models.pfn.limits import check_paper_limits, check_size
from tabpfn_mt.models.pfn.targets import ClassTarget, NumericTarget, Target
from tabpfn_mt.models.pfn.weights import resolve


def as_frame(table: Any, estimator: BaseEstimator, one_column_is_fine: bool = False) -> pd.DataFrame:
    if isinstance(table, pd.Series) and one_column_is_fine:
        return table.to_frame()
    if isinstance(table, pd.DataFrame) and table.size:
        return table
    if hasattr(table, "to_pandas"):
        return as_frame(table.to_pandas(), estimator, one_column_is_fine)
    if isinstance(table, list | tuple | pd.api.extensions.ExtensionArray):
        # NumPy would turn the numbers of a mixed row into text.
        if one_column_is_fine and np.ndim(table) == 1:
            return pd.Series(table).to_frame()
        table = np.array(table, dtype=object)
    if not issparse(table):
        table = np.asarray(table)
    array = check_array(
        table, dtype=None, ensure_all_finite=False, ensure_2d=not one_column_is_fine, estimator=estimator
    )
    return pd.DataFrame(array).infer_objects()


class PriorFittedEstimator(BaseEstimator):
    def __init__(
        self,
        n_estimators: int | None = None,
        checkpoint: str | Path | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.checkpoint = checkpoint
        self.device = device
        self.random_state = random_state

    def _fit_targets(self, Y: pd.DataFrame) -> list[Target]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Encode the training rows as the network's context. No weight changes. Labels may be missing."""
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if self.n_estimators is not None and not (isinstance(self.n_estimators, Integral) and self.n_estimators > 0):
            raise UserError(f"n_estimators must be a positive whole number or None, not {self.n_estimators!r}")
        frame, Y = as_frame(X, self), as_frame(y, self, one_column_is_fine=True)
        check_consistent_length(frame, Y)
        check_size(len(frame), frame.shape[1], Y.shape[1])
        for name in Y.columns[Y.isna().all()]:
            raise UserError(f"target {name!r} has no labels: all its values are missing (NaN)")
        network = load_network(resolve(self.checkpoint), choose_device(self.device))
        targets, encoder = self._fit_targets(Y), FeatureEncoder(frame)

        varying = [index for index, target in enumerate(targets) if not target.is_constant]
        ensemble = None
        if varying:
            labels = np.column_stack([targets[index].encode(Y.iloc[:, index]) for index in varying])
            layout = Layout(encoder.levels, tuple(targets[index].classes for index in varying))
            if network.encoder.config.kind == "paper":
                check_paper_limits(network.encoder.config, layout, bool(np.isnan(labels).any()))
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
            ensemble = Ensemble(network, encoder(frame), labels, layout, self.n_estimators, rng)

        validate_data(self, frame, skip_check_array=True)
        self._columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        self._targets, self._encoder, self._ensemble = targets, encoder, ensemble
        self._flat = np.ndim(y if hasattr(y, "shape") else np.asarray(y)) == 1
        self.target_names_, self.n_outputs_ = list(Y.columns), len(targets)
        return self

    def _outputs(self, X: Any) -> list[tuple[Any, np.ndarray]]:
        """Each target with its output."""
        check_is_fitted(self)
        frame = as_frame(X, self)
        self._check_columns(X, frame)
        outputs = iter(self._ensemble.predict(self._encoder(frame)) if self._ensemble else [])
        return [(t, t.constant_output(len(frame)) if t.is_constant else next(outputs)) for t in self._targets]

    def _check_columns(self, X: Any, frame: pd.DataFrame) -> None:
        # scikit-learn names missing and unseen columns, but not misplaced ones, and ignores names that are not text.
        if self._columns and isinstance(X, pd.DataFrame) and list(X.columns) != self._columns:
            pairs = zip([*X.columns, None], [*self._columns, None], strict=False)
            found, expected = next(pair for pair in pairs if pair[0] != pair[1])
            difference = f"Found column {found!r} where fit had {expected!r}."
            try:
                validate_data(self, frame, reset=False, skip_check_array=True)
            except ValueError as error:
                raise UserError(f"{error}\n{difference}") from None
            raise UserError(difference)
        validate_data(self, frame, reset=False, skip_check_array=True)

    def _quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
        if levels.ndim > 1 or not ((levels > 0) & (levels < 1)).all():
            raise UserError(f"quantiles must be numbers between 0 and 1, such as [0.05, 0.95], not {quantiles!r}")
        parts = [
            target.quantiles(output, levels)
            if target.classes == NUMERIC
            else np.full((len(output), len(levels)), np.nan)
            for target, output in self._outputs(X)
        ]
        return self._joined(parts)

    def _joined(self, parts: list[np.ndarray]) -> np.ndarray:
        """Targets along axis 1, or no such axis after a one-dimensional `y`."""
        if self._flat:
            return parts[0]
        alike = len({part.dtype for part in parts}) == 1
        return np.stack(parts if alike else [part.astype(object) for part in parts], 1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean over targets of accuracy (classes) or R2 (numbers), on the rows where that target has a label."""
        Y, outputs = as_frame(y, self, one_column_is_fine=True), self._outputs(X)
        if Y.shape != (len(outputs[0][1]), len(outputs)):
            raise UserError(
                f"y has shape {Y.shape}, but there are {len(outputs[0][1])} rows and {len(outputs)} targets"
            )
        weights = np.ones(len(Y)) if sample_weight is None else np.asarray(sample_weight)
        scores = []
        for (target, output), (_, truth) in zip(outputs, Y.items(), strict=True):
            known = truth.notna().to_numpy()
            predicted = target.predict(output)[known]
            if known.any() and isinstance(target, ClassTarget):
                scores.append(
                    np.average(truth[known].to_numpy(object) == predicted.astype(object), weights=weights[known])
                )
            elif known.any() and isinstance(target, NumericTarget):
                scores.append(r2_score(as_floats(truth)[known], predicted, sample_weight=weights[known]))
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
