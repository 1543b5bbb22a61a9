"""The default network. Each stage steers the heads' kernels, attends over the context rows, and blends the heads.

The number of heads is fixed, and they take the targets in turn. So the cost does not grow with the targets, and a
table with fewer targets gets several different kernels for each.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabpfn_mt.models.pfn.batch import NUMERIC, Batch, Layout
from tabpfn_mt.models.pfn.kernel import attention, basis, losses
from tabpfn_mt.models.pfn.kernel.attention import Solution
from tabpfn_mt.models.pfn.kernel.basis import DIRECTION, KINDS, PREDICTION, TRAITS, Basis
from tabpfn_mt.models.pfn.kernel.decoder import BLENDS, Calibration, Decoder
from tabpfn_mt.models.pfn.kernel.directions import PER_TARGET, find_directions
from tabpfn_mt.models.pfn.kernel.evidence import PER_GROUP, PER_HEAD, Grid, fit_evidence, marginal_evidence
from tabpfn_mt.models.pfn.kernel.labels import Labels
from tabpfn_mt.models.pfn.kernel.mixer import (
    TARGET_TRAITS,
    Mixer,
    combine,
    describe_heads,
    even_out,
    target_traits,
    with_standing_experts,
)
from tabpfn_mt.models.pfn.kernel.steering import Settings, Steering, row_traits
from tabpfn_mt.models.pfn.recipe import Network

ABLATED_KINDS = {
    "bends": [basis.BENDS, basis.RIPPLES],
    "steps": [basis.STEP],
    "whitening": [basis.WHITENED],
    "stacking": [PREDICTION],
}
BLEND_LOSS_WEIGHT = 0.3


@dataclass(frozen=True)
class Stage:
    directions: Tensor
    anchors: Tensor  # (tables, anchors, functions)
    solution: Solution
    weights: Tensor  # of the experts in this stage's blend


@dataclass(frozen=True)
class KernelContext:
    basis: Basis
    maps: Tensor
    stages: list[Stage]
    weights: Tensor
    calibration: Calibration


class KernelNetwork(nn.Module):
    def __init__(self, config: Network) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.embed_feature = nn.Linear(TRAITS, width)
        self.embed_target = nn.Linear(TARGET_TRAITS + 2, width)
        self.embed_head = nn.Linear(TARGET_TRAITS + 3, width)
        self.role = nn.Embedding(config.max_targets, width)
        self.steering = nn.ModuleList(Steering(config) for _ in range(config.layers))
        self.mixers = nn.ModuleList(Mixer(config, 1) for _ in range(config.layers))
        self.last_mixer = Mixer(config, BLENDS)
        self.decoder = Decoder(config)
        nn.init.normal_(self.role.weight, std=0.5)

    def encode(self, x: Tensor, y: Tensor, layout: Layout) -> KernelContext:
        labels = Labels.fit(y, layout.classes)
        columns, functions, feature_traits = Basis.fit(x, layout.levels, labels)
        features, targets, first = x.shape[2], y.shape[2], slice(attention.ANCHORS)
        grid = _grid(columns, labels)
        owner = torch.arange(self.config.max_targets, device=x.device) % targets
        traits, serves, kinship = target_traits(labels, features), *_relations(labels, owner)
        settings = Settings.neutral(self._tokens(feature_traits, traits, serves, owner, x.shape[1]))
        maps = torch.cat([labels.transfer_map()[:, None], labels.order_maps() * self._has("order")], 1)
        labelled, own, freedom = labels.observed.mT[:, owner], labels.member.T[owner, None], labels.freedom[:, owner]
        per_group = x.new_zeros(len(x), len(owner), grid.columns, KINDS, PER_GROUP)
        per_head = x.new_zeros(len(x), len(owner), PER_HEAD)

        blend, heads, about_heads, stages = torch.zeros_like(labels.values), [], [], []
        directions = x.new_zeros(len(x), features, targets * PER_TARGET)
        for steer, mix in zip(self.steering, self.mixers, strict=True):
            rows = _with_target_columns(functions, blend, directions)
            anchors, values = rows[:, first].contiguous(), labels.values[:, first]
            marginal = marginal_evidence(anchors, values, labels.observed[:, first], labels, grid)[:, owner]
            settings = steer(settings, torch.cat([marginal, per_group], 4), per_head, kinship)
            variance = anchors.square().mean(1) * self._usable(grid)
            kernels = settings.kernels(variance, grid, row_traits(blend, labels)[:, owner] * self._has("reweighting"))
            fit = attention.fit_exact(kernels, anchors, values, labelled[..., first])
            solution, held_out = fit.solution, fit.held_out
            if x.shape[1] > attention.ANCHORS:
                solution, held_out = attention.fit_low_rank(kernels, rows, labels.values, labelled)
            heads.append(self._bounded(held_out, labels))
            experts = with_standing_experts(heads, blend, maps)
            about_heads.append(describe_heads(kernels, variance, grid, serves))
            weights, _ = mix(experts, labels, traits, about_heads)
            blend = combine(experts, weights.detach())[:, 0]
            stages.append(Stage(directions, anchors.clone(), solution, weights))
            if steer is not self.steering[-1] and self._has("feedback"):
                per_group, per_head = fit_evidence(fit, anchors, values, labelled[..., first], own, freedom, grid)
            if steer is not self.steering[-1] and self._has("directions"):
                directions = find_directions(fit, anchors, columns.whitening, labels)

        experts = with_standing_experts(heads, blend, maps)
        weights, summary = self.last_mixer(experts, labels, traits, about_heads)
        if not self.training:
            weights = even_out(weights, blend, labels, self.config.blend_power)
        calibration = self.decoder.calibrate(combine(experts, weights.detach()), labels, summary, traits)
        return KernelContext(columns, maps, stages, weights, calibration)

    def decode(self, context: KernelContext, x: Tensor) -> list[Tensor]:
        """Per target: (tables, rows, classes) logits, or the mean and the quantiles in z-scores of the labels."""
        return self._decode(context, x)[0]

    def _decode(self, context: KernelContext, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        functions = context.basis(x)
        blends, heads = [x.new_zeros(*x.shape[:2], context.maps.shape[3])], []
        for stage in context.stages:
            rows = _with_target_columns(functions, blends[-1].detach(), stage.directions)
            predictions = stage.solution.predict(rows, stage.anchors)
            heads.append(self._bounded(predictions, context.calibration.labels))
            blends.append(combine(with_standing_experts(heads, blends[-1], context.maps), stage.weights)[:, 0])
        experts = with_standing_experts(heads, blends[-1], context.maps)
        last = combine(experts, context.weights)
        with torch.no_grad():
            deviations = (experts - last.mean(1, keepdim=True)).square()
            disagreement = combine(deviations, context.weights.mean(1, keepdim=True))[:, 0].sqrt()
        return self.decoder(context.calibration, last, disagreement), [*blends[1:], last.mean(1)]

    def forward(self, batch: Batch, class_balance: float = 0, ranking: float = 0) -> Tensor:
        """The decoder's loss. Each stage's blend has one too, since no gradient flows through held-out predictions."""
        split, y = batch.context, batch.y[:, batch.context :]
        # The solves need float32, and they are most of the cost.
        with torch.autocast(y.device.type, enabled=False):
            context = self.encode(batch.x[:, :split], batch.y[:, :split], batch.layout)
            outputs, blends = self._decode(context, batch.x[:, split:])
            labels = context.calibration.labels
            z, channels = labels.scaler(y), labels(y).clamp(-8, 8)
            shares = labels.mean.split(labels.widths, 2)
            final = [
                losses.numeric_loss(output, z[..., t])
                if count == NUMERIC
                else losses.class_loss(output, y[..., t], shares[t], class_balance)
                + ranking * losses.ranking_loss(output, y[..., t], shares[t])
                for t, (output, count) in enumerate(zip(outputs, labels.classes, strict=True))
            ]
            staged = torch.stack([losses.blend_loss(blend, channels, labels.member) for blend in blends]).mean(0)
            # A target that is constant in the context has nothing to teach.
            return ((torch.stack(final, 1) + BLEND_LOSS_WEIGHT * staged) * (labels.scaler.std[:, 0] > 0)).mean()

    def _tokens(self, feature_traits: Tensor, traits: Tensor, serves: Tensor, owner: Tensor, rows: int) -> Tensor:
        (tables, features, _), targets, heads = feature_traits.shape, traits.shape[1], len(owner)
        sizes = traits.new_tensor([features / 10, targets / 2, min(1, attention.ANCHORS / rows)]).log()
        # The kernels are steered by the anchors alone, so they are told the anchors' count.
        own = traits[:, owner] + sizes[2] * (torch.arange(TARGET_TRAITS, device=owner.device) == 1)
        turn = torch.arange(heads, device=owner.device) // targets
        copies = (owner[:, None] == owner).sum(1, keepdim=True).log().expand(tables, -1, -1)
        head = self.embed_head(torch.cat([own, sizes[:2].expand(tables, heads, -1), copies], 2)) + self.role(turn)
        as_columns = torch.cat([traits[:, None].expand(-1, heads, -1, -1), 2 * serves.transpose(1, 2)], 3)
        columns = [self.embed_feature(feature_traits)[:, None].expand(-1, heads, -1, -1), self.embed_target(as_columns)]
        return functional.pad(torch.cat(columns, 2), (0, 0, 1, 0)) + head[:, :, None]

    def _bounded(self, predictions: Tensor, labels: Labels) -> Tensor:
        return labels.bounded(predictions) if self._has("reweighting") else predictions

    def _has(self, part: str) -> bool:
        return part not in self.config.without

    def _usable(self, grid: Grid) -> Tensor:
        removed = [kind for part in self.config.without for kind in ABLATED_KINDS.get(part, [])]
        return ~torch.isin(grid.groups % KINDS, grid.groups.new_tensor(removed))


def _with_target_columns(functions: Tensor, blend: Tensor, directions: Tensor) -> Tensor:
    """Each target is one more column, for itself and for the others: its prediction so far, and its directions."""
    return torch.cat([functions, blend, functions[..., : directions.shape[1]] @ directions], 2)


def _grid(columns: Basis, labels: Labels) -> Grid:
    features, targets = len(columns.levels), len(labels.classes)
    of_direction = torch.arange(targets * PER_TARGET, device=labels.code.device) // PER_TARGET
    added = [(features + labels.target_of) * KINDS + PREDICTION, (features + of_direction) * KINDS + DIRECTION]
    return Grid(torch.cat([columns.groups, *added]), features + targets)


def _relations(labels: Labels, owner: Tensor) -> tuple[Tensor, Tensor]:
    """The mixer's `serves` and the steering's `kinship`."""
    related = labels.association()[..., owner].sqrt()  # (tables, targets, heads)
    own = (torch.arange(related.shape[1], device=owner.device)[:, None] == owner).expand_as(related)
    among_heads = torch.maximum(related, own)[:, owner]
    kinship = torch.cat([torch.ones_like(among_heads), among_heads], 1)
    return torch.stack([own, related], 3), kinship / kinship.sum(2, keepdim=True)
