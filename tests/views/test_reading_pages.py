"""The views and errors on a lesson's page of the site."""

import pytest

nbformat = pytest.importorskip("nbformat")
reading = pytest.importorskip("caffeviz.site.reading")
running = pytest.importorskip("caffeviz.site.running")


def test_a_page_follows_a_view_s_new_contents_and_shows_an_intended_error(tmp_path):
    sources = [
        "from caffeviz import Blob, show\nx = Blob(2)\nview = show(x)\nview",
        "show(x)",
        "x.reshape(7)\nview.refresh()\nview",
        "x.reshape(-1)",
    ]
    cells = list(map(nbformat.v4.new_code_cell, sources))
    cells[-1].metadata["tags"] = ["raises-exception"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "one.ipynb")
    lesson = reading.read_lesson("one", running.run_here(tmp_path / "one.ipynb"))
    titles = [page.partition("<title>")[2].partition(",")[0] for page in lesson.views.values()]
    assert titles == ["x: 7", "x: 2", "x: 7"]
    assert lesson.parts[-1][1].startswith("ValueError: ")
