"""One network at a time with a `DataLoader` and `torch.optim.AdamW`, under the stacked trainer's stopping rules."""

import copy
import time
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from tabpfn_mt.benchmark.speed.plain_layers import PlainKit
from tabpfn_mt.models.deep.architectures import ARCHITECTURES
from tabpfn_mt.models.deep.encoding import Encoded, encode
from tabpfn_mt.models.deep.network import Rows, row_losses
from tabpfn_mt.models.deep.settings import PATIENCE, Settings
from tabpfn_mt.models.deep.stack import EVALUATION_ROWS, Batches, output_offsets
from tabpfn_mt.models.model import Model
from tabpfn_mt.models.problem import Outcome, Params, Problem, Resources


class PlainNetworkFitter:
    def __init__(self, model: Model, problems: Sequence[Problem], resources: Resources) -> None:
        self._options, self._problems, self._resources = dict(model.options), problems, resources
        self._architecture = self._options.pop("architecture")

    def run(self, params: Params, members: Sequence[int]) -> list[Outcome]:
        torch.set_num_threads(self._resources.threads)
        settings = Settings.from_params({**params, **self._options})
        outcomes = []
        for member in members:
            started = time.perf_counter()
            encoded = encode(self._problems[member])
            learner = PlainLearner(self._architecture, encoded, settings, torch.device(self._resources.device))
            learner.fit()
            fitted = time.perf_counter()
            predictions = encoded.decode(learner.evaluate(torch.as_tensor(encoded.test))[0].cpu().numpy())
            outcomes.append(Outcome(predictions, fitted - started, time.perf_counter() - fitted))
        return outcomes


class PlainLearner:
    def __init__(self, architecture: str, encoded: Encoded, settings: Settings, device: torch.device) -> None:
        self.encoded, self.settings, self.device = encoded, settings, device
        self.batches = Batches.of(len(encoded.fit), settings.batch_size)
        self.table = TensorDataset(*map(torch.as_tensor, (encoded.numeric, encoded.codes, encoded.labels)))
        self.offsets = output_offsets([encoded]).to(device)
        torch.manual_seed(encoded.seed)
        self.network = ARCHITECTURES[architecture](PlainKit([encoded], settings, device)).to(device)

    def fit(self) -> None:
        settings, network, rows = self.settings, self.network, self.batches.rows
        # Batch normalisation cannot train on a last batch of one row.
        loader = DataLoader(
            TensorDataset(*self.table[self.encoded.fit]),
            rows,
            shuffle=True,
            drop_last=len(self.encoded.fit) % rows == 1,
        )
        optimiser = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)
        validation = torch.as_tensor(self.encoded.validation)
        best_loss, best_epoch, best_state = torch.inf, 0, network.state_dict()
        for epoch in range(1, settings.max_epochs + 1):
            network.train()
            for numeric, codes, labels in loader:
                optimiser.zero_grad()
                self._loss(self._outputs(numeric, codes), labels).backward()
                optimiser.step()
            loss = self._loss(self.evaluate(validation), self.table[validation][2]).item()
            if loss < best_loss:
                best_loss, best_epoch, best_state = loss, epoch, copy.deepcopy(network.state_dict())
            elif epoch - best_epoch >= PATIENCE:
                break
        network.load_state_dict(best_state)

    @torch.no_grad()
    def evaluate(self, index: Tensor) -> Tensor:
        self.network.eval()
        context = torch.as_tensor(self.encoded.fit[: self.batches.rows if self.network.attends_to_rows else 0])
        outputs = []
        for chunk in index.split(EVALUATION_ROWS):
            numeric, codes, _ = self.table[torch.cat([context, chunk])]
            outputs.append(self._outputs(numeric, codes, len(context))[..., len(context) :])
        return torch.cat(outputs, -1)

    def _outputs(self, numeric: Tensor, codes: Tensor, context: int | None = None) -> Tensor:
        return self.network(Rows(numeric[None].to(self.device), codes[None].to(self.device), context)) + self.offsets

    def _loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return row_losses(outputs, labels.T[None].to(self.device), self.encoded.columns.is_class).mean()
