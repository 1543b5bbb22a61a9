"""Search spaces: short names for Optuna's distributions, and their rows in Table 7."""

from collections.abc import Mapping

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

Space = Mapping[str, BaseDistribution]


def integer(low: int, high: int, *, log: bool = False) -> IntDistribution:
    return IntDistribution(low, high, log=log)


def uniform(low: float, high: float) -> FloatDistribution:
    return FloatDistribution(low, high)


def log_uniform(low: float, high: float) -> FloatDistribution:
    return FloatDistribution(low, high, log=True)


def choice(*values: bool | float | str | None) -> CategoricalDistribution:
    return CategoricalDistribution(values)


def describe(space: Space) -> list[tuple[str, str, str]]:
    """One (parameter, distribution, range) row per parameter."""
    return [(name, *_describe(distribution)) for name, distribution in space.items()]


def _describe(distribution: BaseDistribution) -> tuple[str, str]:
    if isinstance(distribution, CategoricalDistribution):
        return "Categorical", "{" + ", ".join(map(str, distribution.choices)) + "}"
    if not isinstance(distribution, IntDistribution | FloatDistribution):
        raise TypeError(f"cannot describe {distribution!r}")
    scale = "LogUniform" if distribution.log else "Uniform"
    whole = " Int" if isinstance(distribution, IntDistribution) else ""
    return scale + whole, f"[{distribution.low:g}, {distribution.high:g}]"
