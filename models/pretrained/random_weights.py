"""The official architectures with random weights: their cost is real and their predictions are noise.

Each file carries a mark that the registry's entries refuse, so it cannot pass for the pretrained model.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tabpfn_mt.datasets.errors import UserError, unknown
from tabpfn_mt.models import registry
from tabpfn_mt.models.model import Model, load
from tabpfn_mt.models.pretrained import sources

BUCKETS = 5000
TINY_BUCKETS = 64
TINY_TABPFN: dict[str, dict[str, int]] = {
    "tabpfn_v2_6": {"nlayers": 1, "emsize": 24, "num_thinking_rows": 4},
    "tabpfn_v3_5": {
        "nlayers": 1,
        "embed_dim": 16,
        "dist_embed_num_blocks": 1,
        "dist_embed_num_heads": 2,
        "dist_embed_num_inducing_points": 4,
        "feat_agg_num_blocks": 1,
        "feat_agg_num_heads": 2,
        "feat_agg_num_cls_tokens": 2,
        "icl_num_heads": 2,
    },
}
TINY_TABICL = {
    "embed_dim": 16,
    "col_num_blocks": 1,
    "col_num_inds": 4,
    "row_num_blocks": 1,
    "row_nhead": 2,
    "icl_num_blocks": 1,
}
# The recipe of the TabPFN paper (Hollmann et al., 2023).
V1_CONFIG: dict[str, Any] = {
    "emsize": 512,
    "nlayers": 12,
    "nhead": 4,
    "nhid_factor": 2,
    "dropout": 0.0,
    "num_features": 100,
    "max_num_classes": 10,
    "efficient_eval_masking": True,
    "differentiable_hps_as_style": False,
    "normalize_by_used_features": True,
    "normalize_to_ranking": False,
}


def cost_stand_in(name: str, folder: Path, *, tiny: bool = False) -> Model:
    """An unregistered, unranked copy of a pretrained model, with random weights written under `folder`."""
    if name not in _WRITERS:
        raise unknown("pretrained model", name, _WRITERS)
    model = registry.get(name)
    source = replace(load(model.weights_from), allow_random=True)
    folder = folder / ("tiny-random-weights" if tiny else "random-weights")
    folder.mkdir(parents=True, exist_ok=True)
    for role, filename in source.filenames.items():
        if not (folder / filename).is_file():
            unfinished = folder / f"unfinished-{filename}"
            with torch.random.fork_rng([]):
                torch.manual_seed(0)
                _WRITERS[name](unfinished, role, tiny)
            unfinished.replace(folder / filename)
    return replace(model, name=f"{name} (random weights)", ranked=False, weights_from=source, checkpoint=str(folder))


def _randomised(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    # Matrices that start at zero would give every row the same prediction.
    for parameter in network.parameters():
        if parameter.ndim > 1 and not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    return network.state_dict()


def _write_tabpfn(architecture_name: str, path: Path, role: str, tiny: bool) -> None:
    from tabpfn.architectures import ARCHITECTURES
    from tabpfn.architectures.shared.bar_distribution import FullSupportBarDistribution
    from tabpfn.checkpoint import save_as_safetensors

    architecture, buckets = ARCHITECTURES[architecture_name], TINY_BUCKETS if tiny else BUCKETS
    sizes = {"max_num_classes": 0 if role == "regressor" else 10, "num_buckets": buckets}
    config, _ = architecture.parse_config(sizes | (TINY_TABPFN[architecture_name] if tiny else {}))
    state = _randomised(architecture.get_architecture(config))
    if role == "regressor":
        criterion = FullSupportBarDistribution(torch.linspace(-5, 5, buckets + 1))
        state |= criterion.state_dict(prefix="criterion.")
    contents = {"mark": sources.RANDOM_MARK, "architecture_name": architecture_name, "config": asdict(config)}
    save = save_as_safetensors if path.suffix == ".safetensors" else torch.save
    save({**contents, "state_dict": state}, path)


def _write_tabicl(path: Path, role: str, tiny: bool) -> None:
    try:
        from tabicl._model.tabicl import TabICL
    except ModuleNotFoundError as error:
        raise UserError("the package tabicl is not installed; install it with pip") from error

    config = {"max_classes": 0 if role == "regressor" else 10, **(TINY_TABICL if tiny else {})}
    torch.save({"mark": sources.RANDOM_MARK, "config": config, "state_dict": _randomised(TabICL(**config))}, path)


def _write_v1(path: Path, role: str, tiny: bool) -> None:
    from tabpfn_mt.models.pretrained.tabpfn_v1 import release

    sources.require_v1()
    config = V1_CONFIG | ({"emsize": 16, "nlayers": 1} if tiny else {})
    width, classes, linear = config["emsize"], config["max_num_classes"], release()["encoders"].Linear
    network = release()["transformer"].TransformerModel(
        linear(config["num_features"], width),
        classes,
        width,
        config["nhead"],
        width * config["nhid_factor"],
        config["nlayers"],
        y_encoder=linear(1, width),
    )
    network.criterion = torch.nn.CrossEntropyLoss(weight=torch.ones(classes))
    # The middle place is the optimiser's state, which loading ignores.
    torch.save((_randomised(network), sources.RANDOM_MARK, config), path)


_WRITERS: dict[str, Callable[[Path, str, bool], None]] = {
    "tabpfn-v1": _write_v1,
    "tabpfn-v2.6": partial(_write_tabpfn, "tabpfn_v2_6"),
    "tabpfn-latest": partial(_write_tabpfn, "tabpfn_v3_5"),
    "tabicl": _write_tabicl,
}
