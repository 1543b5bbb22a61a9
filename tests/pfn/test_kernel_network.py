import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.kernel_ridge import KernelRidge
from sklearn.tree import DecisionTreeClassifier

from tabpfn_mt.models.pfn.batch import Batch, Layout
from tabpfn_mt.models.pfn.checkpoint import Checkpoint
from tabpfn_mt.models.pfn.kernel import attention
from tabpfn_mt.models.pfn.kernel.attention import Kernels, fit_exact, fit_low_rank
from tabpfn_mt.models.pfn.kernel.basis import KINDS, Basis
from tabpfn_mt.models.pfn.kernel.evidence import Grid, fit_evidence
from tabpfn_mt.models.pfn.kernel.labels import Labels
from tabpfn_mt.models.pfn.kernel.mixer import even_out
from tabpfn_mt.models.pfn.prior import sample_batch
from tabpfn_mt.models.pfn.weights import resolve

RNG = np.random.default_rng(0)
X, QUERY = RNG.normal(size=(40, 3)), RNG.normal(size=(7, 3))
Y = np.sin(X[:, :1]) + 0.1 * RNG.normal(size=(40, 1))
DIALS = {"linear": [0.2, 0.1, 0.05], "radial": [0.3, 0.05, 0.1], "height": 0.8, "smoothness": 0.7, "noise": 0.2}
LABELLED = torch.ones(1, 1, 40, dtype=torch.float64)


def batched(array):
    return torch.tensor(array)[None]


def kernels(**changes):
    return Kernels(
        **{k: torch.as_tensor(v, dtype=torch.float64).view(1, 1, 1, -1) for k, v in (DIALS | changes).items()}
    )


def gram(a, b, **changes):
    d = DIALS | changes
    squared = cdist(a, b, "sqeuclidean", w=d["radial"])
    radial = np.exp(d["smoothness"] - np.sqrt(d["smoothness"] ** 2 + (1 + 2 * d["smoothness"]) * squared))
    return (a * d["linear"]) @ b.T + d["height"] * radial


def ridge(x, y, query):
    return KernelRidge(alpha=DIALS["noise"], kernel="precomputed").fit(gram(x, x), y).predict(gram(query, x))


def test_a_head_is_kernel_ridge_regression_with_leave_one_out_predictions():
    fit = fit_exact(kernels(), batched(X), batched(Y), LABELLED)
    np.testing.assert_allclose(fit.solution.predict(batched(QUERY), batched(X))[0, 0], ridge(X, Y, QUERY), atol=1e-7)
    for row in range(3):
        expected = ridge(np.delete(X, row, 0), np.delete(Y, row, 0), X[[row]])[0]
        np.testing.assert_allclose(fit.held_out[0, 0, row], expected, atol=1e-7)


def test_unlabelled_rows_are_ignored():
    labelled = (torch.arange(40) < 25).double()[None, None]
    fit = fit_exact(kernels(), batched(X), batched(Y) * labelled.mT, labelled)
    predicted = fit.solution.predict(batched(QUERY), batched(X))[0, 0]
    np.testing.assert_allclose(predicted, ridge(X[:25], Y[:25], QUERY), atol=0.01)


def test_the_low_rank_solve_is_close_to_the_exact_one(monkeypatch):
    monkeypatch.setattr(attention, "ANCHORS", 36)
    head = Kernels(*(value.float() for value in vars(kernels()).values()))
    x = batched(X).float()
    solution, held_out = fit_low_rank(head, x, batched(Y).float(), LABELLED.float())
    np.testing.assert_allclose(solution.predict(batched(QUERY).float(), x[:, :36])[0, 0], ridge(X, Y, QUERY), atol=0.06)
    assert (held_out - fit_exact(kernels(), batched(X), batched(Y), LABELLED).held_out).abs().mean() < 0.02


def test_the_solve_has_the_right_gradient():
    def predict(*values):
        fit = fit_exact(Kernels(*values), batched(X), batched(Y), LABELLED)
        return fit.solution.predict(batched(QUERY), batched(X))

    assert torch.autograd.gradcheck(predict, [value.requires_grad_() for value in vars(kernels()).values()])


@pytest.mark.parametrize(("part", "slot"), [("linear", 1), ("radial", 5)])
def test_evidence_is_the_slope_of_the_marginal_likelihood(part, slot):
    def likelihood(factor):
        matrix = gram(X, X, **{part: np.array(DIALS[part]) * [factor, 1, 1]}) + DIALS["noise"] * np.eye(40)
        return multivariate_normal(cov=matrix * (Y.T @ np.linalg.solve(matrix, Y)).item() / 40).logpdf(Y[:, 0])

    fit, one = fit_exact(kernels(), batched(X), batched(Y), LABELLED), torch.ones(1, 1, 1, dtype=torch.float64)
    cells, _ = fit_evidence(fit, batched(X), batched(Y), LABELLED, one, one[0], Grid(torch.arange(3) * KINDS, 3))
    slope = (likelihood(1.0001) - likelihood(0.9999)) / 0.0002
    assert (2 * cells[0, 0, 0, 0, slot]).sinh().item() / 6 == pytest.approx(slope, rel=1e-4)


def test_rows_and_columns_can_come_in_any_order(tiny):
    network = Checkpoint.load(resolve()).network.requires_grad_(False)
    for seed in range(5):
        batch = sample_batch(tiny("small"), [seed])
        rows = [*reversed(range(batch.context)), *range(batch.context, batch.x.shape[1])]
        layout = Layout(batch.layout.levels[::-1], batch.layout.classes)
        shuffled = Batch(batch.x[:, rows].flip(2), batch.y[:, rows], layout, batch.context)
        assert network(shuffled).item() == pytest.approx(network(batch).item(), abs=2e-3)


def test_every_weight_is_trained(tiny):
    network = Checkpoint.load(resolve()).network
    for seed in range(8):
        network(sample_batch(tiny("small", **{"prior.targets": [1, 3]}), [seed])).backward()
    untouched = [name for name, p in network.named_parameters() if not 0 < p.grad.norm() < torch.inf]
    assert untouched == ["steering.0.read_head.weight"]  # the first stage has no fit to read yet


def test_only_a_target_that_is_hard_to_predict_has_its_weights_evened():
    labels = Labels.fit(torch.tensor([[[0.0, 0], [0, 1], [1, 0], [1, 1]]]), (2, 2))
    knows_the_first = labels.values * (labels.target_of == 0)
    weights = torch.tensor([0.9, 0.1]).view(1, 1, 2, 1).expand(1, 3, 2, 4)
    evened = even_out(weights, knows_the_first, labels, 0.5)
    torch.testing.assert_close(evened[0, 0], torch.tensor([[0.9, 0.9, 0.75, 0.75], [0.1, 0.1, 0.25, 0.25]]))


def test_the_step_of_a_column_is_a_decision_stumps_cut():
    x = torch.tensor(X[None], dtype=torch.float32)
    y = (X[:, 1] + 0.3 * X[:, 0] > 0.4).astype(float)
    basis, _, _ = Basis.fit(x, (0, 0, 0), Labels.fit(torch.tensor(y).float().view(1, -1, 1), (2,)))
    assert basis.thresholds[0, 0, 1] == pytest.approx(DecisionTreeClassifier(max_depth=1).fit(X, y).tree_.threshold[0])
