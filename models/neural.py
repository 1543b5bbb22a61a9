"""The registry's view of the neural baselines."""

from collections.abc import Sequence

from tabpfn_mt.models.deep.fitter import DeepFitter
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Outcome, Params, Problem, Resources


class NeuralFitter:
    def __init__(self, model: Model, problems: Sequence[Problem], resources: Resources) -> None:
        self._options = dict(model.options)
        self._fitter = DeepFitter(self._options.pop("architecture"), problems, resources)

    def run(self, params: Params, members: Sequence[int]) -> list[Outcome]:
        return self._fitter.run({**params, **self._options}, members)
