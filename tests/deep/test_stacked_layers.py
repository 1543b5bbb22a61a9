"""The stacked layers against torch's own modules, given the same weights."""

from itertools import product

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from tabpfn_mt.benchmark.speed.plain_layers import PlainKit
from tabpfn_mt.benchmark.speed.plain_training import PlainLearner
from tabpfn_mt.models.deep import attention_kernels, branches, tokens
from tabpfn_mt.models.deep.architectures import ARCHITECTURES
from tabpfn_mt.models.deep.encoding import encode
from tabpfn_mt.models.deep.kit import Kit
from tabpfn_mt.models.deep.masks import RING, Masks
from tabpfn_mt.models.deep.settings import Settings
from tabpfn_mt.models.deep.stack import Stack
from tabpfn_mt.models.deep.trainer import train

CPU = torch.device("cpu")


def as_plain(stacked, plain, read):
    """Pairs of a plain parameter and the matching part of `read(stacked parameter)`."""

    def first_layer(projection):
        parts = [read(weight)[0] for weight in (projection.numeric, projection.categorical)]
        return torch.cat(parts).flatten(0, 1).T

    def hidden_layer(weight, activation, branch, layer):
        yield layer[0].weight, weight
        if activation.batch_norm:
            yield layer[1].weight, read(activation.gain)[0, branch, :, 0]
        yield layer[1 if activation.batch_norm else 0].bias, read(activation.bias)[0, branch, :, 0]

    if isinstance(stacked, branches.Projection):
        yield plain.weight, first_layer(stacked)
    elif isinstance(stacked, branches.Experts):
        for branch, (expert, weight) in enumerate(
            zip(plain, first_layer(stacked.projection).chunk(len(plain)), strict=True)
        ):
            yield from hidden_layer(weight, stacked.activation, branch, expert[0])
            for layer, twin in zip(stacked.layers, expert[1:], strict=True):
                yield from hidden_layer(read(layer.weight)[0, branch], layer.activation, branch, twin)
    elif isinstance(stacked, branches.Towers):
        for branch, (hidden, output) in enumerate(plain):
            if isinstance(stacked.hidden, branches.Layer):
                yield from hidden_layer(
                    read(stacked.hidden.weight)[0, branch], stacked.hidden.activation, branch, hidden
                )
            yield output.weight, read(stacked.weight)[0, branch]
            yield output.bias, read(stacked.bias)[0, branch, :, 0]
    elif isinstance(stacked, tokens.Linear):
        yield plain.weight, read(stacked.weight)[0].T
        yield plain.bias, read(stacked.bias)[0, 0]
    elif isinstance(stacked, tokens.FeedForward):
        yield from as_plain(stacked.up, plain[0], read)
        yield from as_plain(stacked.down, plain[3], read)
    else:
        for name, weight in stacked.named_parameters(recurse=False):
            yield getattr(plain, name), read(weight)
        for name, child in stacked.named_children():
            yield from as_plain(child, getattr(plain, name), read)


def copy_weights(stacked, plain):
    pairs = list(as_plain(stacked, plain, torch.Tensor.detach))
    assert len(pairs) == len(list(plain.parameters()))
    for weight, value in pairs:
        weight.detach().copy_(value)


def gradient(weight):
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


SHAPES = {
    "mixed": {},
    "numeric": {"categorical": 0},
    "categorical": {"numeric": 0},
    "many levels": {"levels": 12},
    "wide": {"numeric": 3, "categorical": 17},
}


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *product(ARCHITECTURES, ["mixed"]),
        *product(["ple", "multitab", "tab-transformer"], list(SHAPES)[1:]),
        ("saint", "wide"),
    ],
)
def test_outputs_gradients_and_running_statistics_equal_torch_nn(name, shape, problem, build):
    stacked, rows = build(name, problem(**SHAPES[shape]), batch_size=20)
    plain, _ = build(name, problem(**SHAPES[shape]), PlainKit, batch_size=20)
    copy_weights(stacked.double(), plain.double())
    rows = rows._replace(numeric=rows.numeric.double())

    outputs = [network(rows) for network in (stacked, plain)]
    torch.testing.assert_close(*outputs)
    for output in outputs:
        output.sin().sum().backward()
    for weight, expected in as_plain(stacked, plain, gradient):
        torch.testing.assert_close(gradient(weight), expected)
    queries = rows._replace(context=10)
    torch.testing.assert_close(stacked.eval()(queries), plain.eval()(queries))


@pytest.mark.parametrize("name", ["mt-mlp", "saint"])
def test_training_equals_a_data_loader_with_torch_adamw(name, problem):
    # 40 fitted rows make one batch, so the two shuffles do not matter.
    encoded = encode(problem(rows=44, classes=(3, 0)))
    settings = Settings(max_epochs=8, dropout=0.0, weight_decay=0.5, hidden_dim=16)
    kit = Kit([encoded], settings, CPU)
    network, plain = ARCHITECTURES[name](kit), PlainLearner(name, encoded, settings, CPU)
    copy_weights(network, plain.network)

    stack = Stack([encoded], plain.batches, CPU)
    train(network, kit, stack)
    plain.fit()
    expected = encoded.decode(plain.evaluate(torch.as_tensor(encoded.test))[0].numpy())
    assert expected[1].std() > 0.1
    for prediction, truth in zip(stack.predict(network)[0], expected, strict=True):
        np.testing.assert_allclose(prediction, truth, rtol=1e-3)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "heads"), [(1, 1, 2), (5, 5, 8), (1, 16, 2), (17, 17, 4), (1, 40, 2), (128, 128, 2)]
)
def test_attention_kernels_equal_torch(queries, keys, heads, masked):
    inputs = [(3 * torch.randn(7, length, 16)).requires_grad_() for length in (queries, keys, keys)]
    allowed = (torch.rand(queries, keys) < 0.5) | torch.eye(queries, keys, dtype=torch.bool) if masked else None
    ours, theirs = (kernel(*inputs, heads, allowed) for kernel in (attention_kernels.attend, attention_kernels.fused))
    assert ours.grad_fn.name() != theirs.grad_fn.name()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(ours)
    gradients = [torch.autograd.grad(output, inputs, direction) for output in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_a_flop_counter_sees_attention():
    x = torch.randn(3, 5, 16)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        attention_kernels.attend(x, x, x, 4, None)
    assert counter.get_total_flops() == 2 * 2 * 3 * 5 * 5 * 16


def twin_kits(problem, rate):
    return (Kit([encode(problem())], Settings(dropout=rate), CPU) for _ in range(2))


def assert_same_value_and_slope(actual, expected, inputs):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    slopes = [torch.autograd.grad(output.cos().sum() + output.sum(), inputs) for output in (actual, expected)]
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("batch_norm", [True, False])
def test_dropout_hidden_in_relu_is_ordinary_dropout(batch_norm, problem):
    kit, twin = twin_kits(problem, 0.3)
    layer, x = branches.Activation(kit, 1, 8, batch_norm), torch.randn(1, 1, 8, 20, requires_grad=True)
    normalised = nn.BatchNorm1d(8)(x[0]).unsqueeze(0) if batch_norm else x
    assert_same_value_and_slope(layer(x), normalised.relu() * twin.masks.draw(x.shape, 1 / 0.7, 0.0), [x])


def test_dropout_hidden_in_gelu_is_ordinary_dropout(problem):
    kit, twin = twin_kits(problem, 0.3)
    layer, x = tokens.FeedForward(kit, 4, 32), torch.randn(1, 5, 3, 4, requires_grad=True)
    hidden = functional.gelu(layer.up(x))
    expected = layer.down(hidden * twin.masks.draw(hidden.shape, 1 / 0.7, 0.0))
    assert_same_value_and_slope(layer(x), expected, [x, *layer.parameters()])


@pytest.mark.parametrize("size", [2_000, 3 * RING])
def test_masks_drop_at_the_rate_and_differ_between_members_and_draws(size):
    masks = Masks([np.random.default_rng(seed) for seed in range(3)], 0.25, CPU)
    drawn = torch.cat([masks.draw((3, size), 1.0, 0.0) for _ in range(4)])
    np.testing.assert_allclose(drawn.mean(1), 0.75, atol=0.04)
    assert (torch.corrcoef(drawn) - torch.eye(12)).abs().max() < 0.1
