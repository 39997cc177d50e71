"""The manual's examples run, and its tables name what the program has."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from locations import CHECKOUT

from fpcheck.cli import main
from fpcheck.props.catalogue import built_in_properties
from fpcheck.props.lemmas import CATALOGUE

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_examples(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(code):
    assert "assert " in code
    for framework in re.findall(r"^import (torch|jax)$", code, re.M):
        pytest.importorskip(framework)
    Path("example.py").write_text(code)
    runpy.run_path("example.py")


@pytest.mark.parametrize("session", blocks("console"))
def test_console_examples_print_what_is_shown(session, capsys):
    for step in session.split("$ fpcheck ")[1:]:
        line, *shown = step.splitlines()
        assert main(shlex.split(line)) == 0
        out, err = capsys.readouterr()
        assert (err + out).splitlines() == shown


def test_every_statement_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    names = {declared.claim.statement for declared in built_in_properties()} - {"lemma"}
    names |= {lemma.name for lemma in CATALOGUE}
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
