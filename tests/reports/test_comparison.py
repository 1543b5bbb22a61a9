"""What is compared, on complete, partial and faulty runs."""

import pandas as pd
import pytest

from tabpfn_mt.reports.claims import Evidence, verdicts
from tabpfn_mt.reports.comparison import comparisons
from tabpfn_mt.reports.costs import growth, load_costs
from tabpfn_mt.reports.errors import ReportError
from tabpfn_mt.reports.metrics import ACCURACY, LOG_LOSS, RMSE, ROC_AUC
from tabpfn_mt.reports.run import load_run
from tabpfn_mt.reports.sections import protocol, standings

MODELS = ["tabpfn-mt", "xgboost", "mt-mlp", "st-mlp", "majority"]


@pytest.fixture
def folder(make_run, tmp_path):
    return make_run(tmp_path, MODELS, {"single-task": (1, 1, 1), "derived": (4, 2, 2)}, seeds=2, noise=0.001)


def without(folder, query):
    scores = pd.read_csv(folder / "scores.csv")
    scores[~scores.eval(query)].to_csv(folder / "scores.csv", index=False)


def compared(folder, models=None, suites=None):
    return comparisons(load_run(folder).limited_to(models, suites))[0]


def hand_made(folder, rows, metric="accuracy"):
    table = pd.DataFrame(rows, columns=["dataset", "model", "fold", "target", "value"])
    table.assign(suite="s", seed=0, metric=metric).to_csv(folder / "scores.csv", index=False)
    return compared(folder)


def test_means_are_over_folds_then_targets_then_datasets(folder):
    scores = pd.read_csv(folder / "scores.csv").query("metric == 'log_loss' and model == 'xgboost'")
    result = compared(folder).standings(LOG_LOSS)
    assert result.at["xgboost", "mean"] == pytest.approx(scores.groupby("dataset")["value"].mean().mean())
    assert result["rank"].dropna().to_dict() == {"tabpfn-mt": 1, "xgboost": 2, "mt-mlp": 3, "st-mlp": 4}


def test_filters_recompute_the_ranks_and_keep_the_floor_and_the_gains_baseline(folder):
    comparison = compared(folder, ["mt-mlp", "xgboost"], ["derived"])
    assert comparison.standings(ROC_AUC)["rank"].fillna(0).to_dict() == {"xgboost": 1, "mt-mlp": 2, "majority": 0}
    assert set(comparison.datasets["suite"]) == {"derived"}
    [gains] = standings.gain_table(comparison)
    assert float(gains.cells.at["xgboost", ("ROC AUC (4)", "mean")]) == pytest.approx(100 * 0.02 / 0.82, abs=0.2)


@pytest.mark.parametrize(("filters", "nearest"), [((["xgbost"], None), "xgboost"), ((None, ["derivd"]), "derived")])
def test_a_misspelt_filter_names_the_nearest_choice(folder, filters, nearest):
    with pytest.raises(ReportError, match=f"nearest is '{nearest}'"):
        compared(folder, *filters)


def test_a_failure_drops_its_dataset_for_every_model(folder):
    without(folder, "dataset == 'derived-1' and model == 'xgboost' and seed == 1 and fold == 0")
    (folder / "failures.csv").write_text("dataset,model,seed,fold,cause\nderived-1,xgboost,1,0,segfault\n")
    comparison = compared(folder)
    assert comparison.left_out == {"derived-1": "failed for xgboost"}
    assert "derived-1" not in comparison.scores(ROC_AUC).index and len(comparison.ranked) == 4


def test_a_partial_run_uses_the_seeds_that_every_model_finished(folder):
    first_seed = pd.read_csv(folder / "scores.csv").query(
        "dataset == 'derived-0' and seed == 0 and model == 'st-mlp' and metric == 'roc_auc'"
    )
    without(folder, "dataset == 'derived-0' and model == 'xgboost' and seed == 1 and fold == 1")
    without(folder, "(dataset == 'derived-2' and fold == 1) or dataset == 'derived-3'")
    comparison = compared(folder)
    assert comparison.scores(ROC_AUC).at["derived-0", "st-mlp"] == pytest.approx(first_seed["value"].mean())
    assert "1 dataset with fewer than 2 seeds" in protocol.unfinished_note(comparison)
    assert list(protocol.left_out(comparison.run, [comparison])["Name"]) == ["derived-2", "derived-3"]


def test_a_model_that_lacks_many_datasets_is_set_aside_instead_of_them(folder):
    without(folder, "(model == 'xgboost' and suite == 'derived') or (model == 'mt-mlp' and dataset == 'derived-0')")
    (folder / "unsupported.csv").write_text("dataset,model\nderived-0,mt-mlp\n")
    comparison = compared(folder)
    assert (comparison.order, len(comparison.datasets)) == (["tabpfn-mt", "st-mlp"], 5)
    [table] = standings.set_aside_table(comparison)
    assert table.cells["Datasets"].to_dict() == {"mt-mlp": "4", "xgboost": "1"}


def test_a_score_undefined_for_one_model_is_dropped_for_all(tmp_path):
    values = {("a", "y0"): [0.9, None], ("b", "y0"): [0.8, 0.0], ("a", "y1"): [0.5, 0.7], ("b", "y1"): [0.6, 0.6]}
    rows = [("NA", model, fold, target, own[fold]) for (model, target), own in values.items() for fold in (0, 1)]
    assert hand_made(tmp_path, rows).scores(ACCURACY).loc["NA"].to_dict() == {"a": 0.75, "b": 0.7}


def test_equal_means_tie_whatever_their_rounding_error(tmp_path):
    values = {"a": [0.1, 0.2], "b": [0.15, 0.15]}
    rows = [("d", model, fold, "y", own[fold]) for model, own in values.items() for fold in (0, 1)]
    assert list(hand_made(tmp_path, rows).standings(ACCURACY)["rank"]) == [1.5, 1.5]


def test_a_model_below_the_floor_is_flagged(tmp_path):
    rows = [("d", model, 0, "y", value) for model, value in {"good": 1, "bad": 3, "majority": 2}.items()]
    comparison = hand_made(tmp_path, rows, RMSE.name)
    cells = standings.leaderboard_table(comparison).cells["RMSE"]
    assert cells.to_dict() == {"good": "1.000 (1.00)", "bad": "3.000 (2.00)†", "majority": "2.000"}


def test_table_1_marks_the_best_of_each_kind(folder):
    [table] = standings.overall_table(compared(folder))
    assert {(model, mark) for (model, _), mark in table.marks.items()} == {
        ("tabpfn-mt", "bold"),
        ("xgboost", "underline"),
    }
    assert len(table.marks) == 12


def test_the_validation_caveat_needs_tabpfn_mt_on_a_bundled_table(folder):
    assert protocol.caveat(compared(folder)) and not protocol.caveat(compared(folder, ["xgboost", "st-mlp"]))
    datasets = pd.read_csv(folder / "datasets.csv")
    datasets.assign(bundled=False).to_csv(folder / "datasets.csv", index=False)
    assert not protocol.caveat(compared(folder))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset,model\n", "no column 'suite'"),
        ("dataset,suite,model,seed,fold,target,metric,value\nd,s,m,0,0,y,f1,high\n", "cannot read"),
        ("dataset,suite,model,seed,fold,target,metric,value\n" + "d,s,m,0,0,y,f1,1\n" * 2, "line 3, repeats"),
    ],
)
def test_a_damaged_scores_file_is_refused(tmp_path, text, message):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(ReportError, match=message):
        load_run(tmp_path)


def test_claims_follow_the_numbers(make_run, make_costs, tmp_path):
    models = ["tabpfn-mt", "random-forest", "xgboost", "mt-mlp", "tabpfn-mt-paper"]
    comparison = compared(make_run(tmp_path, models, {"derived": (16, 2, 4)}, folds=1, noise=0.0001))
    costs = load_costs(make_costs(tmp_path / "cost", models))
    first, last = (
        [verdict.holds for verdict in verdicts(Evidence(subject, comparison, costs)).values()]
        for subject in ("tabpfn-mt", "tabpfn-mt-paper")
    )
    assert first == [True] * 9 + [False, True, None, True, True]
    assert last == [False] * 9 + [False, False, None, True, None]


def test_a_clique_claim_is_not_confirmed_by_too_few_datasets(make_run, tmp_path):
    comparison = compared(make_run(tmp_path, ["xgboost", "st-mlp", "tabpfn-mt"], {"native": (3, 2, 1)}))
    results = verdicts(Evidence("tabpfn-mt", comparison, load_costs(tmp_path / "cost")))
    assert [verdict.word for claim, verdict in results.items() if "clique" in claim] == ["not tested"] * 3


def test_times_are_medians_over_repeats(make_costs, tmp_path):
    costs = load_costs(make_costs(tmp_path, ["mt-mlp", "st-mlp"]))
    assert costs.seconds.at[("st-mlp", 5), "total"] == pytest.approx(11)
    assert growth(costs.seconds["total"]).to_dict() == pytest.approx({"mt-mlp": 1.2, "st-mlp": 5})
