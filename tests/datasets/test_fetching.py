import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tabpfn_mt.benchmark.commands.datasets import Action, datasets
from tabpfn_mt.datasets import bundled, cache, catalog, large_tables, openml_client, openml_tables
from tabpfn_mt.datasets.errors import UserError
from tabpfn_mt.datasets.manifest import manifest


def arff(frame):
    def declared(column):
        return "numeric" if column.dtype.kind in "if" else "{" + ",".join(sorted(set(column))) + "}"

    header = "".join(f"@attribute '{name}' {declared(column)}\n" for name, column in frame.items())
    return f"% a comment\n@relation table\n{header}@data\n{frame.to_csv(index=False, header=False)}"


def random_frame(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)).round(3)).add_prefix("c")


def load(name):
    return catalog.select(names=[name])[0].load()


@pytest.fixture
def iris(server):
    table = bundled.load_table("iris")
    frame = table.X.join(table.Y).assign(row=range(150), junk=1, more=2)
    fields = {"row_id_attribute": "row", "ignore_attribute": "junk,more", "licence": "Public", "creator": "Fisher"}
    server.add(61, arff(frame), default_target_attribute="species", **fields)
    return table


def test_a_fetched_table_works_offline_from_a_copied_cache(server, iris, tmp_path, monkeypatch):
    assert catalog.fetch(names=["iris-61"]) == {}
    assert server.requests == {"/api/v1/xml/data/61": 1, "/arff/61": 1}
    shutil.move(tmp_path / "cache", tmp_path / "node")
    monkeypatch.setenv("TABPFN_MT_CACHE", str(tmp_path / "node"))
    assert catalog.fetch(names=["iris-61"]) == {}
    assert server.requests.total() == 2
    dataset = load("iris-61")
    assert dataset.content_hash == iris.content_hash
    assert (dataset.source, dataset.licence) == ("iris", "Public")
    assert dataset.credit == "Fisher; OpenML 61 (table, version 1)"
    assert load("iris-61-t2").content_hash == load("iris-t2").content_hash


@pytest.mark.parametrize("fault", ["cut", "corrupt", "error", "stall"])
def test_a_spoilt_download_is_retried_and_never_kept(server, iris, fault, monkeypatch):
    if fault == "stall":
        monkeypatch.setattr(openml_client, "TIMEOUT_SECONDS", (3, 0.3))
    server.faults = [fault] * openml_client.ATTEMPTS
    assert list(catalog.fetch(names=["iris-61"])) == ["iris-61"]
    assert not server.faults and not list(cache.folder().glob("*"))
    server.faults = [fault]
    assert catalog.fetch(names=["iris-61"]) == {}
    assert load("iris-61").content_hash == iris.content_hash


@pytest.mark.parametrize("suffix", ["parquet", "json"])
def test_a_damaged_cache_is_noticed_and_fetched_again(iris, suffix):
    catalog.fetch(names=["iris-61"])
    path = cache.folder() / f"openml-61.{suffix}"
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(UserError, match="damaged"):
        load("iris-61")
    assert catalog.fetch(names=["iris-61"]) == {}
    assert load("iris-61").content_hash == iris.content_hash


def test_an_interrupted_write_leaves_nothing(iris, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        catalog.fetch(names=["iris-61"])
    assert not list(cache.folder().iterdir())


def test_unknown_and_wrong_tables_cost_only_themselves(server, iris):
    server.add(40, arff(random_frame(5, 3)), default_target_attribute="c2")
    server.add(41478, arff(random_frame(768, 10)), default_target_attribute="c9")
    failures = catalog.fetch(names=["sonar-40", "glass-41", "iris-61", "enb-41478"])
    assert set(failures) == {"sonar-40", "glass-41", "enb-41478"}
    assert "5 rows where the manifest pins 208" in failures["sonar-40"]
    assert "1 targets where the manifest pins 2" in failures["enb-41478"]
    assert "Unknown dataset" in failures["glass-41"] and server.requests["/api/v1/xml/data/41"] == 1
    assert len(load("iris-61").X) == 150


def test_no_network_and_no_cache_stops_after_the_first_table(monkeypatch):
    pauses = []
    monkeypatch.setattr(openml_client.time, "sleep", pauses.append)
    with pytest.raises(UserError, match=r"no answer from http://127\.0\.0\.1.*make quick"):
        catalog.fetch(["paper"])
    assert len(pauses) == openml_client.ATTEMPTS - 1


def test_no_network_with_some_tables_at_hand_goes_on():
    failures = catalog.fetch(["bundled", "mulan"])
    assert len(failures) == 18 and all("no answer" in cause for cause in failures.values())


def test_sparse_tables_with_several_targets_are_cut_into_groups(server):
    labels = [f"y{i}" for i in range(6)]
    header = "@relation r\n@attribute x numeric\n" + "".join(f"@attribute {y} {{FALSE,TRUE}}\n" for y in labels)
    rows = ["{0 2.5, " + ", ".join(f"{i} TRUE" for i in range(1, 7)) + "}"] * 293 + ["{}"] * 300
    server.add(40589, header + "@data\n" + "\n".join(rows), default_target_attribute=",".join(labels))
    assert catalog.fetch(names=["native-emotions-40589-g2"]) == {}
    dataset = load("native-emotions-40589-g2")
    assert list(dataset.Y) == labels[3:] and dataset.X["x"].sum() == 293 * 2.5
    assert dataset.Y["y5"].value_counts().to_dict() == {"FALSE": 300, "TRUE": 293}


def test_one_download_serves_counts_and_presence(server):
    counts = random_frame(1060, 16).clip(lower=0)
    server.add(41491, arff(counts), default_target_attribute=",".join(counts.columns[2:]))
    assert catalog.fetch(names=["wq-41491", "native-water-quality-41491*"]) == {}
    assert server.requests["/arff/41491"] == 1
    np.testing.assert_array_equal(load("wq-41491").Y, counts.iloc[:, 2:])
    np.testing.assert_array_equal(load("native-water-quality-41491-g1").Y == "True", counts.iloc[:, 2:7] > 0)


def test_mulan_files_load_directly_and_into_the_cache(tmp_path, capsys):
    frame = random_frame(359, 18)
    (tmp_path / "jura.arff").write_text(arff(frame))
    dataset = openml_tables.load_mulan(tmp_path / "jura.arff")
    assert (dataset.name, dataset.suite, list(dataset.Y)) == ("jura", "regression", ["c15", "c16", "c17"])
    datasets(Action.IMPORT, ["jura-41479", str(tmp_path / "jura.arff")])
    datasets(Action.DESCRIBE, ["jura-41479"])
    assert dataset.content_hash in capsys.readouterr().out
    with pytest.raises(UserError, match="359 rows where the manifest pins 768"):
        catalog.import_file("enb-41478", tmp_path / "jura.arff")


def test_the_command_fetches_lists_and_fails_on_what_is_missing(iris, capsys):
    with pytest.raises(UserError, match="still missing: aliexpress"):
        datasets(Action.FETCH, ["iris-61", "aliexpress-*"])
    assert "datasets import aliexpress AliExpress_NL.zip" in capsys.readouterr().out
    datasets(Action.LIST, collection="paper")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["single-task", "1", "61"] in lines and ["derived", "2", "232"] in lines


def test_manifests_account_for_every_published_table():
    paper = manifest("paper")
    ids = [entry["id"] for entry in paper["single_task"]] + [i for group in paper["left_out"].values() for i in group]
    assert len(set(ids)) == len(ids) == 150
    assert [len(tables) for tables in manifest("lecture").values()] == [29, 28]
    refs = catalog.select(["paper", "mulan", "lecture"])
    assert sum(ref.suite == "subsampled" for ref in refs) == 40


def census(rows):
    rng = np.random.default_rng(0)
    names = [*large_tables.ACS_CATEGORICAL, "ST", "MAR", "WKHP"]
    return pd.DataFrame({name: rng.integers(1, 6, rows) * 1.0 for name in names}).assign(AGEP=40.0, PINCP=50_000.0)


def test_acs_income_comes_from_openml(server):
    frame = census(1200)
    frame.loc[:299, "PINCP"] = 50_001
    server.add(43137, arff(frame), default_target_attribute="PINCP")
    assert catalog.fetch(names=["acs-income-*"]) == {}
    pool = cache.load("acs-income")[0]
    assert pool["PINCP"].value_counts().to_dict() == {"0": 900, "1": 300}
    dataset = load("acs-income-n1000-s4")
    assert (dataset.X.shape, list(dataset.Y)) == ((1000, 10), ["PINCP", "MAR"])
    assert [name for name, kind in dataset.feature_kinds.items() if kind == "numeric"] == ["AGEP", "WKHP"]
    assert "not the paper's table" in dataset.note


def test_raw_census_records_pass_the_income_filter(tmp_path):
    frame = census(600).assign(PWGTP=1)
    for row, (column, value) in enumerate([("AGEP", 16), ("PINCP", 100), ("WKHP", np.nan), ("PWGTP", 0)]):
        frame.loc[row, column] = value
    frame.to_csv(tmp_path / "persons.csv.gz", index=False)
    catalog.import_file("acs-income", tmp_path / "persons.csv.gz")
    assert len(cache.load("acs-income")[0]) == 596


def test_aliexpress_is_read_from_its_zip(tmp_path, monkeypatch):
    monkeypatch.setattr(large_tables, "POOL_ROWS", 600)
    names = ["search_id", *(f"categorical_{n}" for n in range(1, 17)), *(f"numerical_{n}" for n in range(1, 64))]
    rows = np.arange(900)
    frame = pd.DataFrame(0, rows, names).assign(numerical_1=rows, click=rows % 2, conversion=0)
    with zipfile.ZipFile(tmp_path / "AliExpress_NL.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("AliExpress_NL/test.csv", "other\n1\n")
        archive.writestr("__MACOSX/AliExpress_NL/._train.csv", "")
        archive.writestr("AliExpress_NL/train.csv", frame.to_csv(index=False))
    catalog.import_file("aliexpress", tmp_path / "AliExpress_NL.zip")
    dataset = load("aliexpress-n500-s0")
    assert dataset.X.shape == (500, 75) and list(dataset.feature_kinds.values()).count("categorical") == 15
    assert (dataset.X["numerical_1"] % 2 == dataset.Y["click"].astype(int)).all()

    (tmp_path / "cut.zip").write_bytes((tmp_path / "AliExpress_NL.zip").read_bytes()[:999])
    with pytest.raises(UserError, match=r"cut\.zip: cannot be read"):
        catalog.import_file("aliexpress", tmp_path / "cut.zip")
    assert load("aliexpress-n500-s0").content_hash == dataset.content_hash


def test_line_sample_is_uniform_and_independent_of_the_block_size(monkeypatch):
    content = b"\r\n".join(b"%d" % number for number in range(50_000))
    whole, total = large_tables.sample_lines(io.BytesIO(content), 1000)
    monkeypatch.setattr(large_tables, "BLOCK_BYTES", 3000)
    assert large_tables.sample_lines(io.BytesIO(content), 1000) == (whole, total)
    assert (total, len(set(whole))) == (50_000, 1000)
    assert stats.kstest([int(line) for line in whole], "uniform", (0, 50_000)).pvalue > 0.01
