"""A recipe spells out one pretraining run: network, prior and schedule."""

import dataclasses
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

from tabpfn_mt.datasets.errors import UserError, unknown

if TYPE_CHECKING:
    import pandas as pd

RECIPES = Path(__file__).parent / "recipes"
Section = TypeVar("Section")


@dataclass(frozen=True)
class Tnlu:
    """TabPFN v1's truncated normal with a log-uniform mean between `low` and `high`, shifted up by `min`."""

    low: float
    high: float
    min: float
    max: float = 1e9


@dataclass(frozen=True)
class Network:
    kind: Literal["paper", "kernel"]
    width: int
    layers: int
    heads: int
    max_targets: int
    max_classes: int
    max_features: int
    without: tuple[
        Literal["feedback", "bends", "directions", "steps", "reweighting", "whitening", "stacking", "vote", "order"],
        ...,
    ] = ()
    # Below 1, the last blend evens out its weights for targets that are hard to predict. Training ignores it.
    blend_power: float = 1


@dataclass(frozen=True)
class Prior:
    kind: Literal["paper", "mixed"]
    scms: Literal["shared", "per-target", "distributed"]
    rows: tuple[int, int]
    context_share: tuple[float, float]
    targets: tuple[int, int]
    features: Tnlu
    layers: Tnlu
    hidden: Tnlu
    noise_std: Tnlu
    init_std: Tnlu
    causes: Tnlu
    categorical_probability: float
    dropout_beta: tuple[float, float]
    dropout_scale: float
    activations: tuple[Literal["elu", "tanh", "identity", "leaky_relu"], ...]
    blockwise_dropout: tuple[bool, ...]
    feature_rotation: tuple[bool, ...]
    is_causal: tuple[bool, ...]
    sampling: tuple[Literal["normal", "mixed"], ...]
    # Bounds on the number of graphs, where `scms` is "distributed".
    scm_count: tuple[int, int] = (1, 5)
    # Whether the mixed prior's targets include smooth functions of a few oblique directions.
    surfaces: bool = False
    # Whether some of its tables give categories as plain numbers, and have rare levels.
    coded_categories: bool = False
    # Whether some of its tables have rare events with a common cause as their class targets.
    rare_events: bool = False


@dataclass(frozen=True)
class Training:
    optimizer: Literal["adam", "muon"]
    learning_rate: float
    weight_decay: float
    steps: int
    batch_size: int
    accumulation: int
    warmup_share: float
    clip_norm: float
    seed: int
    # From 0, where the default network's loss weighs all rows alike, to 1, where it weighs all classes alike.
    class_balance: float = 0
    # The weight of its ranking loss.
    ranking: float = 0


@dataclass(frozen=True)
class Recipe:
    name: str
    network: Network
    prior: Prior
    training: Training


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def load_recipe(name: str | Path, overrides: dict[str, Any] | None = None) -> Recipe:
    """Read a shipped recipe or a TOML file. `overrides` has dotted keys, such as `network.width`."""
    path = Path(name) if str(name).endswith(".toml") else RECIPES / f"{name}.toml"
    if not path.is_file():
        raise unknown("recipe", str(name), recipe_names())
    try:
        values = {"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8"))}
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    for dotted, value in (overrides or {}).items():
        *sections, key = dotted.split(".")
        table = values
        for section in sections:
            table = table.setdefault(section, {})
        table[key] = value
    return recipe_from(values)


def recipe_from(values: dict[str, Any]) -> Recipe:
    recipe = _section(Recipe, values, "")
    network, prior, training = recipe.network, recipe.prior, recipe.training
    rules = {
        "network.width must be a multiple of network.heads": network.heads > 0 and network.width % network.heads == 0,
        "prior.targets must lie in 1..network.max_targets": (
            1 <= prior.targets[0] <= prior.targets[1] <= network.max_targets
        ),
        "prior.features.max must not exceed network.max_features": prior.features.max <= network.max_features,
        "the paper network learns only from the paper prior": network.kind != "paper" or prior.kind == "paper",
        "training.class_balance and training.ranking must lie in 0..1, and be 0 for the paper network": all(
            0 <= value <= (network.kind == "kernel") for value in (training.class_balance, training.ranking)
        ),
        "network.blend_power must be above 0 and at most 1": 0 < network.blend_power <= 1,
        "network.layers and training.steps, batch_size and accumulation must be at least 1": (
            min(network.layers, training.steps, training.batch_size, training.accumulation) >= 1
        ),
    }
    for rule, holds in rules.items():
        if not holds:
            raise UserError(f"recipe {recipe.name!r}: {rule}")
    return recipe


# Checked here, so that pretraining needs no validation library on a bare GPU image.
def _section(cls: type[Section], values: dict[str, Any], prefix: str) -> Section:
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    for key in values.keys() - fields.keys():
        raise unknown("recipe key", prefix + key, [prefix + name for name in fields])
    for key, field in fields.items():
        if key not in values and field.default is dataclasses.MISSING:
            raise UserError(f"the recipe lacks {prefix}{key}")
    return cls(**{key: _value(fields[key].type, value, prefix + key) for key, value in values.items()})


def _value(kind: Any, value: Any, key: str) -> Any:
    options = get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _section(kind, value, f"{key}.")  # type: ignore[arg-type]
    if get_origin(kind) is Literal:
        if value not in options:
            raise unknown(key, str(value), options)
        return value
    if get_origin(kind) is tuple and isinstance(value, list | tuple) and (... in options or len(value) == len(options)):
        return tuple(_value(options[0], item, key) for item in value)
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise UserError(f"recipe key {key} cannot be {value!r}")


def prior_table(recipe: Recipe) -> "pd.DataFrame":
    """The paper's Table 5 for this recipe."""
    import pandas as pd

    def tnlu(value: Tnlu) -> tuple[str, str]:
        limit = "" if value.max == Tnlu.max else f", max={value.max:g}"
        return "TNLU", f"low={value.low:g}, high={value.high:g}, min={value.min:g}{limit}"

    def choice(options: tuple[Any, ...]) -> tuple[str, str]:
        return "Choice", f"[{', '.join(str(option).lower() for option in options)}]"

    prior = recipe.prior
    low, high = prior.dropout_beta
    rows = {
        "Number of layers": tnlu(prior.layers),
        "MLP hidden dimension": tnlu(prior.hidden),
        "Noise standard deviation": tnlu(prior.noise_std),
        "Categorical feature probability": ("Fixed", f"{prior.categorical_probability:g}"),
        "Number of features": tnlu(prior.features),
        "Number of outputs": ("Uniform", f"low={prior.targets[0]}, high={prior.targets[1]}"),
        "MLP dropout probability": (
            "Beta Meta Uniform",
            f"alpha and beta from {low:g} to {high:g}, scale={prior.dropout_scale:g}",
        ),
        "Init std": tnlu(prior.init_std),
        "Number of causes": tnlu(prior.causes),
        "MLP activations": choice(prior.activations),
        "Block-wise dropout": choice(prior.blockwise_dropout),
        "Random feature rotation": choice(prior.feature_rotation),
        "Is causal": choice(prior.is_causal),
        "Sampling": choice(prior.sampling),
    }
    return pd.DataFrame(
        [(name, *row) for name, row in rows.items()], columns=["hyperparameter", "distribution", "definition"]
    )
