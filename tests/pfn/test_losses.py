import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import log_loss

from tabpfn_mt.models.pfn.kernel.losses import class_loss, ranking_loss

# Three kinds of row, each with its classes in exactly these counts.
COUNTS = torch.tensor([[90, 9, 1], [70, 20, 10], [50, 45, 5]])
KIND = torch.arange(3).repeat_interleave(100)
TRUTH = torch.arange(3).repeat(3).repeat_interleave(COUNTS.flatten()).float()[None]
SHARES = (COUNTS.sum(0) / 300).view(1, 1, 3)
TRUE_LOGITS = (COUNTS / 100).log()


def random_logits(seed):
    return torch.randn(3, 3, generator=torch.Generator().manual_seed(seed))


def test_without_balance_the_class_loss_is_the_log_loss():
    logits = random_logits(0)[KIND][None]
    expected = log_loss(TRUTH[0], logits[0].double().softmax(1))
    assert class_loss(logits, TRUTH, SHARES, 0).item() == pytest.approx(expected, rel=1e-5)


def test_with_full_balance_each_class_counts_the_same():
    logits = random_logits(0)[KIND][None]
    weights = 1 / SHARES.flatten()[TRUTH[0].long()]
    expected = log_loss(TRUTH[0], (logits - SHARES.log())[0].double().softmax(1), sample_weight=weights)
    assert class_loss(logits, TRUTH, SHARES, 1).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("balance", [0, 0.6, 1])
def test_the_true_probabilities_minimise_the_class_loss(balance):
    logits = TRUE_LOGITS.clone().requires_grad_()
    class_loss(logits[KIND][None], TRUTH, SHARES, balance).backward()
    assert logits.grad.abs().max() < 1e-6


def test_the_ranking_loss_is_one_minus_pearsons_correlation():
    probabilities = TRUE_LOGITS[KIND].softmax(1)
    expected = np.mean([stats.pearsonr(probabilities[:, c], (TRUTH[0] == c).float()).statistic for c in range(3)])
    assert ranking_loss(TRUE_LOGITS[KIND][None], TRUTH, SHARES).item() == pytest.approx(1 - expected, abs=2e-3)


def test_no_answer_ranks_better_than_the_true_probabilities():
    best = ranking_loss(TRUE_LOGITS[KIND][None], TRUTH, SHARES)
    others = [ranking_loss((TRUE_LOGITS + random_logits(seed))[KIND][None], TRUTH, SHARES) for seed in range(50)]
    assert best < min(others)


def test_a_class_that_the_context_lacks_leaves_the_gradients_finite():
    logits = torch.cat([TRUE_LOGITS[KIND, :2], torch.full((300, 1), -1e4)], 1)[None].requires_grad_()
    shares = torch.tensor([[[0.7, 0.3, 0]]])
    (class_loss(logits, TRUTH, shares, 0.6) + ranking_loss(logits, TRUTH, shares)).backward()
    assert logits.grad.isfinite().all()
