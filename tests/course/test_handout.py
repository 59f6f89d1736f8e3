"""Students' copies, and the lab command."""

import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffeviz.cli import main
from caffeviz.cli.lab import jupyter_command, split_options
from caffeviz.course.handout import hand_out, lessons_folder, read_notebook
from caffeviz.course.markers import without_solutions
from caffeviz.course.uses import uses_in_code, uses_in_prose
from tests.course.helpers import LESSONS, code_cells, each_lesson


@pytest.fixture(scope="module")
def handed_out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class") / "week 1"
    assert main(["lab", str(folder), "--no-launch"]) == 0
    return folder


def write_lesson(folder, source, name="own", **cell):
    cell = {"cell_type": "code", "source": source, "metadata": {}, "outputs": []} | cell
    write_files(folder, {f"{name}.ipynb": json.dumps({"cells": [cell]}).encode()})


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def solution(code):
    return f"\n### BEGIN SOLUTION\n{code}\n### END SOLUTION"


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture
def own(tmp_path):
    """Hand out tmp_path / "source" to tmp_path / "out", and give the exit status."""
    return lambda *options: main(
        ["lab", str(tmp_path / "out"), "--no-launch", "--source", str(tmp_path / "source"), *options]
    )


def test_a_handout_is_the_lessons_and_the_data(handed_out):
    assert sorted(path.stem for path in handed_out.iterdir()) == [*LESSONS, "data"]
    assert {"fashion.npz", "LICENSE.txt", "grace_hopper.jpg"} <= {
        p.name for p in (handed_out / "data").iterdir()
    }


@each_lesson
def test_no_solution_leaks(handed_out, lesson):
    student = read_notebook(handed_out / f"{lesson}.ipynb")
    text = "\n".join(cell["source"] for cell in student["cells"])
    assert "SOLUTION" not in json.dumps(student)
    assert "<details>" in text and "<details open>" not in text
    for ours, theirs in zip(code_cells(LESSONS[lesson]), code_cells(student), strict=True):
        assert (theirs["outputs"], theirs["execution_count"]) == ([], None)
        solutions = re.findall(r"### BEGIN SOLUTION\n(.*?)\n *### END SOLUTION", ours["source"], re.DOTALL)
        assert theirs["source"].count("raise NotImplementedError()") == len(solutions)
        for solution in solutions:
            assert " ".join(solution.split()) not in " ".join(text.split())
            assert not set(solution.splitlines()) & set(theirs["source"].splitlines()) - {""}


def test_the_instructors_copy_is_the_source(tmp_path):
    for path in hand_out(tmp_path, solutions=True).lessons:
        assert path.read_bytes() == (lessons_folder() / path.name).read_bytes()


def test_work_is_never_overwritten_and_what_is_missing_comes_back(tmp_path, capsys):
    first, second, *_ = hand_out(tmp_path).lessons
    mine = [first, tmp_path / "data" / "grace_hopper.jpg"]
    for path in mine:
        path.write_bytes(b"mine")
    second.unlink()
    assert main(["lab", str(tmp_path), "--no-launch"]) == 0
    assert [path.read_bytes() for path in mine] == [b"mine"] * 2
    assert second.exists()
    assert re.match(rf"Copied 1 notebook.*\nKept {len(LESSONS) - 1} notebooks", capsys.readouterr().out)


@pytest.mark.parametrize("options", [[], ["--solutions"]])
def test_lessons_that_an_instructor_left_out_stay_out(tmp_path, own, options):
    for path in hand_out(tmp_path / "source", solutions=True).lessons[2:]:
        path.unlink()
    assert own() == 0
    for folder in (tmp_path / "source", tmp_path / "out"):
        before = files_in(folder)
        assert main(["lab", str(folder), "--no-launch", *options]) == 0
        assert files_in(folder) == before


@pytest.mark.parametrize(
    ("name", "inside"), [("caffeviz-course", "."), ("caffeviz-course", "data"), ("ml", ".")]
)
def test_the_command_makes_no_copy_inside_a_copy(tmp_path, monkeypatch, name, inside):
    hand_out(tmp_path / name)
    before = files_in(tmp_path)
    monkeypatch.chdir(tmp_path / name / inside)
    assert main(["lab", "--no-launch"]) == 0
    assert files_in(tmp_path) == before


def test_an_instructors_own_lessons_come_with_their_checks_and_data(tmp_path):
    source = tmp_path / "source"
    write_lesson(source, "answer = 42", metadata={"nbgrader": {"solution": True}})
    write_lesson(source, "import checks, conftest, os\nos.listdir('data')", name="setup")
    for name in ("checks.py", "conftest.py", "data/a.txt", "data/.ipynb_checkpoints/a.txt", "data/key.ipynb"):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).touch()
    lesson, _ = hand_out(tmp_path / "out", source=source).lessons
    assert "42" not in lesson.read_text("utf-8")
    copied = {path.relative_to(lesson.parent).as_posix() for path in lesson.parent.rglob("*")}
    assert {"checks.py", "data/a.txt"} <= copied
    assert not {"conftest.py", "data/.ipynb_checkpoints", "data/key.ipynb"} & copied


@pytest.mark.parametrize(
    "source", ["### BEGIN SOLUTION\n42", "42\n### END SOLUTION", "# BEGIN SOLUTION\n42\n# END HIDDEN TESTS"]
)
def test_unpaired_markers_are_refused_before_anything_is_written(tmp_path, capsys, source):
    write_lesson(tmp_path / "source", source)
    assert main(["lab", str(tmp_path / "out"), "--no-launch", "--source", str(tmp_path / "source")]) == 1
    assert re.search(r"own.ipynb: cell 1 has (BEGIN|END)", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "marker",
    [
        "### Begin solution",
        "### BEGIN SOLUTIONS",
        "#BEGIN_SOLUTION",
        "### BEGINSOLUTION",
        "### BEGIN  SOLUTION",
        "### BEGIN\u00a0SOLUTION",
        "### BEIGN SOLUTON",
        "# --- solution starts here ---",
        "### START ANSWER",
        "### BEGIN HIDDEN TEST",
        "### begin mark scheme",
        "x = 1  # SOLUTION",
        "### Begin solution for part 2 of the task",
        '"""Begin solution"""',
        "# <solution>",
        "### BEGIN SOLN",
        "# end of the solution",
        "# HIDDEN",
        "### BEGIN SECRET\n### END SECRET",
        "### START CODE HERE ###\n### END CODE HERE ###",
    ],
)
@pytest.mark.parametrize("file", ["own.ipynb", "helpers.py"])
def test_a_marker_that_is_nearly_right_is_refused(tmp_path, capsys, own, marker, file):
    write_lesson(tmp_path / "source", f"{marker}\n42" if file == "own.ipynb" else "import helpers")
    write_files(tmp_path / "source", {"helpers.py": f"{marker}\n42".encode()})
    assert own() == 1
    assert re.search(rf"{file}.*nearly a marker", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cell_type"),
    [
        ("end_solution = start_answer", "code"),
        ("# start resolution", "code"),
        ("# the solution", "code"),
        ("# YOUR ANSWER HERE", "code"),
        ("## Solution", "markdown"),
        ("## Hidden state", "markdown"),
        ("## Solution step 1", "markdown"),
        ("Solutions start from zero.", "markdown"),
        ("# HIDDEN LAYER", "code"),
        ("# start hidden layers", "code"),
        ("# START TIMER", "code"),
        ("# end test", "code"),
        ("# ANSWER BOTH QUESTIONS", "code"),
        ("Start your solution from the loop that is given above.", "markdown"),
    ],
)
def test_ordinary_words_are_no_marker(text, cell_type):
    assert without_solutions(text, cell_type) == text


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_other_files_lose_their_solutions_too(tmp_path, own, newline):
    text = b"# caf\xe9\n### BEGIN SOLUTION\nSECRET\n### END SOLUTION\n".replace(b"\n", newline)
    write_lesson(tmp_path / "source", "import a, data.b\nos.listdir('data')")
    write_files(tmp_path / "source", dict.fromkeys(["a.py", "data/b.py", "data/c.cu"], text))
    write_files(tmp_path / "source", dict.fromkeys(["data/__pycache__/b.pyc", "data/b.py~"], b"SECRET"))
    assert own() == 0
    files = files_in(tmp_path / "out")
    assert set(files) == {"own.ipynb", "a.py", "data/b.py", "data/c.cu"}
    assert not [name for name in files if b"SECRET" in files[name]]
    assert re.fullmatch(rb"# caf\xe9\s+# YOUR CODE HERE\s+raise NotImplementedError..\s+", files["a.py"])


@pytest.mark.parametrize(
    "cell",
    [
        {"source": "=== BEGIN MARK SCHEME ===\nSECRET\n=== END MARK SCHEME ===", "cell_type": "markdown"},
        *(
            {"source": "SECRET", "metadata": {"tags": [tag]}}
            for tag in ["solution", "Solution", "solutions", "soln_1", "SolutionCell"]
        ),
        {"source": "# YOUR CODE HERE\nSECRET", "metadata": {"nbgrader": {"solution": True}}},
        {"source": "YOUR ANSWER HERE\nSECRET", "cell_type": "markdown", "metadata": {"tags": ["answer"]}},
        {
            "source": "SECRET\n### BEGIN HIDDEN TESTS\n### END HIDDEN TESTS",
            "metadata": {"nbgrader": {"solution": True}},
        },
    ],
)
def test_other_ways_to_mark_a_solution(tmp_path, own, cell):
    write_lesson(tmp_path / "source", **cell)
    assert own() == 0
    assert b"SECRET" not in (tmp_path / "out" / "own.ipynb").read_bytes()


def test_pictures_stay_with_the_text_that_shows_them(tmp_path, own):
    question = """![](attachment:a%20b.png) ![](img/a%20b.png "title") <img src='c.svg'> [d]: no.png
[e]: ./e.jpg
![](<f (1).png>) [next](key.ipynb) [web](https://example.org/no.png)"""
    solution = "![](attachment:key.png) ![](key.png) ![](data/key.png) [table](data/table.csv)"
    text = f"{question}\n### BEGIN SOLUTION\n{solution}\n### END SOLUTION"
    attached = {"a b.png": {"image/png": "SHOWN"}, "key.png": {"image/png": "SECRET"}}
    write_lesson(tmp_path / "source", text, cell_type="markdown", attachments=attached)
    shown = ["img/a b.png", "c.svg", "e.jpg", "f (1).png"]
    write_files(tmp_path / "source", dict.fromkeys(shown, b"SHOWN"))
    write_files(
        tmp_path / "source", dict.fromkeys(["key.png", "data/key.png", "data/table.csv", "no.png"], b"SECRET")
    )
    assert own() == 0
    files = files_in(tmp_path / "out")
    assert {name for name in files if b"SHOWN" in files[name]} == {*shown, "own.ipynb"}
    assert not [name for name in files if b"SECRET" in files[name]]


def test_a_module_that_only_solutions_use_stays_behind(tmp_path, own):
    write_lesson(
        tmp_path / "source", "import os, util\n### BEGIN SOLUTION\nimport key, util\n### END SOLUTION"
    )
    write_files(tmp_path / "source", {"key.py": b"from deeper import x", "deeper.py": b"", "util.py": b""})
    assert own() == 0
    assert [path.name for path in (tmp_path / "out").glob("*.py")] == ["util.py"]


def test_a_picture_outside_the_folder_is_refused(tmp_path, capsys, own):
    write_lesson(tmp_path / "source", "![](../far.png)", cell_type="markdown")
    (tmp_path / "far.png").touch()
    assert own() == 1
    assert "far.png, which lies outside" in capsys.readouterr().err


def test_new_lessons_never_land_beside_old_checks(tmp_path, capsys, own):
    source, out = tmp_path / "source", tmp_path / "out"
    write_lesson(source, "import checks, task")
    write_files(source, {"checks.py": b"old", "task.py": b"### BEGIN SOLUTION\n### END SOLUTION"})
    assert own() == 0
    write_files(out, {"task.py": b"my answer"})
    write_files(source, {"checks.py": b"new"})
    assert own() == 0
    assert "checks.py differs" in capsys.readouterr().out
    write_lesson(source, "", name="second")
    before = files_in(out)
    assert own() == 1
    assert "checks.py differs" in capsys.readouterr().err
    assert files_in(out) == before
    (out / "checks.py").unlink()
    assert own() == 0
    assert [files_in(out)[name] for name in ("checks.py", "task.py")] == [b"new", b"my answer"]


@pytest.mark.parametrize(
    "cell", [{"source": solution("42")}, {"source": "42", "metadata": {"tags": ["answer"]}}]
)
def test_a_folder_that_holds_solutions_is_no_handout_and_gets_no_more_lessons(tmp_path, capsys, own, cell):
    write_lesson(tmp_path / "source", **cell)
    assert (own("--solutions"), own()) == (0, 1)
    assert "holds solutions" in capsys.readouterr().err
    assert main(["lab", str(tmp_path / "out"), "--no-launch"]) == 0
    assert list(files_in(tmp_path / "out")) == ["own.ipynb"]


@pytest.mark.parametrize("cell_type", ["code", "markdown"])
def test_a_handout_of_a_handout_keeps_its_starters(tmp_path, cell_type):
    labels = {"nbgrader": {"solution": True}}
    text = f"before{solution('42')}\nafter"
    write_lesson(tmp_path / "source", text, "ps1_solutions", cell_type=cell_type, metadata=labels)
    hand_out(tmp_path / "first", source=tmp_path / "source")
    (lesson,) = hand_out(tmp_path / "second", source=tmp_path / "first").lessons
    assert files_in(tmp_path / "second") == files_in(tmp_path / "first")
    assert re.fullmatch(r"before\n.*YOUR.*\nafter", read_notebook(lesson)["cells"][0]["source"], re.DOTALL)


@pytest.mark.parametrize(
    "name", ["hw1_solutions", "HW 1 (Solved)", "hw1sol", "answer-key", "resolution", "console"]
)
def test_a_notebook_that_is_named_as_solved_must_mark_its_solutions(tmp_path, capsys, own, name):
    write_lesson(tmp_path / "source", "42", name)
    is_refused = name not in ("resolution", "console")
    assert own() == is_refused
    assert ("marks no solution" in capsys.readouterr().err) == is_refused


def test_markers_are_found_in_utf16_and_near_misses_in_any_file(tmp_path, capsys, own):
    write_lesson(tmp_path / "source", "[a](a.txt) [b](b.cu) [c](c.csv)", cell_type="markdown")
    files = {"a.txt": f"é{solution('SECRET')}".encode("utf-16"), "c.csv": b'"start","answer"\n'}
    write_files(tmp_path / "source", files | {"b.cu": b"  // Begin soln\nSECRET"})
    assert own() == 1
    assert re.search("b.cu.*nearly a marker", capsys.readouterr().err)
    (tmp_path / "source" / "b.cu").unlink()
    assert own() == 0
    assert files_in(tmp_path / "out")["a.txt"].decode("utf-16") == "é"
    assert files_in(tmp_path / "out")["c.csv"] == files["c.csv"]


def test_a_file_in_place_of_the_folder_is_refused(tmp_path, capsys):
    (tmp_path / "notes").write_bytes(b"mine")
    assert main(["lab", str(tmp_path / "notes"), "--no-launch"]) == 1
    assert "is a file" in capsys.readouterr().err


@given(
    st.lists(st.tuples(st.sampled_from(["", "SOLUTION", "HIDDEN TESTS"]), st.sampled_from(["", "  ", "\t"])))
)
def test_exactly_the_marked_lines_go(parts):
    lines, kept = [], []
    for number, (region, indent) in enumerate(parts):
        line = f"{indent}line{number}"
        lines += [f"{indent}### BEGIN {region}", line, f"{indent}### END {region}"] if region else [line]
        starter = [f"{indent}# YOUR CODE HERE", f"{indent}raise NotImplementedError()"]
        kept += {"": [line], "SOLUTION": starter}.get(region, [])
    assert without_solutions("\n".join(lines)) == "\n".join(kept)


@pytest.mark.parametrize(
    ("words", "ours", "theirs"),
    [
        ("--port 8890", "", "--port 8890"),
        ("lab --port 8890 --solutions", "lab --solutions", "--port 8890"),
        ("--port=8890 lab", "lab", "--port=8890"),
        ("--no-browser lab --source mine", "lab --source mine", "--no-browser"),
    ],
)
def test_other_options_go_to_jupyterlab(words, ours, theirs):
    assert split_options(words.split()) == (ours.split(), theirs.split())


def test_a_mistyped_option_of_ours_hands_nothing_out(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["lab", str(tmp_path / "out"), "--solution"])
    assert "did you mean --solutions?" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_option_is_never_given_to_jupyterlab_twice(tmp_path):
    command = jupyter_command(tmp_path / "00.ipynb", ["--allow-root", "--no-browser"])
    assert command.count("--allow-root") == command.count("--no-browser") == 1


def test_a_tag_that_would_hide_nothing_is_refused(tmp_path, capsys, own):
    write_lesson(tmp_path / "source", "assert answer == 42", metadata={"tags": ["hidden-tests"]})
    assert own() == 1
    assert "'hidden-tests', which hides nothing" in capsys.readouterr().err


def hidden(code):
    return f"\n### BEGIN HIDDEN TESTS\n{code}\n### END HIDDEN TESTS"


FILES = {
    "config.py": "",
    "own.py": "",
    "tried.py": 'if __name__ == "__main__":\n  import config',
    "notes.csv": "",
    "util.py": "import numpy\nTABLE = Path(__file__).parent / 'data' / 'train.csv'  # Not notes.csv",
    "lib/__init__.py": "from . import a",
    "lib/a.py": "",
    "lib/key.py": "",
    "data/train.csv": "",
    "data/expected.csv": "",
    "data/img_1.png": "",
    "db/data.mdb": "",
    "solver.prototxt": 'net: "net.prototxt"\n# net: "notes.csv"',
    "net.prototxt": 'layer { top: "data" data_param { source: "db" } }',
    "list.txt": "data/img_1.png 3\r\n",
}


@pytest.mark.parametrize(
    ("code", "given"),
    [
        ("'config.py'\n# import config\nblobs['data'], f'{a}.{b}', f'c{a}', '*', '\\0', 'x' * 999", ""),
        ("import util", "util.py data/train.csv"),
        ("%%caffeviz\nimport lib", "lib/__init__.py lib/a.py"),
        ("sys.path.append('lib')\nimport a", "lib/a.py"),
        ("sys.path += ['lib']\nimport a", "lib/a.py"),
        ("import tried", "tried.py"),
        ("%run tried.py", "tried.py config.py"),
        ("print('lib')\nimport key", ""),
        ("%run own.py\n!head notes.csv  # config.py", "own.py notes.csv"),
        ("DATA = Path('data')\nread(DATA / 'train.csv')", "data/train.csv"),
        ("DATA = 'data/'" + hidden("read(DATA + 'expected.csv')"), ""),
        ("read(os.path.join('data', f'img_{n}.png'))", "data/img_1.png"),
        ("""print(f'{read("data/img_%d.png" % n)} in all')""", "data/img_1.png"),
        ("glob.glob('data/*.csv')" + hidden("open('data/expected.csv')"), "data/train.csv"),
        ("def load(name):\n  read(f'data/{name}.csv')" + hidden("load('expected')"), "data/train.csv"),
        ("Path('data').iterdir()  # Later, expected.csv", "data/train.csv data/img_1.png"),
        ("os.listdir('lib')", ""),
        ("glob('data/*.csv')" + hidden("glob('data/exp*')"), "data/train.csv"),
        ("read(f'data/{name}.csv')" + hidden("read(f'data/e{rest}.csv')"), "data/train.csv"),
        ("glob('data/*.png')" + solution("read(f'data/{name}')"), "data/img_1.png"),
        ("os.makedirs('data/', exist_ok=True)", ""),
        (solution("np.savetxt('notes.csv', answer)") + "\nnp.loadtxt('notes.csv')", ""),
        ("OUT = 'notes.csv'" + solution("table.to_csv(OUT)"), ""),
        ("np.loadtxt('notes.csv')" + solution("np.savetxt('notes.csv', answer)"), "notes.csv"),
        ("plt.imsave('data/img_1.png', answer)", ""),
        ("np.savetxt('notes.csv', answer)\nnp.loadtxt('notes.csv')", ""),
        ("Solver('solver.prototxt')", "solver.prototxt net.prototxt db/data.mdb"),
        ("x = = \nwith open('list.txt') as f:\n  pass", "list.txt data/img_1.png"),
    ],
)
def test_a_file_goes_out_only_because_the_students_copy_uses_it(tmp_path, code, given):
    write_lesson(tmp_path / "source", code)
    write_files(tmp_path / "source", {name: text.encode() for name, text in FILES.items()})
    hand_out(tmp_path / "out", source=tmp_path / "source")
    assert set(files_in(tmp_path / "out")) == {"own.ipynb", *given.split()}


@pytest.mark.skipif(os.name == "nt", reason="making links takes special rights there")
def test_links_in_a_folder_are_followed_but_not_back_up(tmp_path):
    write_lesson(tmp_path / "source", "os.listdir('data')")
    write_files(tmp_path, {"source/data/a.csv": b"", "source/key.csv": b"", "disk/b.csv": b""})
    for name, target in {"up": "..", "more": tmp_path / "disk", "broken": "nowhere"}.items():
        (tmp_path / "source" / "data" / name).symlink_to(target)
    hand_out(tmp_path / "out", source=tmp_path / "source")
    assert set(files_in(tmp_path / "out")) == {"own.ipynb", "data/a.csv", "data/more/b.csv"}


def test_the_command_lists_what_it_gave_and_what_it_withheld(tmp_path, capsys, own):
    prose = "[the data](data/train.csv) <!-- [mine](notes.csv) --> [more](../far.csv) [up](..)"
    (tmp_path / "far.csv").touch()
    write_lesson(tmp_path / "source", prose, cell_type="markdown")
    write_files(
        tmp_path / "source", dict.fromkeys(["notes.csv", "data/train.csv", "data/key.csv", "a/b.pdf"], b"")
    )
    assert own() == 0
    said = capsys.readouterr().out
    assert ": own.ipynb\nGiven with them: data/train.csv\nWithheld: a/, data/key.csv, notes.csv\n" in said
    assert said.endswith("outside the lessons' folder: ../far.csv\n")


_PIECES = [
    "data",
    "/",
    "*",
    "[",
    "..",
    "\\0",
    "{x}",
    "%d",
    ".csv",
    "'",
    '"',
    "f'",
    "(",
    ")",
    "open(",
    "glob(",
    "\n",
]


@given(st.lists(st.sampled_from([*_PIECES, "import ", "from .", " + ", " / ", "!", "%%time", "x = ", "]("])))
def test_any_text_can_be_read_and_a_comment_uses_nothing(pieces):
    text = "".join(pieces)
    assert all(use.name and "\0" not in use.name for use in uses_in_code([text]))
    assert uses_in_code(["\n".join(f"# {line}" for line in text.split("\n"))]) == []
    assert uses_in_prose(f"<!-- {text} -->") == []
