import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from rich.console import Console

from tabpfn_mt.reports.errors import ReportError
from tabpfn_mt.reports.figures.grid import heat_map
from tabpfn_mt.reports.figures.style import save
from tabpfn_mt.reports.report import write_report
from tabpfn_mt.reports.sections.protocol import VALIDATION_CAVEAT
from tabpfn_mt.reports.table import Table

AWKWARD = r"=[b]<i>a_b$x^{ & 5% #1 \input ~| é 表"
MODELS = ["tabpfn-mt-paper", AWKWARD, "mt-mlp", "st-mlp", "majority"]


@pytest.fixture(scope="module")
def written(make_run, make_costs, tmp_path_factory):
    folder = make_run(tmp_path_factory.mktemp("run"), MODELS, {"single-task": (2, 1, 1), "derived": (4, 2, 1)})
    make_costs(folder / "cost", MODELS[:4])
    (folder / "spaces.csv").write_text('model,parameter,distribution,range\nmt-mlp,dropout,uniform,"[0, 0.4]"\n')
    (folder / "prior.csv").write_text("hyperparameter,definition\nlayers,5 to 8\n")
    return folder, write_report(folder, folder / "report")


def printed(report):
    console = Console(width=120)
    with console.capture() as capture:
        console.print(report.leaderboard)
    return " ".join(capture.get().split())


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_table_and_figure_of_the_paper_is_written(written):
    files = " ".join(contents(written[0] / "report"))
    for number in (1, 5, 6, 7, 8, 9, 10, 11):
        assert set(re.findall(rf"tables/table-{number}-\S+\.(\w+)", files)) == {"csv", "md", "tex"}
    for number in (2, 3, "5a", "5b", 6, 7):
        assert set(re.findall(rf"figures/figure-{number}-\S+\.(\w+)", files)) == {"pdf", "png"}


def test_ranks_csv_agrees_with_the_scores(written):
    folder = written[0]
    ranks = pd.read_csv(folder / "report" / "ranks.csv")
    assert list(ranks) == ["suite", "metric", "model", "mean", "rank"]
    assert set(ranks["suite"]) == {"single-task", "derived", "multi-target", "all"}
    scores = pd.read_csv(folder / "scores.csv").query("suite == 'derived' and metric == 'f1' and model != 'majority'")
    table = scores.pivot_table("value", "dataset", "model")
    row = ranks.query("suite == 'derived' and metric == 'f1' and model == 'mt-mlp'").iloc[0]
    expected = table["mt-mlp"].mean(), table.rank(axis=1, ascending=False)["mt-mlp"].mean()
    assert (row["mean"], row["rank"]) == pytest.approx(expected)


def test_the_page_needs_no_other_file_and_its_links_exist(written):
    html = written[1].index.read_text(encoding="utf-8")
    assert {source[:22] for source in re.findall(r'src="([^"]+)"', html)} == {"data:image/png;base64,"}
    links = [link for link in re.findall(r'href="([^"]+)"', html) if not link.startswith(("#", "data:"))]
    assert links and all((written[1].index.parent / link).is_file() for link in links)


def test_protocol_and_caveat_travel_with_the_scores(written):
    files = contents(written[0] / "report")
    texts = [files[name].decode() for name in ("index.html", "tables/table-1-overall.tex", "tables/paper-f1.md")]
    for text in [*texts, printed(written[1])]:
        assert "2 folds x 1 seed, 2 random trials x 3 inner folds (not the protocol of the paper)" in text
        assert VALIDATION_CAVEAT in text


def test_names_stay_text(written):
    files = contents(written[0] / "report")
    assert b"<i>" not in files["index.html"] and b"&lt;i&gt;a_b" in files["index.html"]
    assert AWKWARD in printed(written[1])
    for name in ("ranks.csv", "tables/leaderboard-classification.csv"):
        assert f"\n'{AWKWARD}," in files[name].decode().replace("all,f1,", "")
    rows = [line for line in files["tables/table-1-overall.md"].decode().splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {8}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(written, tmp_path):
    shutil.copytree(written[0] / "report" / "tables", tmp_path, dirs_exist_ok=True)
    Table("settings", "Long.", pd.DataFrame({"a": ["[1]", "*", '"x"\n\ny'] * 400})).write(tmp_path)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    assert "Float too large" not in result.stdout


def test_another_process_writes_the_same_bytes(written, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    code = "import sys; from tabpfn_mt.reports.report import write_report; write_report(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", code, written[0], tmp_path], check=True)
    first, second = contents(written[0] / "report"), contents(tmp_path)
    assert first.keys() == second.keys() and [name for name in first if first[name] != second[name]] == []


def test_regression_and_shared_sources_then_a_filter_that_removes_only_its_own_stale_files(make_run, tmp_path, undrawn):
    make_run(tmp_path, ["a", "b", "majority"], {"regression": (4, 2, 2)})
    out = tmp_path / "report"
    assert "R² on 4 datasets" in printed(write_report(tmp_path, out))
    assert {"figures/cd-r2-by-source.pdf", "tables/suites-rmse.csv"} <= contents(out).keys()
    (out / "figures" / "mine.png").touch()
    write_report(tmp_path, out, models=["b"])
    assert [path.name for path in (out / "figures").iterdir()] == ["mine.png"]


@pytest.mark.parametrize("finished", ["fold < 0", "fold == 0", "model == 'majority'"])
def test_a_run_with_nothing_to_rank_says_so(make_run, tmp_path, finished):
    make_run(tmp_path, ["a", "b", "majority"], {"native": (2, 2, 1)})
    pd.read_csv(tmp_path / "scores.csv").query(finished).to_csv(tmp_path / "scores.csv", index=False)
    text = printed(write_report(tmp_path, tmp_path / "report"))
    assert "nothing is ranked" in text and "2 datasets left out" in text
    assert (tmp_path / "report" / "ranks.csv").read_text() == "suite,metric,model,mean,rank\n"


def test_a_folder_without_scores_is_refused(tmp_path):
    with pytest.raises(ReportError, match=r"no scores\.csv"):
        write_report(tmp_path, tmp_path / "report")


def test_the_heat_map_shows_each_value_in_its_cell(tmp_path):
    figure = heat_map(pd.DataFrame([[0.71, 0.72], [0.73, None]], index=[9, 12], columns=[256, 384]), "ROC AUC")
    cells = {text.get_position(): text.get_text() for text in figure.axes[0].texts}
    assert cells == {(0.5, 0.5): "0.710", (1.5, 0.5): "0.720", (0.5, 1.5): "0.730"}
    png, pdf = save(figure, tmp_path / "grid-v1.0")
    assert (png.name, png.read_bytes()[1:4], pdf.read_bytes()[:4]) == ("grid-v1.0.png", b"PNG", b"%PDF")
