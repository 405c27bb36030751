"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import pkgutil
import re
import shlex
import shutil

import pytest

import gpuclust
from gpuclust.cli import main
from support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("*/*.md"), *ROOT.glob("docs/recipes/*.md")])
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(page):
    """Those on the bundled table, and all of a recipe's, whose Python writes their files."""
    start = "gpuclust " if page.parent.name == "recipes" else "gpuclust cluster examples/"
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(start)]


def pages_with(find):
    return [pytest.param(page, id=str(page.relative_to(ROOT))) for page in PAGES if find(page)]


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", pages_with(lambda page: blocks(page, "python") or commands(page)))
def test_examples_run_in_order(page, in_a_clone):
    names = {"__name__": "__main__"}
    for number, block in enumerate(blocks(page, "python"), 1):
        exec(compile(block, f"{page.name}, example {number}", "exec"), names)
    for command in commands(page):
        assert main(shlex.split(command, comments=True)[1:]) == 0
    assert len(names) > 2 or commands(page)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", pages_with(bool))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in readme] == []


def test_each_algorithm_names_files_that_exist():
    rows = re.findall(r"^\| (?!Name ).*", (ROOT / "docs/algorithms.md").read_text("utf-8"), re.M)
    assert rows
    for row in rows:
        files = re.findall("`(.*?)`", row.split("|")[3])
        assert files, row
        for file in files:
            root = ROOT if file.startswith("gpuclust/") else ROOT / "kernels/gpuclust_kernels"
            assert (root / file).is_file(), file


def test_the_reference_lists_every_public_module():
    listed = re.findall(r"^   (gpuclust\S*)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    found = {module.name for module in pkgutil.iter_modules(gpuclust.__path__)}
    # These hold only the command, or names that the top level hands on.
    found -= {"cli", "comparison", "neighbors", "saving"}
    assert set(listed) == {"gpuclust", *(f"gpuclust.{name}" for name in found if name[0] != "_")}
