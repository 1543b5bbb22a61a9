"""XGBoost's own boosting rounds, without the Python around each one. The predictions are the same, bit for bit.

All trials share one quantised matrix, each round is one call to the C API, and boosting stops once every later tree
is certain to be all zeros, as it is at the top of Table 7's ranges for `min_child_weight` and `reg_alpha`.
"""

from functools import cached_property
from typing import Any

import numpy as np
from xgboost import Booster, QuantileDMatrix
from xgboost.core import _LIB, _check_call

from tabpfn_mt.models.estimator_fitter import EstimatorFitter, Predictor, Prepared, per_target

HANDLED = {
    *("n_estimators", "learning_rate", "max_depth", "subsample", "colsample_bytree", "colsample_bylevel"),
    *("min_child_weight", "reg_alpha", "reg_lambda", "gamma", "multi_strategy"),
}
# Far more than single-precision gradients can differ from the ones computed here.
RELATIVE_SLACK, SLACK_PER_ROW = 1.01, 1e-6


class XGBoostFitter(EstimatorFitter):
    @cached_property
    def _matrices(self) -> dict[Prepared, QuantileDMatrix]:
        return {}

    def fit(self, estimator: Any, data: Prepared) -> Predictor:
        if not HANDLED.issuperset([*self.model.space, *self.model.options]):
            return super().fit(estimator, data)
        if data not in self._matrices:
            self._matrices[data] = QuantileDMatrix(data.X.train, data.y, nthread=self.resources.threads)
        matrix, params = self._matrices[data], estimator.get_xgb_params()
        if data.role == "classifier" and data.y.max() > 1:
            params |= {"objective": "multi:softprob", "num_class": int(data.y.max()) + 1}
        booster = Booster(params, [matrix])
        for round_ in range(estimator.get_num_boosting_rounds()):
            _check_call(_LIB.XGBoosterUpdateOneIter(booster.handle, round_, matrix.handle))
            # A fit that gets going only approaches these bounds, so later checks would be wasted.
            if round_ == 0 and _is_frozen(booster.predict(matrix), data, params):
                break

        def predict() -> list[np.ndarray]:
            output = booster.inplace_predict(data.X.test)
            binary = data.role == "classifier" and output.ndim == 1
            return per_target(np.column_stack([1 - output, output]) if binary else output, data)

        return predict


def _is_frozen(fitted: np.ndarray, data: Prepared, params: dict[str, Any]) -> bool:
    """Whether a leaf's weight is zero whichever rows fall in it. If so the fit stays as it is, and this stays true.

    The weight is zero when the rows' hessians sum to less than `min_child_weight`, or their gradients to within
    `reg_alpha` of zero. No subset has more hessian than all rows, or more gradient than all rows of one sign.
    """
    rows = len(fitted)
    fitted = fitted.reshape(rows, -1).astype(np.float64)
    if "num_class" in params:
        gradient, hessian = fitted - np.eye(params["num_class"])[data.y], 2 * fitted * (1 - fitted)
    else:
        # XGBoost holds its labels in single precision.
        gradient = fitted - data.y.reshape(rows, -1).astype(np.float32)
        hessian = fitted * (1 - fitted) if data.role == "classifier" else np.ones_like(fitted)
    pull = np.maximum(gradient.clip(min=0).sum(axis=0), -gradient.clip(max=0).sum(axis=0))
    pull, weight = RELATIVE_SLACK * np.array([pull, hessian.sum(axis=0)]) + SLACK_PER_ROW * rows
    least_weight = 1 if params["min_child_weight"] is None else params["min_child_weight"]
    return bool(((weight < least_weight) | (pull < (params["reg_alpha"] or 0))).all())
