"""Each page's Python runs from top to bottom, its links hold, and the reference is fresh."""

import re
from collections import Counter
from pathlib import Path

import pytest

import mpkernels
from scripts import api_reference
from tests.torch_features.models import needs_recent_torch

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = [README, *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = sorted(api_reference.FOLDER.glob("*.md"))


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each link that stays within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def runnable(page):
    return pytest.param(page, marks=[needs_recent_torch] if page.name == "pytorch.md" else [])


@each([runnable(page) for page in MANUAL if blocks(page)])
def test_the_code_runs(page):
    names = {"__name__": "page"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), names)


def test_the_readme_has_code_and_leads_to_every_page():
    assert blocks(README)
    assert set(MANUAL) - {README} <= {path for path, _ in links(README)}


@each(MANUAL + REFERENCE)
def test_links_lead_to_a_file_and_to_one_heading(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    targets = {(path, anchor) for path, anchor in links(page) if anchor}
    headings = {path: Counter(anchors(path)) for path in {path for path, _ in targets}}
    assert [(path, anchor) for path, anchor in targets if headings[path][anchor] != 1] == []


def test_the_reference_is_fresh():
    written = {page.name: page.read_text("utf-8") for page in REFERENCE}
    stale = {name for name, _ in written.items() ^ api_reference.pages().items()}
    assert not stale, "run `make docs`"


def test_every_public_name_has_a_docstring():
    assert api_reference.undocumented() == []


def test_a_missing_docstring_is_found_and_torchs_does_not_stand_in(monkeypatch):
    for value in (mpkernels.batch, mpkernels.DGLGraph.pull, mpkernels.nn.GATConv.forward):
        monkeypatch.setattr(value, "__doc__", None)
    expected = {"mpkernels.batch", "mpkernels.DGLGraph.pull", "mpkernels.nn.GATConv.forward"}
    assert expected <= set(api_reference.undocumented())


def test_signatures_have_no_self_alias_or_private_name():
    def declaration(owner, name):
        return api_reference.declaration(api_reference.Entry("", owner, name))

    assert declaration(mpkernels.DGLGraph, "num_edges") == (
        "num_edges(etype: str | tuple[str, str, str] | None = None) -> int"
    )
    assert declaration(mpkernels.DGLGraph, "idtype") == "idtype: torch.dtype"
    assert declaration(mpkernels.function, "sum") == "sum(msg: str, out: str) -> BuiltinFunction"
    assert declaration(mpkernels.ops, "gather_mm") == (
        "gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Tensor"
    )
