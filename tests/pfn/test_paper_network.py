import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from tabpfn_mt.models.pfn.batch import Batch, Layout
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.ensemble import choose_views
from tabpfn_mt.models.pfn.optimizers import learning_rate
from tabpfn_mt.models.pfn.recipe import load_recipe
from tabpfn_mt.models.pfn.weights import resolve


@pytest.fixture(scope="module")
def network():
    return Checkpoint.load(resolve("tabpfn-mt-paper")).network.requires_grad_(False)


def test_the_paper_recipe_has_the_published_size_and_schedule():
    recipe = load_recipe("paper")
    training = recipe.training
    assert round(sum(p.numel() for p in Checkpoint.untrained(recipe).network.parameters()) / 1e6, 1) == 8.1
    assert training.steps * training.batch_size * training.accumulation == 3_276_800
    rates = [learning_rate(training, epoch / 200) for epoch in (2.5, 5, 102.5, 200)]
    assert rates == pytest.approx([9.379e-4 / 2, 9.379e-4, 9.379e-4 / 2, 0])


def test_labels_are_scaled_by_tmax_over_t_and_padded(network):
    expected = network.y_encoder(torch.tensor([[[2.5, 7.5, 0, 0, 0]]]))
    torch.testing.assert_close(network.embed_labels(torch.tensor([[[1.0, 3.0]]])), expected)


def test_the_loss_is_the_mean_log_loss_of_the_targets(network):
    rng = np.random.default_rng(0)
    x = torch.tensor(rng.normal(size=(1, 60, 4)), dtype=torch.float32)
    y = torch.tensor(rng.integers(0, [2, 4], (1, 60, 2)), dtype=torch.float32)
    layout = Layout((0,) * 4, (2, 4))
    logits = network.decode(network.encode(x[:, :30], y[:, :30], layout), x[:, 30:])
    expected = np.mean([log_loss(y[0, 30:, t], logits[t][0].double().softmax(1)) for t in range(2)])
    assert network(Batch(x, y, layout, 30)).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("features", "expected"), [(2, 12), (30, 32)])
def test_the_ensemble_has_at_most_2kj_members_and_all_differ(features, expected):
    views = choose_views("paper", Layout((0,) * features, (2, 3)), 100, None, np.random.default_rng(0))
    assert len(views) == len(set(views)) == expected


def test_a_member_recodes_categories_one_to_one_and_leaves_the_rest():
    layout = Layout((0, 6), (2,))
    x = np.column_stack([np.arange(8.0), [0, 1, 2, 3, 4, 5, -1, np.nan]])
    orders = set()
    for view in choose_views("paper", layout, 8, None, np.random.default_rng(0)):
        seen = np.roll(view.features(x, layout), -view.feature_shift, 1)
        np.testing.assert_array_equal(seen[:, 0], x[:, 0])
        np.testing.assert_array_equal([*sorted(seen[:6, 1]), *seen[6:, 1]], x[:, 1])
        np.testing.assert_array_equal(view.features(x[3:], layout), view.features(x, layout)[3:])
        orders.add(tuple(seen[:6, 1]))
    assert len(orders) == 8
