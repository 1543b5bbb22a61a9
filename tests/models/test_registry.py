import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.models import fingerprint, registry, spaces
from tabpfn_mt.models.model import Limits
from tabpfn_mt.models.problem import Resources

PLUGIN = """
import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from tabpfn_mt.models import register
from tabpfn_mt.models.spaces import integer

SMOOTHING = 1

def smoothed(counts):
    return (counts + SMOOTHING) / (counts + SMOOTHING).sum()

class Prior:
    def fit(self, X, y):
        self.shares = smoothed(np.bincount(y))
    def predict_proba(self, X):
        return np.tile(self.shares, (len(X), 1))

register("prior", Prior)
register("knn", KNeighborsClassifier(p=1), space={"n_neighbors": integer(1, 9)})
register("lambda", lambda: KNeighborsClassifier(3))
"""


@pytest.fixture
def load(scratch_registry, tmp_path):
    """Load a plugin into an otherwise untouched registry, each time from a new path."""
    original = dict(scratch_registry._MODELS)

    def load(text):
        scratch_registry._MODELS.clear()
        scratch_registry._MODELS.update(original)
        path = tmp_path / f"plugin {len(list(tmp_path.iterdir()))}.py"
        path.write_text(text)
        return {name: scratch_registry.get(name) for name in scratch_registry.load_plugin(path)}

    return load


def test_a_plugin_runs(load, tables):
    X, Y = tables.make(targets=["binary"])
    models = load(PLUGIN)
    assert registry.names()[-3:] == ["prior", "knn", "lambda"]
    high = (Y["binary"][:70] == "high").sum()
    np.testing.assert_allclose(tables.predict(models["prior"], X, Y)[0][:, 0], (high + 1) / 72)
    assert set(tables.predict(models["knn"], X, Y, {"n_neighbors": 2})[0].ravel()) == {0, 0.5, 1}


def test_the_plugin_of_the_docs_runs(load, tables):
    page = (Path(__file__).parents[2] / "docs/baselines.md").read_text()
    [model] = load(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]).values()
    X, Y = tables.make(targets=["binary", "number"])
    assert [p.shape for p in tables.predict(model, X, Y, {"n_estimators": 5})] == [(30, 2), (30,)]


def test_loading_a_plugin_twice_changes_nothing(load, tmp_path):
    models = load(PLUGIN)
    assert registry.load_plugin(tmp_path / "." / "plugin 0.py") == list(models)
    assert registry.get("prior") is models["prior"]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("SMOOTHING = 1", "SMOOTHING = 2", ["prior"]),
        ("np.bincount(y)", "np.bincount(y) ** 2", ["prior"]),
        ("p=1", "p=2", ["knn"]),
        ("integer(1, 9)", "integer(1, 8)", ["knn"]),
        ("(p=1),", "(p=1), features='one-hot',", ["knn"]),
        ("Classifier(3)", "Classifier(4)", ["lambda"]),
        ("def smoothed(counts):", "# Laplace.\n\ndef smoothed(counts: list) -> list:\n    'Add one.'", []),
        ('register("prior"', 'register("other", KNeighborsClassifier)\nregister("prior"', []),
    ],
)
def test_an_edit_changes_only_the_fingerprints_that_it_concerns(load, old, new, changed):
    before = {name: model.fingerprint() for name, model in load(PLUGIN).items()}
    after = load(PLUGIN.replace(old, new))
    assert [name for name in before if after[name].fingerprint() != before[name]] == changed


def fingerprints():
    return {name: replace(registry.get(name), weights_from=None).fingerprint() for name in registry.names()}


@pytest.mark.parametrize(
    ("module", "old", "new", "changed"),
    [
        ("trees.cat_boost", '"Bayesian"', '"Bernoulli"', {"catboost", "catboost-multi"}),
        ("classical", "CALIBRATION_FOLDS = 5", "CALIBRATION_FOLDS = 4", {"svm"}),
        ("deep.ple", "\nclass PLE", "\nEDITED = 1\nclass PLE", {"ple"}),
        ("common_rules", "column.mean()", "column.median()", set(registry.names())),
        ("entries", "integer(50, 300)", "integer(50, 301)", set()),
    ],
)
def test_an_edit_of_the_project_is_noticed_by_the_models_that_use_it(monkeypatch, module, old, new, changed):
    before, read = fingerprints(), fingerprint._read_module
    text = read(f"tabpfn_mt.models.{module}")
    assert old in text
    edited = {f"tabpfn_mt.models.{module}": text.replace(old, new)}
    monkeypatch.setattr(fingerprint, "_read_module", lambda name: edited.get(name) or read(name))
    assert {name for name, digest in fingerprints().items() if digest != before[name]} == changed


def test_a_library_upgrade_changes_the_fingerprints_of_its_models(monkeypatch):
    before, versions = fingerprints(), fingerprint._versions
    monkeypatch.setattr(fingerprint, "_versions", lambda name: ["new"] if name == "xgboost" else versions(name))
    assert {name for name, digest in fingerprints().items() if digest != before[name]} == {"xgboost", "xgboost-multi"}


def test_the_fingerprint_follows_the_weights_and_not_their_path(tmp_path):
    model = registry.get("tabpfn-mt")
    for name, content in [("a", b"weights"), ("b", b"weights"), ("c", b"other weights")]:
        (tmp_path / name).write_bytes(content)
    a, b, c = (model.with_options(checkpoint=tmp_path / name) for name in "abc")
    assert a.fingerprint() == b.fingerprint() != c.fingerprint()
    assert a.weights() == "9a129038d9a00aed0cf6a7ea059ca50a813449061ab87848cf1a13eafdf33b2c"
    (tmp_path / "a").write_bytes(b"other weights")
    assert a.fingerprint() == c.fingerprint()
    assert c.estimator("classifier", {}, 0, Resources()).checkpoint == str(tmp_path / "c")
    assert "no checkpoint file" in model.with_options(checkpoint=tmp_path / "d").unavailable()


def test_a_worker_needs_neither_the_plugin_nor_heavy_imports_to_check_models(load, tmp_path):
    models = [*load(PLUGIN).values(), *map(registry.get, ["catboost", "saint"])]
    (tmp_path / "plugin 0.py").unlink()
    script = """
import pickle, sys
from tabpfn_mt.models import registry
[registry.get(name).unavailable() for name in registry.names()]
print(*(model.fingerprint() for model in pickle.load(sys.stdin.buffer)))
print(*{"torch", "catboost", "xgboost", "lightgbm", "tabpfn", "tabicl"} & set(sys.modules), end="")
"""
    output = subprocess.check_output([sys.executable, "-c", script], input=cloudpickle.dumps(models))
    assert output.decode().split() == [model.fingerprint() for model in models]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("register('xgboost', Prior)", "line 21: the model 'xgboost' is already registered"),
        ("register('a,b', Prior)", "may have only letters"),
        ("register('a')", "needs a classifier or a regressor"),
        ("register('a', 3)", "not an estimator"),
        ("register('a', dict)", "has no predict_proba"),
        ("register('a', Prior, spaec={})", "unknown setting of 'a' 'spaec'; the nearest valid choice is 'space'"),
        ("register('a', Prior, space={'k': (1, 5)})", "'k' in the space of 'a' is not a distribution"),
        ("register('a', Prior, space={'k': integer(1, 2)}, options={'k': 1})", "both searched and fixed"),
        ("register('a', Prior, features='onehot')", "the nearest valid choice is 'one-hot'"),
        ("import no_such_package", "line 21: ModuleNotFoundError: No module named 'no_such_package'"),
        ("def broken(:", "SyntaxError"),
    ],
)
def test_a_faulty_plugin_gets_one_line_and_registers_nothing(load, line, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        load(PLUGIN + line)
    assert "\n" not in str(error.value)
    assert "prior" not in registry.names()


def test_other_mistakes(load, tmp_path):
    with pytest.raises(UserError, match="registers no model"):
        load("x = 1")
    with pytest.raises(UserError, match="is not a file"):
        registry.load_plugin(tmp_path / "absent.py")
    with pytest.raises(UserError, match="unknown model 'xgbost'; the nearest valid choice is 'xgboost'"):
        registry.get("xgbost")
    with pytest.raises(UserError, match="'iteratons'; the nearest valid choice is 'iterations'"):
        registry.get("catboost").with_options(iteratons=5)
    assert "no_such_package is not installed" in registry.register("a", "no_such_package:Classifier").unavailable()


def test_options_leave_the_space_and_win_over_a_trial():
    model = registry.get("xgboost")
    fixed = model.with_options(max_depth=2)
    assert set(model.space) - set(fixed.space) == {"max_depth"}
    assert fixed.fingerprint() != model.fingerprint()
    assert fixed.estimator("classifier", {"max_depth": 9}, 0, Resources()).max_depth == 2


def test_a_pipeline_gets_the_seed_and_threads(scratch_registry):
    template = make_pipeline(StandardScaler(), ExtraTreesClassifier(n_jobs=-1))
    model = scratch_registry.register("a", template)
    trees = model.estimator("classifier", {"extratreesclassifier__max_depth": 3}, 7, Resources(threads=2))[-1]
    assert (trees.max_depth, trees.random_state, trees.n_jobs) == (3, 7, 2)
    assert template[-1].max_depth is None


def test_the_entries_state_the_limits_of_tabpfn_mt():
    from tabpfn_mt.models.pfn import limits

    assert registry.get("tabpfn-mt").limits == Limits(limits.MOST_ROWS, limits.MOST_FEATURES)
    assert registry.get("tabpfn-mt-paper").limits.rows == limits.MOST_ROWS


def test_spaces_are_those_of_table_7():
    assert spaces.describe(registry.get("random-forest").space) == [
        ("n_estimators", "Uniform Int", "[50, 300]"),
        ("max_depth", "Uniform Int", "[3, 15]"),
        ("min_samples_split", "Uniform Int", "[2, 10]"),
        ("min_samples_leaf", "Uniform Int", "[1, 5]"),
        ("max_features", "Categorical", "{sqrt, log2, None}"),
    ]
    assert ("min_child_weight", "LogUniform", "[1e-16, 100000]") in spaces.describe(registry.get("xgboost").space)
    assert [len(registry.get(name).space) for name in ("xgboost", "catboost", "saint")] == [10, 6, 10]
