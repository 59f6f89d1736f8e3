"""The parts of the site that need neither Node nor a browser. tests/browser/test_site.py builds the whole."""

import pytest

from caffeviz.cli import main
from caffeviz.cli import site as command

nbformat = pytest.importorskip("nbformat")
pytest.importorskip("latex2mathml")
build = pytest.importorskip("caffeviz.site.build")


def files_in(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir() if path.name[0] != "."}


def test_a_missing_tool_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command.shutil, "which", lambda name: None)
    assert main(["site", str(tmp_path / "site")]) == 1
    assert "install Node.js" in capsys.readouterr().err
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert main(["site", str(tmp_path / "site")]) == 1
    assert 'pip install ".[site]"' in capsys.readouterr().err
    assert not (tmp_path / "site").exists()


def test_a_folder_of_someone_elses_is_refused(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for taken in (tmp_path, tmp_path / "index.html"):
        with pytest.raises(FileExistsError, match="did not make it"):
            build.build_site(taken)
    assert files_in(tmp_path) == {"index.html": "mine"}


def test_building_again_replaces_only_what_the_last_build_wrote(tmp_path):
    def publish(version, *names):
        (tmp_path / version).mkdir()
        for name in names:
            (tmp_path / version / name).write_text(version)
        build._publish(tmp_path / version, site, build._built_earlier(site))

    site = tmp_path / "site"
    publish("first", "kept", "dropped")
    (site / "CNAME").write_text("mine")
    publish("second", "kept")
    assert files_in(site) == {"kept": "second", "CNAME": "mine"}
    with pytest.raises(FileExistsError, match="CNAME is in the way"):
        publish("third", "kept", "CNAME")
    assert files_in(site) == {"kept": "second", "CNAME": "mine"}


def test_an_instructors_lesson_becomes_a_page(tmp_path):
    prose = "# Mine\n\n$x^2$ ![](a.png) ![](attachment:b.png) [next](two.ipynb#Part) `<img src='c'>`"
    cells = [
        nbformat.v4.new_markdown_cell(prose, attachments={"b.png": {"image/png": "AAAA"}}),
        nbformat.v4.new_code_cell("import caffeviz\nprint('<b>')\ncaffeviz.show(caffeviz.Blob(2))"),
        nbformat.v4.new_code_cell("# YOUR CODE HERE\nraise NotImplementedError()"),
        nbformat.v4.new_code_cell("the_answer"),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "one.ipynb")
    lesson = build.read_lesson(tmp_path / "one.ipynb")
    assert (lesson.title, list(lesson.views)) == ("Mine", ["one-1.html"])
    assert [kind for kind, _ in lesson.parts] == ["prose", "code", "text", "view", "code", "exercise", "code"]
    for wanted in (
        "<msup>",
        '"../files/a.png"',
        '"data:image/png;base64,AAAA"',
        '"two.html#Part"',
        "src='c'",
    ):
        assert wanted in lesson.parts[0][1]
    assert lesson.parts[2][1] == "&lt;b&gt;"

    nbformat.write(nbformat.v4.new_notebook(cells=cells[3:]), tmp_path / "one.ipynb")
    with pytest.raises(ValueError, match="cell 1 raised NameError"):
        build.read_lesson(tmp_path / "one.ipynb")


@pytest.mark.parametrize(
    ("code", "printed", "error", "pages"),
    [
        ("import caffeviz\ncaffeviz.show(caffeviz.Blob(2))\nprint(1)\nraise SystemExit", "1\n", "", 1),
        ("x = 1", "Nothing was recorded", "", 0),
        ("def f(:", "", '"program.py", line 1', 0),
        ("print('x' * 10**6)", "more characters", "", 0),
    ],
)
def test_a_visitors_program(code, printed, error, pages):
    result = build.run_program(code)
    assert printed in result["printed"] and len(result["printed"]) < 30_000
    assert error in result["error"] and bool(error) == bool(result["error"])
    assert len(result["pages"]) == pages
