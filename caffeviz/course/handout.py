"""Reading the lessons, and copying them to a student's folder."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from caffeviz.course.companions import Companions, companions
from caffeviz.course.markers import MARKER, Notebook, student_copy, without_solutions
from caffeviz.course.samples import photo_path
from caffeviz.util import atomic

DATA = Path(__file__).with_name("data")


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
    try:
        return student_copy(notebook)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def has_markers(content: bytes) -> bool:
    return bool(re.search(MARKER.pattern.encode(), content))


def student_bytes(path: Path) -> bytes:
    """Any file as students get it. Latin-1 carries the bytes of every other encoding through unchanged."""
    if path.suffix == ".ipynb":
        return notebook_bytes(read_student_copy(path))
    content = path.read_bytes()
    kind = {".py": "code", ".md": "markdown"}.get(path.suffix.lower())
    if not (kind or has_markers(content)):
        return content
    try:
        return without_solutions(content.decode("latin-1"), kind or "raw").encode("latin-1")
    except ValueError as error:
        raise ValueError(f"{path} has {error}") from None


def mark_as_handout(notebook: Notebook) -> Notebook:
    """Say that a notebook is an instructor's choice, so that the course's lessons are never added beside it."""
    notebook.setdefault("metadata", {}).setdefault("caffeviz", {})["handout"] = True
    return notebook


def kind_of(folder: Path) -> Literal["solutions", "handout", "course", ""]:
    """What a folder's notebooks are: an instructor's own copy or handout, a student's course, or none of these."""
    notebooks = {}
    for path in folder.glob("[!.]*.ipynb"):
        with suppress(OSError, ValueError):
            notebooks[path.name] = read_notebook(path)
    if any(each.get("metadata", {}).get("caffeviz", {}).get("handout") for each in notebooks.values()):
        return "handout"
    if any(MARKER.search(cell["source"]) for each in notebooks.values() for cell in each["cells"]):
        return "solutions"
    return "course" if notebooks.keys() & {path.name for path in find_lessons()} else ""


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
    others, samples = Companions({}, []), {}
    if source:
        copies = solved_copies = list(map(read_notebook, originals))
        if not solutions:
            copies = [mark_as_handout(read_student_copy(path)) for path in originals]
            lessons = dict(zip(lessons, map(notebook_bytes, copies), strict=True))
        others = companions(originals[0].parent, solved_copies, copies, read)
    else:
        samples = {folder / "data" / path.name: path.read_bytes() for path in [*DATA.iterdir(), photo_path()]}
    own = {folder / name: content for name, content in others.given.items()}

    kept = [path for path in lessons if os.path.lexists(path)]
    there = {path: path.read_bytes() for path in lessons | own if path.is_file()}
    solved = [path for path, content in there.items() if has_markers(content)]
    if solved and source and not solutions:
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
