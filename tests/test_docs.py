"""The manual is true: its examples run, its links lead somewhere, and the reference leaves nothing out."""

import linecache
import re
from pathlib import Path

import pytest

import caffeviz
from caffeviz.analysis.findings import KINDS

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def examples(page):
    """Each python block, padded so that a traceback names the page's own line."""
    text = page.read_text("utf-8")
    blocks = [block for block in BLOCK.finditer(text) if block[1] == "python"]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def run(example, page, namespace):
    """With its source at hand, as in a notebook, since blobs and arrays are named from that."""
    linecache.cache[str(page)] = len(example), None, example.splitlines(keepends=True), str(page)
    exec(compile(example, str(page), "exec"), namespace)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub("`[^`\n]*`", "", prose(page)))


def leads_somewhere(link, source):
    """Whether the file is there and, if the link has an anchor, a heading to which GitHub gives that one."""
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.M)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    pytest.importorskip("anywidget")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        run(example, page, namespace)


@pytest.mark.parametrize("kind", KINDS)
def test_each_finding_has_a_wrong_program_its_message_and_a_fix(kind):
    page = ROOT / "docs" / "findings.md"
    text, names = page.read_text("utf-8"), {}
    (imports,) = [code for _, code in BLOCK.findall(text) if "import " in code and "record" not in code]
    wrong, message, right = (
        code for _, code in BLOCK.findall(text.split(f"## {kind}\n")[1].split("\n## ")[0])
    )
    for program, expected in (wrong, message), (right, "No findings.\n"):
        caffeviz.reset()
        exec(imports, names)
        with caffeviz.record() as trace:
            run(program, page, names)
        assert f"{trace.findings()!r}\n" == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_pages_named_in_code_lessons_and_the_site_exist():
    kinds = ".py", ".js", ".html", ".ipynb"
    files = [
        file for top in ("caffeviz", "notebooks") for file in (ROOT / top).rglob("*") if file.suffix in kinds
    ]
    named = {
        link for file in files for link in re.findall(r"docs/[\w-]+\.md[#\w-]*", file.read_text("utf-8"))
    }
    assert named
    assert [link for link in named if not leads_somewhere(link, README)] == []


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert {ROOT / link for link in links(README)} >= set(PAGES) - {README}
    shown = {page.parent / link for page in PAGES for link in links(page)}
    assert shown >= set((ROOT / "docs" / "pictures").iterdir())


def test_the_reference_names_everything_public():
    pages = "reference", "recording", "timeline", "views", "player", "profiling", "files", "nets", "training"
    text = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages)
    members = [name for cls in (caffeviz.Blob, caffeviz.SyncedMemory) for name in dir(cls) if name[0] != "_"]
    names = [*caffeviz.__all__, *caffeviz.math.__all__, *members]
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []
