"""The paper's headline claims, each decided from this run's numbers.

Each is tested for one TabPFN-MT at a time, among the paper's own baselines, with the ranks recomputed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import nan
from typing import NamedTuple

import pandas as pd

from tabpfn_mt.reports import published
from tabpfn_mt.reports.comparison import ALL, MULTI_TARGET, Comparison
from tabpfn_mt.reports.costs import STAND_IN, Costs, growth
from tabpfn_mt.reports.metrics import ACCURACY, F1, ROC_AUC, Metric
from tabpfn_mt.reports.ranking import ALPHA, friedman, mean_ranks, nemenyi, one_vote_per_source

# How "constant", "near-constant" and "orders of magnitude" are read.
CONSTANT_FLOPS = 1.1
NEAR_CONSTANT_TIME = 1.5
ORDERS_OF_MAGNITUDE = 100


class Verdict(NamedTuple):
    holds: bool | None
    evidence: str

    @property
    def word(self) -> str:
        return {True: "holds", False: "does not hold", None: "not tested"}[self.holds]


class Untested(Exception):
    """The run lacks what a claim is about."""


@dataclass(frozen=True)
class Evidence:
    subject: str
    comparison: Comparison | None
    costs: Costs

    def scores(self, metric: Metric, view: str, rivals: tuple[str, ...] = ()) -> pd.DataFrame:
        """The subject and the paper's baselines, of which one must be among `rivals` if those are given."""
        comparison = self.comparison
        if comparison is None or self.subject not in comparison.ranked or metric not in comparison.metrics:
            raise Untested(f"no {metric.label} ranks for this model")
        if view not in comparison.views or comparison.scores(metric, comparison.views[view]).empty:
            raise Untested(f"no {view} datasets")
        baselines = [name for name in published.models() if name in comparison.ranked and name != published.MODEL]
        if not set(baselines) & set(rivals or baselines):
            raise Untested("none of the baselines in question was ranked")
        return comparison.oriented(metric, comparison.views[view])[[self.subject, *baselines]]

    def flops(self, rivals: tuple[str, ...]) -> tuple[float, pd.Series]:
        """Five targets' operations: the subject's and those of the `rivals`."""
        flops = self.costs.flops["flops"]
        five = flops[flops.index.get_level_values("targets") == 5].droplevel("targets")
        others = five[five.index.str.removesuffix(STAND_IN).isin(rivals)]
        if self.subject not in five or others.empty:
            raise Untested("no operation counts for these models")
        return five[self.subject], others


def _leads_multitask(evidence: Evidence) -> Verdict:
    holds, parts = True, []
    for metric in (ROC_AUC, ACCURACY, F1):
        ranks = mean_ranks(evidence.scores(metric, ALL, published.MULTITASK_BASELINES))
        rivals = ranks[ranks.index.isin(published.MULTITASK_BASELINES)]
        holds &= bool(ranks[evidence.subject] < rivals.iloc[0])
        parts.append(f"{metric.label} {ranks[evidence.subject]:.2f} against {rivals.index[0]} {rivals.iloc[0]:.2f}")
    return Verdict(holds, "mean ranks: " + "; ".join(parts))


def _best_accuracy_rank(evidence: Evidence) -> Verdict:
    ranks = mean_ranks(evidence.scores(ACCURACY, MULTI_TARGET))
    own, rivals = ranks[evidence.subject], ranks.drop(evidence.subject)
    return Verdict(bool(own < rivals.iloc[0]), f"mean rank {own:.2f} against {rivals.index[0]} {rivals.iloc[0]:.2f}")


def _best_derived_accuracy(evidence: Evidence) -> Verdict:
    means = evidence.scores(ACCURACY, "derived").mean()
    own, rivals = means[evidence.subject], means.drop(evidence.subject)
    return Verdict(bool(own > rivals.max()), f"{own:.4f} against {rivals.idxmax()} {rivals.max():.4f}")


def _by_both_votes(evidence: Evidence, scores: pd.DataFrame, decide: Callable[[pd.DataFrame], Verdict]) -> Verdict:
    """The paper's test, which counts datasets, and beside it the answer with one vote per source table."""
    assert evidence.comparison is not None
    verdict, sources = decide(scores), evidence.comparison.datasets["source"]
    if sources.is_unique:
        return verdict
    by_source = decide(one_vote_per_source(scores, sources))
    return Verdict(verdict.holds, f"{verdict.evidence}. With one vote per source table: {by_source.word}")


def _in_top_clique(metric: Metric, evidence: Evidence) -> Verdict:
    def decide(scores: pd.DataFrame) -> Verdict:
        test, ranks = friedman(scores), mean_ranks(scores)
        if not test.significant:
            return Verdict(None, f"no models can be told apart on {len(scores)} datasets")
        leader = ranks.index[0]
        lead = "the best" if leader == evidence.subject else f"against {leader} {ranks.iloc[0]:.2f}"
        holds = bool(nemenyi(scores).at[leader, evidence.subject] >= ALPHA)
        return Verdict(holds, f"mean rank {ranks[evidence.subject]:.2f}, {lead}")

    return _by_both_votes(evidence, evidence.scores(metric, ALL), decide)


def _significantly_beats_multitask(metric: Metric, evidence: Evidence) -> Verdict:
    def decide(scores: pd.DataFrame) -> Verdict:
        if pd.isna(friedman(scores).p_value):
            return Verdict(None, "too few datasets")
        ranks, p_values = mean_ranks(scores), nemenyi(scores)[evidence.subject]
        rivals = [name for name in published.MULTITASK_BASELINES if name in scores]
        unbeaten = [name for name in rivals if p_values[name] >= ALPHA or ranks[name] < ranks[evidence.subject]]
        if unbeaten:
            return Verdict(False, f"not significantly ahead of {', '.join(unbeaten)} on {len(scores)} datasets")
        return Verdict(True, f"significantly ahead of {', '.join(rivals)}")

    return _by_both_votes(evidence, evidence.scores(metric, ALL, published.MULTITASK_BASELINES), decide)


def _grows_at_most(costs: pd.Series, subject: str, limit: float) -> Verdict:
    ratio = growth(costs).get(subject, nan) if len(costs) else nan
    if pd.isna(ratio):
        raise Untested("not profiled for one and five targets")
    return Verdict(bool(ratio <= limit), f"five targets cost {ratio:.2f} times one")


def _fewer_flops(rivals: tuple[str, ...], factor: float, evidence: Evidence) -> Verdict:
    own, others = evidence.flops(rivals)
    return Verdict(bool(own * factor < others.min()), f"{own:.2e} against {others.idxmin()} {others.min():.2e}")


def _gain_falls(evidence: Evidence) -> Verdict:
    gains = evidence.costs.gains
    means = gains[gains["model"] == evidence.subject].pivot_table("gain", "correlation", "targets")
    if min(means.shape) < 2 or means.isna().any(axis=None):
        raise Untested("the gain was not profiled")
    change = means.iloc[:, -1] - means.iloc[:, 0]
    listed = ", ".join(f"{points:+.2f} at {correlation:g}" for correlation, points in change.items())
    holds = bool(change.mean() < 0 and change.idxmin() == change.index.min())
    return Verdict(
        holds, f"change in points from {means.columns[0]} to {means.columns[-1]} targets, by correlation: {listed}"
    )


CLAIMS: dict[str, Callable[[Evidence], Verdict]] = {
    "Best mean rank of the multitask models on every metric (section 4.2)": _leads_multitask,
    "Best accuracy rank of all models on multi-target datasets (abstract)": _best_accuracy_rank,
    "Best mean accuracy on the derived suite (section 4.2)": _best_derived_accuracy,
    **{
        f"In the top Nemenyi clique for {metric.label} (Figures 2 and 5)": partial(_in_top_clique, metric)
        for metric in (ACCURACY, F1, ROC_AUC)
    },
    **{
        f"Significantly better {metric.label} than every multitask baseline (Figures 2 and 5)": partial(
            _significantly_beats_multitask, metric
        )
        for metric in (ACCURACY, F1, ROC_AUC)
    },
    f"Constant operations in the number of targets (Figure 3), read as at most {CONSTANT_FLOPS} times": lambda e: (
        _grows_at_most(e.costs.flops["flops"], e.subject, CONSTANT_FLOPS)
    ),
    "Fewer operations than the multitask baselines (section 4.3), at five targets": partial(
        _fewer_flops, published.MULTITASK_BASELINES, 1
    ),
    f"Orders of magnitude fewer operations than single-task TabPFNs (section 4.3), read as {ORDERS_OF_MAGNITUDE} times "
    "at five targets": partial(_fewer_flops, published.SINGLE_TASK_PFNS, ORDERS_OF_MAGNITUDE),
    f"Near-constant time in the number of targets (Table 11), read as at most {NEAR_CONSTANT_TIME} times": lambda e: (
        _grows_at_most(e.costs.seconds["total"], e.subject, NEAR_CONSTANT_TIME)
    ),
    "The gain falls with more targets, most at the lowest correlation (Figure 6)": _gain_falls,
}


def verdicts(evidence: Evidence) -> dict[str, Verdict]:
    results = {}
    for claim, decide in CLAIMS.items():
        try:
            results[claim] = decide(evidence)
        except Untested as lack:
            results[claim] = Verdict(None, str(lack))
    return results
