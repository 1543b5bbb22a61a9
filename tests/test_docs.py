"""The docs' Python blocks run, their commands and presets are valid, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from tabpfn_mt.benchmark.cli import build_app
from tabpfn_mt.benchmark.preset import load_preset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "results" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(program):
    lines = (line for page in PAGES for block in blocks(page, "(?:sh|text)") for line in block.splitlines())
    return sorted({" ".join(line.split(" #")[0].split()) for line in lines if line.startswith(f"{program} ")})


def test_python_blocks_run(tmp_path):
    code = "\n".join(block for page in PAGES for block in blocks(page, "python"))
    assert "TabPFNMT" in code
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("line", commands("tabpfn-mt"))
def test_commands_take_their_options(line):
    command, words = get_command(build_app()), shlex.split(line)[1:]
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    assert command.name
    options = {name for parameter in command.params for name in [*parameter.opts, *parameter.secondary_opts]}
    assert {word for word in words if word.startswith("--")} <= options


@pytest.mark.parametrize("line", commands("make"))
def test_make_targets_exist(line):
    subprocess.run([*shlex.split(line), "--dry-run"], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize("text", [block for page in PAGES for block in blocks(page, "toml") if "models =" in block])
def test_presets_are_valid(text, tmp_path):
    (tmp_path / "preset.toml").write_text(text)
    assert load_preset(str(tmp_path / "preset.toml")).models


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
