"""What defines each architecture."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tabpfn_mt.models.deep.architectures import ARCHITECTURES
from tabpfn_mt.models.deep.encoding import encode
from tabpfn_mt.models.deep.fitter import DeepFitter
from tabpfn_mt.models.deep.gates import EXPERTS_PER_TARGET, SHARED_EXPERTS
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.settings import Settings
from tabpfn_mt.models.deep.spaces import SPACES
from tabpfn_mt.models.problem import Resources


def trained_by(output, weight):
    (gradient,) = torch.autograd.grad(output.sin().sum(), weight, retain_graph=True, materialize_grads=True)
    return gradient != 0


def by_branch(reached):
    return reached[0].flatten(1).any(1).tolist()


def test_st_mlp_has_no_tower(problem, build):
    network, rows = build("st-mlp", problem(classes=(3,)))
    hidden = network.trunk(network.embedding(rows))
    torch.testing.assert_close(network(rows), network.output.weight @ hidden + network.output.bias)


def test_mt_mlp_shares_its_trunk_and_not_its_towers(problem, build):
    network, rows = build("mt-mlp", problem())
    outputs = network(rows)
    for target in range(2):
        assert trained_by(outputs[:, target], network.trunk.layers[0].weight).any()
        assert by_branch(trained_by(outputs[:, target], network.towers.hidden.weight)) == [target == 0, target == 1]


def test_mmoe_mixes_all_experts_through_a_gate_per_target(problem, build):
    network, rows = build("mmoe", problem())
    weights, first = network.gates(network.embedding(rows)), network(rows)[:, 0]
    torch.testing.assert_close(weights.sum(2), torch.ones(1, 2, 24))
    assert (weights.std(3) > 0).all()
    assert by_branch(trained_by(first, network.experts.layers[0].weight)) == [True] * 8
    assert by_branch(trained_by(first, network.gates.bias)) == [True, False]


def test_ple_keeps_private_experts_from_other_targets_gates(problem, build):
    network, rows = build("ple", problem())
    used = network.gates(network.embedding(rows))[0] > 0
    shared, own, other = [True] * SHARED_EXPERTS, [True] * EXPERTS_PER_TARGET, [False] * EXPERTS_PER_TARGET
    assert (
        used.any(2).tolist() == used.all(2).tolist() == [shared + own + other, shared + other + own, shared + own * 2]
    )
    # Without the tower's inputs from the shared gate, nothing else leads to the other target's experts.
    network.towers.hidden.weight.detach()[..., 16:] = 0
    assert by_branch(trained_by(network(rows)[:, 0], network.experts.layers[0].weight)) == shared + own + other


def test_stem_reads_other_targets_experts_but_does_not_train_them(problem, build):
    network, rows = build("stem", problem())
    first = network(rows)[:, 0]
    for branch, expected in enumerate([True, True, False]):
        for weight in [*network.embeddings[branch].parameters(), *network.experts[branch].parameters()]:
            assert trained_by(first, weight).any() == expected
    assert trained_by(first, network.gates[0].bias).all()
    network.embeddings[2].directions.detach().neg_()
    assert not torch.allclose(network(rows)[:, 0], first, atol=1e-3)


def test_multitab_masks_task_tokens_from_each_other(problem, build):
    network, rows = build("multitab", problem(classes=(2, 2, 2)))
    seen = []
    network.blocks[0].features.register_forward_hook(lambda _, inputs, output: seen.extend([inputs[0], output]))
    network(rows)
    before, after = seen
    reads = [trained_by(after[:, :, token], before).any(3).any(1)[0].tolist() for token in range(7)]
    assert reads[:3] == [[other == task or other >= 3 for other in range(7)] for task in range(3)]
    assert reads[3:] == [[True] * 7] * 4


def test_multitab_towers_read_their_own_token(problem, build):
    network, _ = build("multitab", problem())
    x = torch.randn(1, 5, 6, 16, requires_grad=True)
    assert trained_by(network.read_out(x)[:, 1], x).any(3).any(1)[0].tolist() == [token == 1 for token in range(6)]


def test_tab_transformer_attends_over_categories_only(problem, build):
    network, rows = build("tab-transformer", problem(numeric=2, categorical=3))
    seen = []
    network.layers.register_forward_hook(lambda _, inputs, output: seen.append(output))
    assert not torch.allclose(network(rows), network(rows._replace(numeric=-rows.numeric)))
    assert seen[0].shape[2] == 3
    assert torch.equal(*seen)


def test_ft_transformer_read_out_equals_the_whole_last_layer(problem, build):
    network, rows = build("ft-transformer", problem())
    everything = network.last(network.layers(network.tokens(rows)))
    assert everything.shape[2] == 5
    torch.testing.assert_close(network(rows), network.read_out(everything))


@pytest.mark.parametrize("name", ["saint", "multitab", "ft-transformer"])
def test_a_query_row_sees_only_itself_and_with_row_attention_the_context(name, problem, build):
    network, rows = build(name, problem())
    numeric = rows.numeric.requires_grad_()
    reads = trained_by(network.eval()(rows._replace(context=10))[..., 15], numeric).any(2)[0]
    assert reads.tolist() == [row == 15 or (row < 10 and name != "ft-transformer") for row in range(24)]


@pytest.mark.parametrize("name", ["ple", "tab-transformer", "saint", "multitab"])
def test_a_prediction_does_not_depend_on_the_other_test_rows(name, problem):
    whole = problem(test_rows=600)
    problems = [whole, replace(whole, X_test=whole.X_test[-1:]), replace(whole, X_test=whole.X_test[::-1])]
    outcomes = [DeepFitter(name, [one], Resources()).run({"max_epochs": 2}, [0])[0] for one in problems]
    together, alone, backwards = (outcome.predictions[1] for outcome in outcomes)
    assert together.std(axis=0).min() > 1e-4
    np.testing.assert_allclose(alone, together[-1:], atol=1e-6)
    np.testing.assert_allclose(backwards[::-1], together, atol=1e-6)


@pytest.mark.parametrize("features", [100, 1000])
@pytest.mark.parametrize("name", ["saint", "multitab"])
def test_row_attention_stays_small_on_wide_tables(name, features, problem):
    largest = Settings(embedding_dim=64, hidden_dim=256, layers=4, heads=8, feed_forward_dim=256)
    kit = Kit([encode(problem(numeric=features, classes=(2,) * 5))], largest, torch.device("cpu"), empty=True)
    assert sum(math.prod(weight.shape[1:]) for weight in ARCHITECTURES[name](kit).parameters()) < 15_000_000


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_searched_parameter_changes_the_predictions(name, problem):
    fitter = DeepFitter(name, [problem()], Resources())
    base = {"max_epochs": 2, "hidden_dim": 8, "embedding_dim": 8, "feed_forward_dim": 8}
    changes = {"max_epochs": 1, "batch_size": 32, "learning_rate": 0.01, "weight_decay": 1.0, "dropout": 0.3}
    changes |= {"embedding_dim": 4, "hidden_dim": 4, "layers": 1, "heads": 4, "feed_forward_dim": 4}
    before = fitter.run(base, [0])[0].predictions[0]
    read = {
        key
        for key, value in changes.items()
        if (fitter.run(base | {key: value}, [0])[0].predictions[0] != before).any()
    }
    assert read == set(SPACES[name])
