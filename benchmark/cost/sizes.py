"""How much each cost profile measures. `paper` has the settings of the paper's section 4.3 and appendices I and J."""

from dataclasses import dataclass

from tabpfn_mt.benchmark.protocol import Protocol

TARGETS = (1, 2, 3, 4, 5)
CORRELATION = 0.4
CORRELATIONS = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Size:
    """`repeats` counts timings of one table, or for the gain the tables at each point."""

    rows: int
    features: int
    trials: int
    repeats: int = 1
    inner_folds: int = 3
    default_first: bool = True

    @property
    def protocol(self) -> Protocol:
        # No racing, so that the number of fits does not depend on the scores.
        tuning = {"trials": self.trials, "inner_folds": self.inner_folds, "default_first": self.default_first}
        return Protocol.model_validate(tuning | {"tuning": "random"})

    def describe(self) -> str:
        tuning = f"{self.trials} random trials x {self.inner_folds} inner folds" if self.trials else "default settings"
        return f"Synthetic tables of {self.rows:,} rows (a fifth for testing) and {self.features} features; {tuning}"


SIZES = {
    "quick": {"flops": Size(100, 6, 0), "times": Size(100, 6, 0, repeats=3), "gains": Size(200, 6, 0, repeats=3)},
    "laptop": {
        "flops": Size(1000, 50, 0),
        "times": Size(250, 10, 2, repeats=3, inner_folds=2),
        "gains": Size(1000, 50, 3, repeats=3),
    },
    "paper": {
        "flops": Size(1000, 50, 25, default_first=False),
        "times": Size(1000, 50, 25, repeats=3, default_first=False),
        "gains": Size(1000, 50, 25, repeats=6, default_first=False),
    },
}
