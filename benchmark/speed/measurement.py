"""What one side of the comparison spent on a model, and what it scored."""

from dataclasses import dataclass, field
from statistics import fmean


@dataclass(frozen=True)
class Measurement:
    """`seconds` is summed over the jobs. `scores` holds the test ROC AUC of each (table, fold, target)."""

    seconds: float = 0.0
    scores: dict[tuple[str, int, str], float] = field(default_factory=dict)

    def __add__(self, other: "Measurement") -> "Measurement":
        return Measurement(self.seconds + other.seconds, self.scores | other.scores)

    @property
    def score(self) -> float:
        return fmean(self.scores.values())
