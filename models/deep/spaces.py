"""Table 7's search space. Each architecture gets the rows that it reads."""

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tabpfn_mt.models.deep.settings import MAX_EPOCHS

_MLP: dict[str, BaseDistribution] = {
    "max_epochs": IntDistribution(40, MAX_EPOCHS),
    "batch_size": CategoricalDistribution([128, 256, 512]),
    "learning_rate": FloatDistribution(1e-4, 5e-3, log=True),
    "weight_decay": FloatDistribution(1e-7, 1e-3, log=True),
    "dropout": FloatDistribution(0.0, 0.4),
    "embedding_dim": CategoricalDistribution([16, 32, 64]),
    "hidden_dim": CategoricalDistribution([64, 128, 256]),
    "layers": IntDistribution(2, 4),
}
_TRANSFORMER: dict[str, BaseDistribution] = {
    **_MLP,
    "heads": CategoricalDistribution([2, 4, 8]),
    "feed_forward_dim": CategoricalDistribution([64, 128, 256]),
}

SPACES = {
    **dict.fromkeys(["st-mlp", "mt-mlp", "mmoe", "ple", "stem"], _MLP),
    **dict.fromkeys(["multitab", "tab-transformer", "ft-transformer", "saint"], _TRANSFORMER),
}
