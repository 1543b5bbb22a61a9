"""One optimiser step on fresh synthetic tables, and the state needed to take the next one."""

from contextlib import nullcontext
from dataclasses import replace

import torch
from torch.nn.parallel import DistributedDataParallel

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.hardware import Team, gains_from_bfloat16
from tabpfn_mt.models.pfn.optimizers import learning_rate, make_optimizers
from tabpfn_mt.models.pfn.prior import sample_batch


class Trainer:
    def __init__(self, checkpoint: Checkpoint, team: Team) -> None:
        self.checkpoint, self.team = checkpoint, team
        self.network = checkpoint.network.to(team.device)
        # A batch with only class targets does not reach the numeric head, and the other way round.
        self.parallel = DistributedDataParallel(self.network, find_unused_parameters=True) if team.size > 1 else None
        self.optimizers = make_optimizers(self.network, checkpoint.recipe.training)
        self.share, self.my_batches = self._divide_work()
        self._restore_optimizers()

    def _divide_work(self) -> tuple[int, range]:
        """Processes take whole batches in turn, or parts of each. Either way a step has the recipe's table count."""
        training, team = self.checkpoint.recipe.training, self.team
        if training.accumulation % team.size == 0:
            return training.batch_size, range(team.rank, training.accumulation, team.size)
        if training.batch_size % team.size == 0:
            return training.batch_size // team.size, range(team.rank, training.accumulation * team.size, team.size)
        raise UserError(f"{team.size} processes divide neither training.accumulation nor training.batch_size")

    def step(self, fraction_done: float) -> float:
        recipe, progress, device = self.checkpoint.recipe, self.checkpoint.progress, self.team.device
        training = recipe.training
        mine = replace(recipe, training=replace(training, batch_size=self.share))
        emphasis = (training.class_balance, training.ranking) if recipe.network.kind == "kernel" else ()
        total = torch.zeros((), device=device)
        for index in self.my_batches:
            batch = sample_batch(mine, (training.seed, progress.tables_seen, index), device)
            with self.parallel.no_sync() if self.parallel and index != self.my_batches[-1] else nullcontext():
                with torch.autocast(device.type, torch.bfloat16, enabled=gains_from_bfloat16(device)):
                    loss = (self.parallel or self.network)(batch, *emphasis) / len(self.my_batches)
                loss.backward()
            total += loss.detach()
        finite = torch.nn.utils.clip_grad_norm_(self.network.parameters(), training.clip_norm).isfinite()
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(training, fraction_done)
            # One degenerate table must not end a long run.
            if finite:
                optimizer.step()
            optimizer.zero_grad()
        progress.steps += 1
        progress.tables_seen += training.batch_size * training.accumulation
        return total.item() if finite else float("nan")

    def resumable(self) -> Checkpoint:
        state = {
            f"optimizer.{number}.{parameter}.{name}": value
            for number, optimizer in enumerate(self.optimizers)
            for parameter, values in optimizer.state_dict()["state"].items()
            for name, value in values.items()
        }
        return replace(self.checkpoint, optimizer_state=state)

    def _restore_optimizers(self) -> None:
        states = [optimizer.state_dict() for optimizer in self.optimizers]
        for key, value in self.checkpoint.optimizer_state.items():
            _, number, parameter, name = key.split(".")
            states[int(number)]["state"].setdefault(int(parameter), {})[name] = value
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(state)
        self.checkpoint.optimizer_state = {}
