import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier

from tabpfn_mt.models.pfn.batch import NUMERIC
from tabpfn_mt.models.pfn.prior import sample_batch
from tabpfn_mt.models.pfn.prior.columns import cut, relabel, standardise
from tabpfn_mt.models.pfn.prior.draw import Draw
from tabpfn_mt.models.pfn.prior.functions import _surface
from tabpfn_mt.models.pfn.recipe import Tnlu, load_recipe, prior_table, recipe_names


@pytest.mark.parametrize("name", recipe_names())
def test_batches_match_their_layout(name):
    recipe = load_recipe(name, {"training.batch_size": 2, "prior.rows": [48, 64]})
    for seed in range(25):
        batch = sample_batch(recipe, [seed])
        assert not batch.x.isinf().any() and not batch.y.isinf().any()
        assert not batch.y[:, batch.context :].isnan().any()
        assert 2 <= batch.context < batch.x.shape[1]
        for values, counts in ((batch.x, batch.layout.levels), (batch.y, batch.layout.classes)):
            for column, count in zip(values.unbind(2), counts, strict=True):
                assert count == NUMERIC or set(column[~column.isnan()].tolist()) <= set(range(count))


@pytest.mark.parametrize("name", ["paper-small", "small"])
def test_a_batch_depends_on_its_seed_alone(name, tiny):
    first = sample_batch(tiny(name), [1, 2])
    torch.manual_seed(99)
    again, other = sample_batch(tiny(name), [1, 2]), sample_batch(tiny(name), [1, 3])
    torch.testing.assert_close((first.x, first.y), (again.x, again.y), equal_nan=True, rtol=0, atol=0)
    assert not torch.equal(first.x.nan_to_num(), other.x.nan_to_num())


@pytest.mark.parametrize("name", ["paper-small", "small"])
def test_a_forest_learns_the_tables(name, tiny):
    recipe, gains = tiny(name, **{"prior.rows": [200, 200], "prior.targets": [1, 1]}), []
    for seed in range(25):
        batch = sample_batch(recipe, [seed])
        if batch.layout.classes[0] != NUMERIC:
            x, y = batch.x[0].nan_to_num().numpy(), batch.y[0, :, 0].numpy()
            forest = ExtraTreesClassifier(10, min_samples_leaf=3, random_state=0).fit(x[:150], y[:150])
            gains.append(forest.score(x[150:], y[150:]) - np.mean(y[150:] == stats.mode(y[:150]).mode))
    assert np.mean(gains) > 0.05


def test_the_mixed_prior_has_categories_gaps_and_both_kinds_of_target(tiny):
    batches = [sample_batch(tiny("small"), [seed]) for seed in range(40)]
    assert any(max(batch.layout.levels) > 2 for batch in batches)
    assert any(batch.x.isnan().any() for batch in batches)
    assert any(batch.y.isnan().any() for batch in batches)
    assert any(NUMERIC in batch.layout.classes and max(batch.layout.classes) > 1 for batch in batches)


def test_rare_events_are_rare_and_come_together(tiny):
    def coinciding(rare_events):
        changes = {"prior.rows": [600, 600], "prior.targets": [2, 2], "prior.rare_events": rare_events}
        batches = (sample_batch(tiny("small", **changes), [seed]) for seed in range(120))
        events = [(y > 0).numpy() for batch in batches if min(batch.layout.classes) > 0 for y in batch.y]
        rare = [pair for pair in events if 0 < pair[:, 1].mean() < 0.1]
        return sum(pair[pair[:, 1], 0].mean() > 2 * pair[:, 0].mean() for pair in rare)

    assert coinciding(True) > 2 * coinciding(False) + 3


def test_coded_categories_reach_the_network_as_numbers(tiny):
    def undeclared(coded):
        batches = (sample_batch(tiny("small", **{"prior.coded_categories": coded}), [seed]) for seed in range(40))
        columns = (pair for batch in batches for pair in zip(batch.x.unbind(2), batch.layout.levels, strict=True))
        return sum(levels == NUMERIC and set(column.flatten().tolist()) == {0, 1} for column, levels in columns)

    assert undeclared(False) == 0 < undeclared(True)


def test_targets_of_one_graph_are_related_and_those_of_separate_graphs_are_not(tiny):
    def relatedness(scms):
        recipe = tiny("paper-small", **{"prior.scms": scms, "prior.targets": [2, 2], "prior.rows": [400, 400]})
        tables = [y.numpy() for seed in range(15) for y in sample_batch(recipe, [seed]).y]
        return np.nanmean([abs(stats.spearmanr(y).statistic) for y in tables if y.std(0).all()])

    assert relatedness("per-target") < 0.06 < 0.12 < relatedness("shared")


def test_even_cuts_are_quantile_bins_and_relabelling_keeps_the_groups():
    draw = Draw([0])
    x = draw.normal(1, 600, 2)
    codes = cut(draw, x, [3, 6], evenness=1)
    shuffled = relabel(draw, codes, [3, 6], 1)
    for column, levels in enumerate([3, 6]):
        assert np.allclose(np.bincount(codes[0, :, column].long()), 600 / levels, atol=2)
        assert (codes[0, x[0, :, column].argsort(), column].diff() >= 0).all()
        assert len(set(zip(codes[0, :, column].tolist(), shuffled[0, :, column].tolist(), strict=True))) == levels


def test_tnlu_stays_within_its_bounds():
    draw = Draw([0])
    values = [draw.tnlu(Tnlu(1, 100, 10, 100)) for _ in range(2000)]
    assert min(values) >= 10 and max(values) == 100
    assert np.median(values) == pytest.approx(10 + 10, abs=2)


def test_the_paper_recipe_has_table_5():
    rows = prior_table(load_recipe("paper")).set_index("hyperparameter")["definition"]
    assert len(rows) == 14
    assert rows["MLP hidden dimension"] == "low=57, high=278, min=4"
    assert rows["Number of features"] == "low=1, high=100, min=10, max=100"
    assert rows["Categorical feature probability"] == "0.287047"


def test_a_surface_is_smooth_and_not_linear():
    draw = Draw([0])
    line = torch.linspace(-2, 2, 400).view(1, 1, -1, 1) * draw.normal(50, 1, 1, 4)
    scores = standardise(_surface(draw, line, torch.full((50, 1, 4, 1), 0.5))[:, 0])
    assert scores.diff(dim=1).abs().max() < 0.5
    linear_share = (scores * standardise(line[:, 0, :, :1])).mean(1).square()
    assert linear_share.median() < 0.6
