"""The parts of the site that need neither Node nor a browser. tests/browser/test_site.py builds the whole."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from caffeviz.cli import main
from caffeviz.cli import site as command

nbformat = pytest.importorskip("nbformat")
pytest.importorskip("latex2mathml")
build = pytest.importorskip("caffeviz.site.build")
needs = pytest.importorskip("caffeviz.site.needs")
running = pytest.importorskip("caffeviz.site.running")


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


def test_a_name_that_a_browser_could_not_open_stops_the_build(tmp_path):
    (tmp_path / "source").mkdir()
    nbformat.write(nbformat.v4.new_notebook(), tmp_path / "source" / "Homework #1.ipynb")
    with pytest.raises(ValueError, match=r"Homework #1\.ipynb .* without the #"):
        build.build_site(tmp_path / "site", tmp_path / "source")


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


def test_the_shipped_folder_holds_nothing_withheld_and_unpacks_over_no_work(tmp_path):
    source, home = tmp_path / "source", tmp_path / "home"
    for folder in (source, home):
        folder.mkdir()
    code = "import helper\n### BEGIN SOLUTION\nimport answers\n### END SOLUTION"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), source / "one.ipynb")
    for name in ("helper.py", "answers.py", "marks.csv"):
        (source / name).write_text("x = 1")
    build.hand_out(tmp_path / "files", source=source)
    build.shipping.write_handout(tmp_path, tmp_path / "files")
    with zipfile.ZipFile(tmp_path / "caffeviz-course.zip") as archive:
        assert archive.namelist() == ["caffeviz-course/helper.py", "caffeviz-course/one.ipynb"]

    page = build._TEMPLATES.get_template("install.html").render(
        root="", needs={}, own_lessons=True, wheel="", folder=build.shipping.FOLDER
    )
    tar = next(line for line in page.splitlines() if line.startswith("curl")).partition("|")[2].split()
    (home / "caffeviz-course").mkdir()
    (home / "caffeviz-course" / "helper.py").write_text("mine")
    subprocess.run(
        tar, cwd=home, input=(tmp_path / "caffeviz-course.tar.gz").read_bytes(), capture_output=True
    )
    assert files_in(home / "caffeviz-course") == files_in(tmp_path / "files") | {"helper.py": "mine"}


def test_an_instructors_lesson_becomes_a_page(tmp_path):
    prose = "# Mine\n\n$x^2$ ![](a.png) ![](attachment:b.png) [next](two.ipynb#Part) `<img src='c'>`"
    cells = [
        nbformat.v4.new_markdown_cell(prose, attachments={"b.png": {"image/png": "AAAA"}}),
        nbformat.v4.new_code_cell("import caffeviz\nprint('<b>')\ncaffeviz.show(caffeviz.Blob(2))"),
        nbformat.v4.new_code_cell("# YOUR CODE HERE\nraise NotImplementedError()"),
        nbformat.v4.new_code_cell("the_answer"),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "one.ipynb")
    lesson = build.read_lesson("one", build._run_for_page(tmp_path / "one.ipynb", print))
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


@pytest.mark.parametrize(
    ("shown", "kind", "wanted"),
    [
        ("Markdown('**bold** [next](two.ipynb)')", "prose", '<strong>bold</strong> <a href="two.html">'),
        ("Math('x^2')", "prose", "<msup>"),
        ("Latex('so $x^2$ and $y$')", "prose", "<msup>"),
        ("JSON({'a': '<'})", "text", "&quot;a&quot;: &quot;&lt;&quot;"),
        ("Image(b'GIF89a', format='gif')", "rich", "data:image/gif;base64,R0lGODlh"),
        ("Javascript('1')", "live", ""),
    ],
)
def test_a_page_shows_rich_output_and_never_its_repr(shown, kind, wanted):
    from IPython import display
    from IPython.core.formatters import DisplayFormatter

    data, _ = DisplayFormatter().format(eval(shown, vars(display)))
    cell = nbformat.v4.new_code_cell(shown, outputs=[nbformat.v4.new_output("display_data", data)])
    found = build.read_lesson("one", nbformat.v4.new_notebook(cells=[cell])).parts[-1]
    assert found[0] == kind and wanted in found[1] and "IPython" not in found[1]


def ran(*cells):
    """A notebook that has been run. A cell is its source, or that and what came of it: an error or a verdict."""
    notebook = nbformat.v4.new_notebook()
    for source, *results in ([cell] if isinstance(cell, str) else cell for cell in cells):
        notebook.cells.append(nbformat.v4.new_code_cell(source))
        for result in results:
            name, _, value = result.partition(": ")
            notebook.cells[-1].outputs.append(
                nbformat.v4.new_output("display_data", {"text/plain": result})
                if result[0] == "✗"
                else nbformat.v4.new_output("error", ename=name, evalue=value, traceback=[])
            )
    return notebook


def lacking(module):
    return f"ModuleNotFoundError: No module named '{module}'"


STARTER, SOLUTION = "# YOUR CODE HERE", "### BEGIN SOLUTION\n### END SOLUTION"
OPEN = ran(STARTER, ("f()", "NameError: f"))


@pytest.fixture
def find_need(tmp_path, monkeypatch):
    """What the build makes of a lesson, given its runs: the student's copy, and the solved one in each Python."""

    def find(copy, in_browser, here=None):
        path = tmp_path / "one.ipynb"
        nbformat.write(copy, path)
        monkeypatch.setattr(needs, "run_in_pyodide", lambda paths, _: [in_browser] * len(paths))
        monkeypatch.setattr(needs, "run_here", lambda _: here or pytest.fail("a needless run"))
        needs.require_sound(path, copy)
        return needs.find_needs([path], {"one": copy}, tmp_path, print).get("one")

    return find


def test_a_lessons_needs_come_from_how_it_fails_in_the_browser(find_need):
    assert find_need(OPEN, ran(SOLUTION, "f()")) is None
    assert find_need(OPEN, OPEN) is None  # It was given no solution.
    assert find_need(ran("import PIL, numpy"), ran(("", lacking("cv2")))) == ("OpenCV and Pillow", [])
    assert find_need(ran("import yaml"), ran(("", lacking("yaml")))) == ("yaml", ["pyyaml"])
    in_a_check = ran((SOLUTION, f"✗ Not yet: f\nLine 1 raised {lacking('scipy')}"))
    assert find_need(OPEN, in_a_check, here=ran(SOLUTION)) == ("scipy", [])
    for failure in (None, ran(("", "RuntimeError: can't start new thread"))):
        assert find_need(ran("x"), failure, here=ran("x")) == ("an installed Python", [])

    without_torch = ran(("import caffeviz.torch", "ModuleNotFoundError: pip install torch"))
    assert find_need(without_torch, without_torch, here=without_torch) == ("PyTorch", ["torch"])
    declared = ran("x")
    declared.metadata["caffeviz"] = {"needs": "a fast BLAS"}
    assert find_need(declared, ran("x")) == ("a fast BLAS", [])


@pytest.mark.parametrize(
    ("copy", "solved", "cause"),
    [
        (ran(("x", "NameError: x")), None, "cell 1 raised NameError: x"),
        (ran(("import nmupy", lacking("nmupy"))), None, "No module named 'nmupy'"),
        (OPEN, ran(SOLUTION, ("f()", "NameError: f")), "cell 2 raised NameError: f"),
        (ran(STARTER), ran((SOLUTION, lacking("nmupy"))), "No module named 'nmupy'"),
        (ran(STARTER), ran((SOLUTION, "✗ Not yet: f\nWrong value")), "a solution does not pass its check"),
    ],
)
def test_an_instructors_error_stops_the_build(find_need, copy, solved, cause):
    with pytest.raises(ValueError, match=f"one.ipynb: .*{cause}"):
        find_need(copy, solved, here=solved)


@pytest.mark.skipif(os.name == "nt", reason="needs a script that stands in for node")
def test_the_lessons_after_one_that_hangs_or_crashes_are_still_tried(tmp_path, monkeypatch):
    (tmp_path / "node").write_text(f"""#!{sys.executable} -Su
import sys, time
print("rehearsal: next")
for name in sys.argv[5:]:
    time.sleep(60 * (name == "hangs"))
    assert name != "crashes"
    open(name + ".rehearsed", "w").write({json.dumps({"cells": []})!r})
    print("other output\\nrehearsal: next")
""")
    (tmp_path / "node").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(running, "_SECONDS", 1.5)
    paths = [tmp_path / name for name in ("a", "hangs", "crashes", "b")]
    assert list(running.run_in_pyodide(paths, tmp_path)) == [{"cells": []}, None, None, {"cells": []}]


@pytest.mark.parametrize(
    ("code", "printed", "error", "pages"),
    [
        ("import caffeviz\ncaffeviz.show(caffeviz.Blob(2))\nprint(1)\nraise SystemExit", "1\n", "", 1),
        ("x = 1", "Nothing was recorded", "", 0),
        ("def f(:", "", '"program.py", line 1', 0),
        ("import sys\nsys.exit('why')", "", "why", 0),
        ("import sys\nsys.exit(3)", "", "status 3", 0),
        ("import a_large_library", "", "see Install above", 0),
        ("raise KeyboardInterrupt", "", "KeyboardInterrupt", 0),
        ("for _ in range(99): print('x' * 10**4)", "Only the first 20,000", "", 0),
        *((example["code"], "", "", 2) for example in build._examples()),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_visitors_program(code, printed, error, pages):
    texts = []
    result = build.run_program(code, texts.append)
    assert printed in "".join(texts) and len("".join(texts)) < 30_000
    assert error in result["error"] and bool(error) == bool(result["error"])
    assert len(result["pages"]) == pages
