"""Gathering the lessons and the files that go with them, and copying them to a student's folder."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from caffeviz.course.markers import MARKER, Notebook, student_copy, without_solutions
from caffeviz.course.samples import photo_path
from caffeviz.util import atomic

DATA = Path(__file__).with_name("data")
_PICTURES = {".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"}
_LINKS = re.compile(
    r"""
      \]\( \s* <([^>]+)>                    # [text](<a target>)
    | \]\( \s* ((?:[^\s()] | \(\w*\))+)     # [text](target "title")
    | ^\ *\[[^\]]+\]: \s* (\S+)             # [name]: target
    | \b(?:src|href) = (?: "([^"]+)" | '([^']+)' | ([^\s>]+) )
    """,
    re.VERBOSE | re.MULTILINE,
)


class Handout(NamedTuple):
    lessons: list[Path]  # Every lesson in the folder, in order.
    kept: list[Path]  # Those of them that were there already.
    own: list[str]  # The names of the instructor's other files and folders.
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


def _linked(notebook: Notebook) -> set[Path]:
    """The relative paths that a notebook's prose links to."""
    prose = "\n".join(cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "markdown")
    targets = ["".join(groups) for groups in _LINKS.findall(prose)]
    local = [target for target in targets if not re.match(r"[\w+.-]+:|/|#", target)]
    return {Path(os.path.normpath(unquote(urlsplit(target).path))) for target in local}


def used_modules(folder: Path, notebooks: list[Notebook], read: Callable[[Path], bytes]) -> dict[Path, bytes]:
    """The folder's Python files that the notebooks import or name, directly or through one another."""
    used: dict[Path, bytes] = {}
    texts = ["\n".join(cell["source"] for notebook in notebooks for cell in notebook["cells"])]
    for text in texts:  # It grows meanwhile.
        for path in folder.glob("*.py"):
            stem, name = re.escape(path.stem), Path(path.name)
            mention = rf"(^|;)\s*(from {stem} import|import ([\w. ]+, *)*{stem})\b|\b{stem}\.py\b"
            if name not in used and re.search(mention, text, re.MULTILINE):
                used[name] = read(path)
                texts.append(used[name].decode("latin-1"))
    return used


def companions(lessons: list[Path], *, solutions: bool = False) -> list[Path]:
    """What goes with lessons, relative to their folder: its Python files, ``data``, and what they link to.

    Students get no picture or Python file that only solutions and hidden tests refer to.
    """
    folder = lessons[0].parent

    def referred_to(notebooks: list[Notebook], read: Callable[[Path], bytes]) -> set[Path]:
        return set(used_modules(folder, notebooks, read)).union(*map(_linked, notebooks))

    every = referred_to(list(map(read_notebook, lessons)), Path.read_bytes)
    shown = every if solutions else referred_to(list(map(read_student_copy, lessons)), student_bytes)
    for path in shown:
        if ".." in path.parts and path.suffix.lower() in _PICTURES and (folder / path).is_file():
            raise ValueError(f"a lesson shows {path}, which lies outside {folder}; move the picture into it")
    found = {path.relative_to(folder) for path in [*folder.glob("*.py"), *(folder / "data").rglob("*")]}
    found -= {path for path in every - shown if path.suffix.lower() in {*_PICTURES, ".py"}}
    return sorted(path for path in found | shown if (folder / path).is_file() and not _is_private(path))


def _is_private(path: Path) -> bool:
    """Other notebooks, tests, and the copies that editors and Python keep, any of which may hold solutions."""
    hidden = any(part.startswith(".") or part in ("__pycache__", "conftest.py") for part in path.parts)
    return hidden or path.suffix in (".ipynb", ".pyc", ".bak", ".orig") or path.name.endswith("~")


def hand_out(
    folder: str | os.PathLike[str], *, solutions: bool = False, source: str | os.PathLike[str] | None = None
) -> Handout:
    """Copy the lessons and their data into a folder. No file that is there already is touched.

    ``source`` is an instructor's own folder of lessons, whose ``companions`` come along.
    """
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; name a folder for the lessons")
    read = Path.read_bytes if solutions else student_bytes
    originals = find_lessons(source)
    lessons = {folder / path.name: read(path) for path in originals}
    names = companions(originals, solutions=solutions) if source else []
    own = {folder / name: read(originals[0].parent / name) for name in names}
    samples = {folder / "data" / path.name: path.read_bytes() for path in [*DATA.iterdir(), photo_path()]}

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
    return Handout(list(lessons), kept, sorted({name.parts[0] for name in names}), outdated)
