import pytest
import torch

from tabpfn_mt.benchmark.cost.flops import count_flops
from tabpfn_mt.models.deep import products


@pytest.fixture(autouse=True)
def through_numpy(monkeypatch):
    monkeypatch.setattr(products, "numpy_is_faster", lambda: True)
    monkeypatch.setattr(products, "SMALL_PRODUCT", 0)


@pytest.mark.parametrize(
    "shapes",
    [[(3, 5, 4), (3, 4, 6), (3, 1, 6)], [(3, 5, 4), (3, 4, 6), (3, 5, 6)], [(3, 2, 5, 4), (3, 1, 4, 6)]],
    ids=["bias", "running total", "shared input"],
)
def test_values_and_gradients_are_those_of_torch(shapes):
    torch.manual_seed(0)
    left, right, *bias = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    ours, theirs = products.product(*inputs), left @ right + sum(bias)
    assert "Numpy" in ours.grad_fn.name()
    torch.testing.assert_close(ours, theirs)
    for gradient in (torch.randn_like(ours), torch.ones(()).expand_as(ours)):
        found, expected = (torch.autograd.grad(x, inputs, gradient, retain_graph=True) for x in (ours, theirs))
        torch.testing.assert_close(found, expected)


def test_the_flop_counter_sees_the_product():
    assert count_flops(lambda: products.product(torch.ones(3, 5, 4), torch.ones(3, 4, 6))) == 2 * 3 * 5 * 4 * 6
