"""A report is a list of sections. This writes their tables and figures, and the one page that gathers them."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from tabpfn_mt.reports import escaping
from tabpfn_mt.reports.errors import ReportError
from tabpfn_mt.reports.figures.style import save
from tabpfn_mt.reports.table import Table

MANIFEST = "files.txt"
_LATEX_DOCUMENT = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
%s\end{document}
"""


@dataclass(frozen=True, eq=False)
class Picture:
    name: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


Block = Table | Picture | Note


@dataclass(frozen=True)
class Section:
    """The `footnote` goes into each of its table and figure files, which are passed on without the page."""

    title: str
    blocks: Sequence[Block]
    footnote: str = ""


def write_page(out: Path, title: str, notes: Sequence[Note], sections: Sequence[Section]) -> Path:
    """Write index.html, tables/ and figures/, and remove the files that only an earlier report in `out` had."""
    sections = [section for section in sections if section.blocks]
    try:
        out.mkdir(parents=True, exist_ok=True)
        written, images = _write_blocks(out, sections)
        _remove_stale_files(out, written)
        templates = Environment(
            loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        page = templates.get_template("page.html.j2").render(title=title, notes=notes, sections=sections, images=images)
        (out / "index.html").write_text(page, encoding="utf-8")
    except OSError as error:
        raise ReportError(f"cannot write the report to {out}: {error.strerror}") from error
    return out / "index.html"


def write_ranks(out: Path, ranks: pd.DataFrame) -> None:
    ranks = ranks.reindex(columns=["suite", "metric", "model", "mean", "rank"])
    ranks[["suite", "model"]] = ranks[["suite", "model"]].map(escaping.spreadsheet)
    ranks.to_csv(out / "ranks.csv", index=False, float_format="%.10g", lineterminator="\n")


def _write_blocks(out: Path, sections: Sequence[Section]) -> tuple[list[Path], dict[str, str]]:
    written, images, inputs = [], {}, ""
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Table):
                written += replace(block, footnote=f"{block.footnote} {section.footnote}".strip()).write(out / "tables")
                inputs += f"\\input{{{block.name}}}\\clearpage\n"
            elif isinstance(block, Picture):
                png, pdf = save(block.figure, out / "figures" / block.name, section.footnote)
                images[block.name] = b64encode(png.read_bytes()).decode()
                written += [png, pdf]
    if inputs:
        written.append(out / "tables" / "all.tex")
        written[-1].write_text(_LATEX_DOCUMENT % inputs, encoding="utf-8")
    return written, images


def _remove_stale_files(out: Path, written: list[Path]) -> None:
    manifest = out / MANIFEST
    earlier = set(manifest.read_text(encoding="utf-8").splitlines()) if manifest.is_file() else set()
    current = {path.relative_to(out).as_posix() for path in written}
    for path in [*out.glob("tables/*"), *out.glob("figures/*")]:
        if path.relative_to(out).as_posix() in earlier - current:
            path.unlink()
    manifest.write_text("".join(f"{name}\n" for name in sorted(current)), encoding="utf-8")
