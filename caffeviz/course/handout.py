"""Reading the lessons, and copying them to a student's folder."""

import codecs
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from caffeviz.course.companions import Companions, companions
from caffeviz.course.markers import (
    MARKER,
    NEAR_MARKER,
    Notebook,
    is_handout,
    is_solution,
    student_copy,
    without_solutions,
)
from caffeviz.course.samples import photo_path
from caffeviz.util import atomic

DATA = Path(__file__).with_name("data")
_SOLVED_NAME = re.compile(r"(?i)(\b|[_\d])(solutions?|solns?|sols?|solved|answers|answer.?key)\W*$")


class Handout(NamedTuple):
    lessons: list[Path]  # Every lesson in the folder, in order.
    kept: list[Path]  # Those of them that were there already.
    companions: Companions  # Which of the instructor's other files go with them.
    outdated: list[Path]  # The files among those that were there already, with other contents.


def lessons_folder() -> Path:
    """The lessons with their solutions: inside the package, or in the checkout of an editable install."""
    packaged = Path(__file__).with_name("notebooks")
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "notebooks"


def find_lessons(folder: str | os.PathLike[str] | None = None) -> list[Path]:
    """The notebooks in a folder, by default the course's, in order."""
    folder = Path(folder or lessons_folder()).expanduser()
    lessons = sorted(path for path in folder.glob("*.ipynb") if not path.name.startswith("."))
    if not lessons:
        raise FileNotFoundError(f"there are no notebooks in {folder}")
    return lessons


def read_notebook(path: Path) -> Notebook:
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a Jupyter notebook: {error}") from None
    return notebook


def needs_torch(notebook: Notebook) -> bool:
    """Whether its metadata says that it needs PyTorch, which caffeviz does not install."""
    return "PyTorch" in notebook.get("metadata", {}).get("caffeviz", {}).get("needs", "")


def notebook_bytes(notebook: Notebook) -> bytes:
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode("utf-8") + b"\n"


def read_student_copy(path: Path) -> Notebook:
    notebook = read_notebook(path)
    if _SOLVED_NAME.search(path.stem) and not (
        is_handout(notebook) or any(map(is_solution, notebook["cells"]))
    ):
        raise ValueError(
            f"{path} is named as a solved notebook, but marks no solution, so students would get all of it. "
            "Move it to another folder, mark its solutions, or rename it"
        )
    try:
        return student_copy(notebook)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def has_markers(content: bytes) -> bool:
    return bool(re.search(MARKER.pattern.encode(), content))


def student_bytes(path: Path) -> bytes:
    """Any file as students get it. Latin-1 carries the bytes of all encodings but UTF-16 through unchanged."""
    if path.suffix == ".ipynb":
        return notebook_bytes(read_student_copy(path))
    content = path.read_bytes()
    encoding = "latin-1"
    with suppress(UnicodeError):
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and content.decode("utf-16"):
            encoding = "utf-16"
    text, kind = content.decode(encoding), {".py": "code", ".md": "markdown"}.get(path.suffix.lower())
    if not (kind or MARKER.search(text) or NEAR_MARKER.search(text)):
        return content
    try:
        return without_solutions(text, kind or "raw").encode(encoding)
    except ValueError as error:
        raise ValueError(f"{path} has {error}") from None


def mark_as_handout(notebook: Notebook) -> Notebook:
    """Say that a notebook is an instructor's choice, so that the course's lessons are never added beside it."""
    notebook.setdefault("metadata", {}).setdefault("caffeviz", {})["handout"] = True
    return notebook


def _notebooks_in(folder: Path) -> dict[Path, Notebook]:
    notebooks = {}
    for path in sorted(folder.glob("[!.]*.ipynb")):
        with suppress(OSError, ValueError):
            notebooks[path] = read_notebook(path)
    return notebooks


def kind_of(folder: Path) -> Literal["solutions", "handout", "course", ""]:
    """What a folder's notebooks are: an instructor's own copy or handout, a student's course, or none of these."""
    notebooks = _notebooks_in(folder)
    cells = [cell for notebook in notebooks.values() for cell in notebook["cells"]]
    if any(map(is_handout, notebooks.values())):
        return "handout"
    if any(MARKER.search(cell["source"]) for cell in cells):
        return "solutions"
    if {path.name for path in notebooks} & {path.name for path in find_lessons()}:
        return "course"
    return "solutions" if any(map(is_solution, cells)) else ""


def _solved_in(folder: Path, originals: list[Notebook], copies: list[Notebook]) -> list[Path]:
    """The notebooks in a folder that have markers, or one of the originals' solutions that no student has typed."""
    solutions, starters = (
        {cell["source"] for notebook in each for cell in notebook["cells"] if is_solution(cell)}
        for each in (originals, copies)
    )
    return [
        path
        for path, notebook in _notebooks_in(folder).items()
        for text in (cell["source"] for cell in notebook["cells"])
        if MARKER.search(text) or (text in solutions - starters and not is_handout(notebook))
    ]


def hand_out(
    folder: str | os.PathLike[str], *, solutions: bool = False, source: str | os.PathLike[str] | None = None
) -> Handout:
    """Copy the course's lessons and sample data into a folder. No file that is there already is touched.

    With ``source``, copy an instructor's own folder of lessons instead, and the files that they use.
    """
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; name a folder for the lessons")
    read = Path.read_bytes if solutions else student_bytes
    originals = find_lessons(source)
    lessons = {folder / path.name: read(path) for path in originals}
    if solutions and not source and not any(map(has_markers, lessons.values())):
        raise ValueError("this copy of caffeviz came from a course's site, and holds no solutions")
    others, samples, solved = Companions({}, [], []), {}, []
    if source:
        copies = solved_copies = list(map(read_notebook, originals))
        if not solutions:
            copies = [mark_as_handout(read_student_copy(path)) for path in originals]
            lessons = dict(zip(lessons, map(notebook_bytes, copies), strict=True))
            solved = _solved_in(folder, solved_copies, copies)
        others = companions(originals[0].parent, solved_copies, copies, read)
    else:
        samples = {folder / "data" / path.name: path.read_bytes() for path in [*DATA.iterdir(), photo_path()]}
    own = {folder / name: content for name, content in others.given.items()}

    kept = [path for path in lessons if os.path.lexists(path)]
    there = {path: path.read_bytes() for path in own if path.is_file()}
    solved += [path for path, content in there.items() if has_markers(content)]
    if solved and not solutions:
        raise ValueError(
            f"{solved[0]} is there already and holds solutions; name a new folder for the handout"
        )
    # A file with a starter in it is the student's to change, as a lesson is.
    outdated = [path for path in own if there.get(path, own[path]) != own[path]]
    outdated = [path for path in outdated if not re.search(rb"YOUR (CODE|ANSWER) HERE", own[path])]
    if outdated and len(kept) < len(lessons):
        raise ValueError(
            f"{outdated[0]} differs from the one that the new lessons go with; rename it, or name a new folder"
        )

    for target, content in (samples | own | lessons).items():
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            atomic.write_bytes(target, content)
    return Handout(list(lessons), kept, others, outdated)
