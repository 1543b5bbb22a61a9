import pandas as pd
import pytest
from typer.testing import CliRunner

from tabpfn_mt.benchmark.cli import build_app
from tabpfn_mt.benchmark.score_file import read_score_file
from tabpfn_mt.datasets.errors import UserError

CLEAN = "dataset,a,b,c\niris,0.9,0.8,0.7\nNA,0.5,0.6,0.4\nwine,0.75,0.75,0.25\n"
EXPECTED = pd.DataFrame(
    {"a": [0.9, 0.5, 0.75], "b": [0.8, 0.6, 0.75], "c": [0.7, 0.4, 0.25]}, index=["iris", "NA", "wine"]
)


def read(tmp_path, text, **options):
    (tmp_path / "scores.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
    return read_score_file(tmp_path / "scores.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeff" + CLEAN.replace(",", ", "),
        CLEAN.removeprefix("dataset"),
        "a,b,c,dataset\n0.9,0.8,0.7,iris\n0.5,0.6,0.4,NA\n0.75,0.75,0.25,wine\n",
        "Results, spring\n\n" + CLEAN + "\n,,,\n",
        "Results,,,\n" + CLEAN.replace("\n", ",\n"),
        CLEAN + "Mean,0.7,0.7,0.4\nAverage rank,1.5,1.5,3\n",
        CLEAN.replace("0.9", "0.9 ± 0.01").replace("0.25", "25%"),
        ",dataset,a,b,c\n0,iris,0.9,0.8,0.7\n1,NA,0.5,0.6,0.4\n2,wine,0.75,0.75,0.25\n",
        "dataset,note,a,b,c\niris,easy,0.9,0.8,0.7\nNA,,0.5,0.6,0.4\nwine,hard,0.75,0.75,0.25\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text).scores, EXPECTED, check_names=False)


def test_another_encoding_can_be_named(tmp_path):
    assert list(read(tmp_path, CLEAN.replace("wine", "rosé"), encoding="utf-16").scores.index)[-1] == "rosé"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (CLEAN.replace("0.6", "O.6"), "line 3, column 'b': 'O.6' is not a number"),
        (CLEAN.replace("wine", "iris"), "'iris' is there twice"),
        (CLEAN.replace(",c", ",a"), "2 columns are called 'a'"),
        (CLEAN.split("\n", 1)[1], "row of model names"),
        ("dataset,a\niris,0.9\n", "takes 2 to"),
        ("a,b,c\n0.9,0.8,0.7\n0.5,0.6,0.4\n", "first column should name"),
        ("dataset,openml_id,a,b\niris,61,0.9,0.8\nwine,187,0.5,0.6\n", "'openml_id' looks like ids"),
        ("dataset;a;b\niris;1.234;2.345\n", "--decimal"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_the_command_ranks_chosen_models_on_the_complete_rows(tmp_path, undrawn):
    text = "dataset,source,a,b,c\nx1,x,1,2,9\nx2,x,1,2,\ny,,4,3,9\ngap,,1,,9\n"
    (tmp_path / "losses.csv").write_text(text)
    options = ["--scores", str(tmp_path / "losses.csv"), "--out", str(tmp_path), "--lower-is-better", "--models", "a,b"]
    output = " ".join(CliRunner().invoke(build_app(), ["report", *options], catch_exceptions=False).output.split())
    assert "1 dataset left out for a missing score: gap." in output and "on 2 source tables" in output
    ranks = pd.read_csv(tmp_path / "ranks.csv").set_index("model")["rank"]
    assert ranks.to_dict() == pytest.approx({"a": 4 / 3, "b": 5 / 3})
