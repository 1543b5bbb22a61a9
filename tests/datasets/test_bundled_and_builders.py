import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.preprocessing import KBinsDiscretizer

from tabpfn_mt.datasets import builders, bundled, catalog
from tabpfn_mt.datasets.columns import as_category, typed
from tabpfn_mt.datasets.dataset import Dataset
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.synthetic import multitab, task_weights
from tabpfn_mt.datasets.user_files import UserFile


@pytest.fixture(scope="module")
def everything():
    return [ref.load() for ref in catalog.select()]


def table(X, Y):
    return Dataset("t", "raw", typed(pd.DataFrame(X)), typed(pd.DataFrame(Y)), "t")


def test_every_bundled_dataset_keeps_the_contract(everything):
    assert len({dataset.content_hash for dataset in everything}) == len(everything) == 118
    assert sum(path.stat().st_size for path in bundled.FOLDER.iterdir()) < 3_000_000
    assert {path.stem for path in bundled.FOLDER.iterdir()} == set(bundled.names())
    for dataset in everything:
        assert "UCI" in dataset.credit and dataset.licence
        assert not set(dataset.X) & set(dataset.Y)
        assert dataset.Y.notna().all().all() and (dataset.Y.nunique() > 1).all() and (dataset.X.nunique() > 1).all()
        assert dataset.X.index.equals(pd.RangeIndex(len(dataset.Y)))
        for dtype in [*dataset.X.dtypes, *dataset.Y.dtypes]:
            assert dtype == "float64" or all(isinstance(level, str) for level in dtype.categories)


@pytest.mark.parametrize(
    ("name", "rows", "features", "categorical", "classes", "smallest", "missing"),
    [
        # Hollmann et al. 2023, Tables 7 to 9.
        ("cmc", 1473, 9, 7, 3, 333, 0),
        ("credit-g", 1000, 20, 13, 2, 300, 0),
        ("vehicle", 846, 18, 0, 4, 199, 0),
        ("wdbc", 569, 30, 0, 2, 212, 0),
        ("glass", 214, 9, 0, 6, 9, 0),
        ("hepatitis", 155, 19, 13, 2, 32, 167),
    ],
)
def test_tables_have_their_published_shape(name, rows, features, categorical, classes, smallest, missing):
    dataset = bundled.load_table(name)
    counts = dataset.Y.iloc[:, 0].value_counts()
    assert dataset.X.shape == (rows, features)
    assert list(dataset.feature_kinds.values()).count("categorical") == categorical
    assert (len(counts), counts.min(), dataset.X.isna().sum().sum()) == (classes, smallest, missing)


def test_wine_equals_scikit_learns():
    np.testing.assert_array_equal(bundled.load_table("wine").X, load_wine().data)


def test_levels_are_text_in_numeric_order_whatever_the_reader_gave():
    column = as_category(pd.Series([10.0, None, 2, "b", -1, "a", 2.0], dtype=object))
    assert list(column.cat.categories) == ["-1", "2", "10", "a", "b"]
    assert list(column.cat.codes) == [2, -1, 1, 4, 0, 3, 1]


def test_derived_takes_kinds_in_turn_and_cycles_the_bins():
    rng = np.random.default_rng(0)
    X = {f"n{i}": rng.normal(size=120) for i in range(6)} | {f"c{i}": rng.choice(["a", "b"], 120) for i in range(3)}
    datasets = builders.derived(table(X, {"y": ["p", "q"] * 60}))
    assert [dataset.name for dataset in datasets] == ["t-t2", "t-t3", "t-t4", "t-t5"]
    assert list(datasets[-1].Y.nunique().items()) == [("c0", 2), ("n0", 3), ("c1", 2), ("n1", 4), ("c2", 2)]
    assert list(datasets[-1].X) == ["n2", "n3", "n4", "n5"]

    numeric = builders.derived(table({name: X[name] for name in X if name[0] == "n"}, {"y": ["p", "q"] * 60}))[-1]
    assert numeric.Y.nunique().tolist() == [3, 4, 5, 6, 3]
    for name, bins in numeric.Y.nunique().items():
        binner = KBinsDiscretizer(bins, encode="ordinal", quantile_method="averaged_inverted_cdf")
        np.testing.assert_array_equal(numeric.Y[name].astype(int), binner.fit_transform(X[name][:, None])[:, 0])


def test_derived_leaves_no_copy_of_a_target_and_at_least_one_feature():
    rng = np.random.default_rng(1)
    sex, celsius = rng.choice(["f", "m"], 60), rng.normal(size=60)
    X = {"sex": sex, "celsius": celsius, "male": 1.0 * (sex == "m"), "cold": -2 * celsius, "age": rng.normal(size=60)}
    (dataset,) = builders.derived(table(X, {"y": sex}))
    assert (list(dataset.Y), list(dataset.X)) == (["sex", "celsius"], ["age"])


def test_derived_passes_over_columns_that_cannot_be_targets():
    rng = np.random.default_rng(2)
    X = {
        "gaps": [None, *rng.choice(["a", "b"], 59)],
        "rare": ["a"] * 56 + ["b"] * 4,
        "eleven": [f"l{row % 11}" for row in range(60)],
        "tied": [0.0] * 50 + list(range(1, 11)),
        "u": rng.normal(size=60),
        "v": rng.normal(size=60),
    }
    (dataset,) = builders.derived(table(X, {"y": ["p", "q"] * 30}))
    assert dataset.Y.nunique().to_dict() == {"u": 3, "v": 4}


@pytest.mark.parametrize(
    ("rows", "features", "minorities", "groups"),
    [
        (170, 100, [10, 85], {"t": 2}),
        (171, 1, [10, 85], {}),
        (170, 101, [85, 85], {}),
        (5000, 1, [2500] * 5, {"t": 5}),
        (5001, 1, [2500] * 5, {}),
        (170, 1, [85] * 6, {"t-g1": 3, "t-g2": 3}),
        (170, 1, [85, 9, 85, 0], {"t-g1": 2}),
    ],
)
def test_native_filter_at_its_limits(rows, features, minorities, groups):
    Y = {f"y{i}": np.arange(rows) < minority for i, minority in enumerate(minorities)}
    datasets = builders.native(table(np.zeros((rows, features)), Y))
    assert {dataset.name: dataset.Y.shape[1] for dataset in datasets} == groups
    for dataset in datasets:
        assert dataset.X.shape[1] == features
        assert ("Cut from a wider table" in dataset.note) == (dataset.name != "t")


def test_subsamples_are_distinct_repeatable_and_keep_rows_whole():
    source = table({"row": np.arange(3000)}, {"odd": np.arange(3000) % 2 == 1})
    datasets = builders.subsampled(source)
    assert [len(dataset.X) for dataset in datasets] == [500] * 5 + [1000] * 5 + [2500] * 5
    assert len({dataset.content_hash for dataset in datasets}) == 15
    assert datasets[7].content_hash == builders.subsampled(source)[7].content_hash
    for dataset in datasets:
        assert dataset.X["row"].is_unique and abs(dataset.X["row"].mean() - 1500) < 150
        assert ((dataset.X["row"] % 2 == 1) == (dataset.Y["odd"] == "True")).all()


@pytest.mark.parametrize(("targets", "correlation"), [(1, 0.4), (2, -0.9), (5, 0.2), (5, 1.0)])
def test_generator_weights_have_the_wanted_gram_matrix(targets, correlation):
    weights = task_weights(8, targets, correlation, np.random.default_rng(0))
    np.testing.assert_allclose(weights @ weights.T, np.where(np.eye(targets), 1, correlation), atol=1e-9)


def test_generator_targets_have_the_moments_of_their_polynomials():
    Y = multitab(100_000, 4, 3, 0.6, degrees=[1, 1, 2], classes=None).Y
    assert Y["y0"].corr(Y["y1"]) == pytest.approx(0.6, abs=0.01)
    assert (Y["y2"].mean(), Y["y2"].var()) == pytest.approx((1, 3), rel=0.03)
    assert multitab(90, 5, 2, classes=3).Y["y1"].value_counts().tolist() == [30, 30, 30]
    with pytest.raises(UserError, match=r"from -0\.5 to 1"):
        multitab(10, 5, 3, -0.6)


def test_catalog_filters_intersect():
    assert [ref.name for ref in catalog.select(names=["iris-t*", "wine"])] == ["iris-t2", "iris-t3", "wine"]
    assert [ref.name for ref in catalog.select(["bundled"], ["native"])] == ["bone-marrow"]
    (ref,) = catalog.select(names=["glass-41-t3"])
    assert (ref.rows, ref.bundled, ref.table) == (None, False, "glass-41")
    with pytest.raises(UserError, match="datasets fetch glass-41"):
        ref.load()


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"names": ["glas"]}, "dataset 'glas'.*'glass'"),
        ({"names": ["iris-t5"]}, "dataset 'iris-t5'.*'iris-t3'"),
        ({"suites": ["natve"]}, "suite 'natve'.*'native'"),
        ({"collections": ["PAPER"]}, "collection 'PAPER'.*'paper'"),
    ],
)
def test_misspelt_names_get_the_nearest_choice(selection, message):
    with pytest.raises(UserError, match=message):
        catalog.select(**selection)


def test_files_form_a_suite_and_cannot_shadow_a_dataset(tmp_path):
    (tmp_path / "iris.csv").write_text("x,y\n1.5,a\n2.5,b\n")
    file = UserFile(path="iris.csv", targets=["y"]).relative_to(tmp_path)
    assert [(ref.name, ref.suite, ref.rows) for ref in catalog.select(files=[file])] == [("iris", "own", 2)]
    with pytest.raises(UserError, match="2 datasets are called 'iris'"):
        catalog.select(names=["iris"], files=[file])
